"""Settings that name a Secrets Manager secret in place of holding its value."""

import json
import os
from functools import cache
from typing import Any

from threadkeep.aws.clients import client
from threadkeep.errors import Misconfigured, Unavailable
from threadkeep.settings import PREFIX, Settings, is_secret_arn

MAX_AGE_SECONDS = 300

# The variables that `export_for_graphs` has set.
_exported: dict[str, str] = {}


@cache
def _provider() -> Any:
    from aws_lambda_powertools.utilities.parameters import SecretsProvider

    return SecretsProvider(boto3_client=client("secretsmanager"))


def reveal(setting: str, *, fresh: bool = False) -> str:
    """The setting itself, or the secret's current value if it is an ARN."""
    if not is_secret_arn(setting):
        return setting
    from aws_lambda_powertools.utilities.parameters.exceptions import GetParameterError

    try:
        return str(_provider().get(setting, max_age=MAX_AGE_SECONDS, force_fetch=fresh))
    except GetParameterError as error:
        raise Unavailable(
            f"Could not read the secret {setting}: {error}", code="secret_unavailable"
        ) from error


def export_for_graphs(settings: Settings) -> None:
    """Other libraries read their keys from the environment, and would take an ARN for the key."""
    if (key := reveal(settings.openai_api_key)) != settings.openai_api_key:
        os.environ["OPENAI_API_KEY"] = _exported["OPENAI_API_KEY"] = key
    for name, value in graph_variables(reveal(settings.environment_secret)).items():
        if name not in os.environ:
            os.environ[name] = _exported[name] = value


def exported() -> dict[str, str]:
    """Not those that a graph's module has since given a value of its own."""
    return {name: value for name, value in _exported.items() if os.environ.get(name) == value}


def forget_secrets() -> None:
    """Each is read again when it is next needed. The variables are unset until `export_for_graphs`."""
    _provider.cache_clear()
    for name in exported():
        del os.environ[name]
    _exported.clear()


def graph_variables(text: str) -> dict[str, str]:
    try:
        variables = json.loads(text or "{}")
    except ValueError:
        variables = None
    if not isinstance(variables, dict):
        raise Misconfigured(f'{PREFIX}ENVIRONMENT_SECRET must hold a JSON object, as {{"NAME": "value"}}.')
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in variables.items()}

"""`threadkeep deploy`."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from threadkeep.cli.build import DEFAULT_OUT, Architecture, Python, build
from threadkeep.cli.deployment.shipped import DATABASE_TEMPLATE, TEMPLATE
from threadkeep.errors import Misconfigured

# Not `.env`: a development database named there would take the place of the deployed one.
ENV_FILE = Path(".env.deploy")


def deploy(
    stack: Annotated[
        str, typer.Option(envvar="THREADKEEP_STACK", metavar="NAME", help="The CloudFormation stack.")
    ] = "threadkeep",
    aurora: Annotated[
        bool,
        typer.Option(
            "--aurora", help="First make NAME-database: Aurora, and a network that costs while idle."
        ),
    ] = False,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Show the changes, and ask before making them.")
    ] = False,
    python: Python = None,
) -> None:
    """Build, and deploy template.yaml to AWS with SAM.

    Settings come from the environment, then from .env.deploy; .env is not read. One that is not given keeps
    its deployed value. Secrets are put in Secrets Manager, and the stack gets only their ARNs.
    """
    from threadkeep.aws import account
    from threadkeep.cli.deployment import sam, stack_parameters

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,49}", stack):
        raise Misconfigured("A stack's name is a letter, then up to 49 letters, digits or hyphens.")
    for template in [TEMPLATE, DATABASE_TEMPLATE] if aurora else [TEMPLATE]:
        if not Path(template).is_file():
            raise Misconfigured(f"There is no {template} here. Run this in a project from `threadkeep init`.")
    given = stack_parameters.given_parameters(os.environ)
    if aurora:
        given["DatabaseStack"] = f"{stack}-database"
    region, deployed = account.region(), account.find_stack(stack)
    parameters = (deployed.parameters if deployed else {}) | given
    stack_parameters.check(parameters)
    _check_settings()
    for name in stack_parameters.unused_settings(os.environ):
        print(f"Warning: {name} is not deployed. To use it, add it under Globals in {TEMPLATE}.")
    for warning in _model_warnings(parameters, given):
        print(f"Warning: {warning}")
    if "ApiConcurrency" not in given and parameters.get("ApiConcurrency", "0") == "0":
        unreserved = account.unreserved_concurrency()
        if stack_parameters.room_to_reserve(parameters, unreserved):
            given["ApiConcurrency"] = str(stack_parameters.API_CONCURRENCY)
        else:
            print(
                f"The account may run only {unreserved} more sandboxes at once. That is the cap: none is reserved."
            )

    build(DEFAULT_OUT, Architecture(parameters.get("Architecture", "x86_64")), python)
    if aurora:
        sam.deploy_stack(Path(DATABASE_TEMPLATE), given["DatabaseStack"], region, {}, confirm=confirm)
    given = stack_parameters.with_secrets_stored(stack, given)
    given["DeployId"] = datetime.now(UTC).isoformat()
    sam.deploy_stack(Path(TEMPLATE), stack, region, given, confirm=confirm)
    print(f"\nCheck it with: threadkeep doctor --stack {stack}")


def _model_warnings(parameters: dict[str, str], given: dict[str, str]) -> Iterator[str]:
    from threadkeep.cli.deployment import stack_parameters
    from threadkeep.cli.diagnostics import retiring_models
    from threadkeep.models.names import OPENAI, split_name

    defaults = stack_parameters.template_defaults(Path(TEMPLATE))
    for variable, parameter in stack_parameters.PLAIN.items():
        if defaults and parameter in given and parameter not in defaults:
            yield f"{variable} is not deployed, since {TEMPLATE} has no parameter {parameter}."
    has = (defaults | parameters).get
    has_service = has("OpenaiApiKeySecret") or has("OpenaiBaseUrl")
    if not has_service and split_name(has("Model", ""))[0] == OPENAI:
        yield "neither OPENAI_API_KEY nor OPENAI_BASE_URL is set, and there is no demo model on AWS."
    models = {"MODEL": has("Model", ""), "MEMORY_MODEL": has("MemoryModel", "")}
    for warning in retiring_models.warnings(models):
        yield f"{warning} A stack keeps its model until {ENV_FILE} names another."


def _check_settings() -> None:
    """Each on its own: the template supplies some, and the deployed stack may already have others."""
    from threadkeep.settings import PREFIX, read_settings

    stand_ins = {"public_url": "https://example.com", "webhook_secret": "deployed"}
    read_settings(
        **{name: value for name, value in stand_ins.items() if not os.getenv(PREFIX + name.upper())}
    )

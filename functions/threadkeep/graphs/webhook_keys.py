"""The keys `webhooks` and `http.disable_webhooks` of `langgraph.json`."""

import os
import re
from functools import partial
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from threadkeep.aws.telemetry import logger
from threadkeep.channels.webhook_policy import WebhookPolicy, normal_host
from threadkeep.errors import Misconfigured
from threadkeep.graphs.config_file import ConfigFile
from threadkeep.graphs.storage_keys import Keys
from threadkeep.settings import Settings

_TEMPLATE = re.compile(r"\$\{\{(.*?)\}\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# These say where a request goes, and where it ends.
_OUR_HEADERS = ("host", "content-length", "transfer-encoding")

PayloadField = Literal[
    "run_id", "thread_id", "assistant_id", "created_at", "updated_at", "metadata", "kwargs", "multitask_strategy",
    "status", "run_started_at", "run_ended_at", "webhook_sent_at", "values", "error",
]  # fmt: skip


def _domain(given: str) -> str:
    host = given.strip().removeprefix("*.")
    try:
        return given.strip().removesuffix(host) + normal_host(host)
    except ValueError:
        raise ValueError("must be a host alone, such as hooks.example.com or *.example.com") from None


class UrlKeys(Keys):
    require_https: bool = True
    allowed_domains: list[Annotated[str, AfterValidator(_domain)]] = Field([])
    allowed_ports: list[Annotated[int, Field(ge=1, le=65535)]] = Field([])
    max_url_length: int = Field(2048, ge=1)
    disable_loopback: bool | None = None
    disable_private_ips: bool = False


class WebhookKeys(Keys):
    env_prefix: str = "LG_WEBHOOK_"
    headers: dict[str, str] | None = None
    url: UrlKeys | None = None
    allowed_fields: list[PayloadField] | None = None


class HttpKeys(Keys):
    disable_webhooks: bool = False


def policy(config: ConfigFile, keys: WebhookKeys, settings: Settings) -> WebhookPolicy:
    """Call it once the project's variables are in place."""
    # LangGraph's server is less strict while `url` says nothing.
    url = (
        keys.url
        if keys.url and keys.url.model_fields_set
        else UrlKeys(require_https=False, max_url_length=4096)
    )
    headers = {}
    for name, value in (keys.headers or {}).items():
        try:
            headers[name.lower()] = _header(name, value, keys.env_prefix)
        except ValueError as error:
            raise Misconfigured(f"{config.path}: `webhooks.headers.{name}`: {error}.") from None
    if headers and not url.allowed_domains and url.disable_loopback is not False:
        logger.warning(
            f"{config.path}: `webhooks.headers` go only to the hosts of `webhooks.url.allowed_domains`, "
            "which names none. Any user could otherwise have them sent to a server of their own"
        )
    return WebhookPolicy(
        **url.model_dump(include=set(UrlKeys.model_fields)),
        headers=headers,
        allowed_fields=keys.allowed_fields or (),
        own_url=settings.public_url,
    )


def _header(name: str, template: str, prefix: str) -> str:
    """No message quotes the value, which is a secret."""
    if not _HEADER_NAME.fullmatch(name) or name.lower() in _OUR_HEADERS:
        raise ValueError("a webhook cannot be given a header of this name")
    value = _TEMPLATE.sub(partial(_variable, prefix), template).strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("the value must be one line of ASCII")
    return value


def _variable(prefix: str, template: re.Match[str]) -> str:
    if not (named := re.fullmatch(r"env\.([^.\s]+)", template[1].strip())):
        raise ValueError(f"write a variable as ${{{{ env.{prefix}NAME }}}}")
    if not named[1].startswith(prefix):
        raise ValueError(f"{named[1]} does not start with `webhooks.env_prefix`, which is {prefix}")
    if named[1] not in os.environ:
        raise ValueError(f"the variable {named[1]} is not set")
    return os.environ[named[1]]

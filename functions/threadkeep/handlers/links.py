"""The links function: the page behind a mail's link. It records the decision and leaves the run to the worker."""

import base64
from typing import Any

from threadkeep.handlers.cold_start import initialising

with initialising():
    from aws_lambda_powertools.utilities.typing import LambdaContext

    from threadkeep.aws.telemetry import logger
    from threadkeep.channels import link_pages
    from threadkeep.jobs.backend import Backend
    from threadkeep.jobs.wakeups import finish_sending
    from threadkeep.settings import get_settings

    backend = Backend.open(get_settings())


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    gateway = event["requestContext"]
    logger.append_keys(request_id=context.aws_request_id, gateway_request_id=gateway.get("requestId"))
    body = event.get("body") or ""
    request = link_pages.Request(
        gateway["http"]["method"],
        # A named stage leaves its name at the front of the path.
        event["rawPath"].rpartition("/links/")[2],
        event.get("rawQueryString") or "",
        (event.get("headers") or {}).get("accept-language", ""),
        base64.b64decode(body) if event.get("isBase64Encoded") else body.encode(errors="replace"),
    )
    page = link_pages.respond(backend, request)
    # Nothing but its wake-up moves a decided run on, so the page waits longer for that than the API would.
    finish_sending(5)
    return {"statusCode": page.status, "headers": page.headers, "body": page.body, "isBase64Encoded": False}

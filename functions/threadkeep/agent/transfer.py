"""The shipped agent's one tool with an outside effect."""

from decimal import Decimal
from typing import Annotated

import httpx
from langchain_core.tools import BaseTool, ToolException, tool
from langgraph.config import get_store
from pydantic import Field, WithJsonSchema

from threadkeep import caller, idempotency_key
from threadkeep.agent.http_client import http_client
from threadkeep.aws.secrets import reveal
from threadkeep.errors import Unavailable
from threadkeep.settings import Settings
from threadkeep.text import scrub

TIMEOUT_SECONDS = 60
LARGEST = 10**12
# An amount is sent with all its digits, and "1e-3000000" has three million.
SMALLEST = Decimal("1e-8")

# An edit is checked against the JSON Schema, so that must say all that the type does.
Amount = Annotated[
    Decimal,
    Field(ge=SMALLEST, lt=LARGEST),
    WithJsonSchema(
        {
            "description": "How much to send: a positive number.",
            "anyOf": [
                {"type": "number", "minimum": float(SMALLEST), "exclusiveMaximum": LARGEST},
                {"type": "string", "pattern": r"^(?=[0-9]*\.?[0-9]{0,7}[1-9])[0-9]{1,12}(\.[0-9]+)?$"},
            ],
        }
    ),
]
Recipient = Annotated[
    str, Field(min_length=1, max_length=200, pattern=r"\S", description="Who receives the money.")
]


def transfer_tool(settings: Settings) -> BaseTool:
    @tool
    async def transfer(to: Recipient, amount: Amount) -> str:
        """Send money from the user's account. A person approves each transfer before it is made."""
        payment = {"user": caller().user, "tenant": caller().tenant, "to": to, "amount": f"{amount:f}"}
        if not settings.transfer_url:
            await get_store().aput(("transfers",), idempotency_key(), payment, index=False)
            return f"Transferred {amount:f} to {to} (demo ledger: no real money moved)."
        await _post(settings, payment)
        return f"Transferred {amount:f} to {to}."

    return transfer


async def _post(settings: Settings, payment: dict[str, str | None]) -> None:
    """Raises `ToolException` only when the money certainly did not move. Anything else is an unknown outcome."""
    headers = {"Idempotency-Key": idempotency_key()}
    try:
        if settings.transfer_token:
            headers["Authorization"] = f"Bearer {reveal(settings.transfer_token)}"
        async with http_client(httpx.Timeout(TIMEOUT_SECONDS, connect=10)) as client:
            reply = await client.post(settings.transfer_url, json=scrub(payment), headers=headers)
    except (httpx.ConnectError, httpx.ConnectTimeout, Unavailable) as error:
        raise ToolException("The transfer failed: the payment service could not be reached.") from error
    # A 409 may mean that an earlier request with this key is still being processed.
    if reply.is_client_error and reply.status_code not in (408, 409):
        raise ToolException(
            f"The transfer failed: the payment service refused it ({reply.status_code}). {reply.text[:300]}"
        )
    reply.raise_for_status()

"""What the project's graphs share: reading orders from a message, and paying them over HTTP."""

import os
import re
from dataclasses import dataclass

import httpx
from langchain_core.tools import ToolException
from langgraph.config import get_config

from threadkeep import caller, once


@dataclass(frozen=True)
class Order:
    to: str
    amount: int


def orders_in(message):
    return [Order(to, int(amount)) for amount, to in re.findall(r"(\d+) to (\S+)", message.text)]


def send(order, approval_id, key):
    """The run and the approval go along as the payment's reference."""
    body = {
        "user": caller().user,
        "to": order.to,
        "amount": str(order.amount),
        "run_id": get_config()["configurable"]["run_id"],
        "approval_id": approval_id,
    }
    url, headers = os.environ["THREADKEEP_TRANSFER_URL"], {"Idempotency-Key": key}
    # Plain HTTP only, so loading certificates would be wasted time.
    reply = httpx.post(url, json=body, headers=headers, timeout=60, trust_env=False, verify=False)
    if reply.status_code == 402:
        raise ToolException("The bank refused it.")
    return reply.raise_for_status().json()["id"]


def pay(order, approval_id, *, key):
    """Returns what to tell the user."""
    try:
        return report(order, once("pay", lambda sent_as: send(order, approval_id, sent_as), key=key))
    except ToolException as error:
        return f"Could not pay {order.to}: {error}"


def report(order, receipt):
    return f"Paid {order.to}: {receipt}" if receipt else f"Gave up on {order.to}."

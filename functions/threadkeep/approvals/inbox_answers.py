"""Checks and translates the decisions that involve Agent Inbox: on its interrupts, and from its page."""

from typing import Any

from threadkeep.approvals import agent_inbox, records, text_edits, validation
from threadkeep.approvals.agent_inbox import Json
from threadkeep.approvals.records import Approval
from threadkeep.errors import Invalid
from threadkeep.storage.database import Database


def share_of(resume: Any, position: int, requests: int) -> Json:
    """The decision on one of an interrupt's requests, such that the graph gets `resume` exactly as it was sent.

    A share may be empty: the inbox shows only the first request of a list, and sends one response.
    """
    if isinstance(resume, list):
        share = resume[position : None if position == requests - 1 else position + 1]
    else:
        share = [] if position else resume
    return {"type": "respond", "value": share, "verbatim": True}


def spread(db: Database, approval: Approval, given: Json) -> list[tuple[Approval, Json]]:
    """The decisions that this one stands for. A `respond` with a response for each request decides them all."""
    value = given.get("value")
    if not approval.from_inbox or given.get("verbatim") or not agent_inbox.responses_in(value):
        return [(approval, given)]
    validation.normal(given)
    requests = len(agent_inbox.requests_in(approval.value))
    if requests == 1 or (isinstance(value, list) and len(value) == 1):
        return [(approval, given)]
    if not (isinstance(value, list) and len(value) == requests):
        raise _invalid(
            f"This interrupt has {requests} requests. Send a list with one response for this approval, "
            f"or with {requests} for them all."
        )
    siblings = records.select(
        db,
        "turn_id = %(turn_id)s AND run_id = %(run_id)s AND interrupt_id = %(interrupt_id)s ORDER BY position",
        **approval.model_dump(include={"turn_id", "run_id", "interrupt_id"}),
    )
    return [(each, share_of(value, each.position, requests)) for each in siblings]


def to_store(approval: Approval, given: Json) -> Json:
    """A decision on an interrupt in the inbox's form, as the answer that the graph will get."""
    decision = validation.normal(given)
    if given.get("verbatim") or agent_inbox.responses_in(decision.get("value")):
        return decision
    reason = {"message": decision["message"]} if "message" in decision else {}
    return {"type": "respond", "value": [agent_inbox.as_response(approval.action or {}, decision)], **reason}


def check(approval: Approval, stored: Json) -> None:
    """Holds the inbox's responses to the interrupt's `config`. Any other answer is for the graph to judge."""
    for response in agent_inbox.responses_in(stored["value"]):
        validation.check(approval, agent_inbox.as_decision(response))
        _args_in(approval, response)


def joined(approvals: list[Approval]) -> Any:
    """The answer to an interrupt, from the approvals of its requests."""
    first, *rest = ((each.stored_decision or {})["value"] for each in approvals)
    return [*first, *(response for each in rest for response in each)] if isinstance(first, list) else first


def on_call(approval: Approval, response: Json) -> Json:
    """What the inbox's response means for the call of a gate, or of LangChain's middleware."""
    kind, asked = response["type"], (approval.action or {}).get("args", {})
    if kind in ("response", "ignore"):
        # The inbox offers its text box where a call may be rejected.
        return {"type": "reject", "message": response.get("args") if kind == "response" else None}
    args = text_edits.retyped(approval, _args_in(approval, response))
    if kind == "edit":
        return {"type": "edit", "args": asked | args}
    if asked | args != asked:
        raise _invalid("This accepts other arguments than those of the call that waits.")
    return {"type": "approve"}


def _args_in(approval: Approval, response: Json) -> Json:
    given, name = response.get("args"), (approval.action or {}).get("name")
    if response["type"] == "edit" and not (isinstance(given, dict) and isinstance(given.get("args"), dict)):
        raise _invalid('An edit needs `args`: {"action": ..., "args": {...}}.')
    if response["type"] not in ("accept", "edit") or not isinstance(given, dict):
        return {}
    if given.get("action", name) != name:
        raise _invalid("This answers another action than the one that waits.")
    return given["args"] if isinstance(given.get("args"), dict) else {}


def _invalid(detail: str) -> Invalid:
    return Invalid(f"{detail} The approval is still pending.", code="invalid_decision")

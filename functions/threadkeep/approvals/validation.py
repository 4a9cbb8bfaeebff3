"""Checks a decision before it is stored. A bad one that reached the graph could never be taken back."""

from typing import Any

from threadkeep.approvals import fault_words, faults
from threadkeep.approvals.faults import Fault
from threadkeep.approvals.records import Approval
from threadkeep.errors import Invalid
from threadkeep.text import scrub

_FIELD = {"approve": None, "reject": "message", "edit": "args", "respond": "value"}

# Text may stand for a `Decimal`, and null for anything.
_TYPES = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: ["string", "number"],
    list: "array",
    dict: "object",
}


def _invalid(detail: str, **extra: Any) -> Invalid:
    return Invalid(f"{detail} The approval is still pending.", code="invalid_decision", **extra)


def normal(given: dict[str, Any]) -> dict[str, Any]:
    """`{"type": ...}` with that type's own field: the form in which decisions are stored and compared."""
    kind = given.get("type")
    if not isinstance(kind, str) or kind not in _FIELD:
        raise _invalid("The decision must be approve, reject, edit or respond.")
    field = _FIELD[kind]
    # Approving with `args` must not pay the original amount to someone who meant to edit it.
    for stray in ("args", "value"):
        if stray != field and given.get(stray) is not None:
            raise _invalid(f"`{stray}` does not go with the decision `{kind}`.")
    if kind == "edit" and not isinstance(given.get("args"), dict):
        raise _invalid("An edit needs `args`: an object with all of the call's arguments.")
    if kind == "respond" and "value" not in given:
        raise _invalid("A response needs `value`, which may be any JSON.")
    if kind == "reject" and not isinstance(given.get("message") or "", str):
        raise _invalid("The `message` of a rejection must be text.")
    if field is None or (kind == "reject" and not given.get("message")):
        return {"type": kind}
    return {"type": kind, field: scrub(given[field])}


def check(approval: Approval, decision: dict[str, Any]) -> None:
    if decision["type"] not in approval.allowed_decisions:
        raise _invalid(
            f"This approval allows {', '.join(approval.allowed_decisions)}; not {decision['type']}."
        )
    if found := faults_in(approval, decision):
        # A card shows a call's arguments by their names, and a question's form shows titles.
        errors = fault_words.for_api(found, approval.answer_schema if decision["type"] != "edit" else None)
        raise _invalid(" ".join(f"{each.label}: {each.message}" for each in errors), errors=errors)


def faults_in(approval: Approval, decision: dict[str, Any], *, formats: bool = False) -> list[Fault]:
    """With `formats`, also dates and the like, which are otherwise left to the graph."""
    schema = approval.answer_schema
    if decision["type"] == "edit" and approval.origin == "gate" and approval.action and not schema:
        return faults.in_value(_shape_of(approval.action["args"]), decision["args"])
    if schema and decision["type"] == "edit":
        # A misspelt argument would otherwise be dropped, and its default used.
        return faults.in_value(
            {"additionalProperties": "properties" not in schema, **schema}, decision["args"]
        )
    if schema and approval.kind == "question":
        return faults.in_value(schema, decision["value"], formats=formats)
    return []


def _shape_of(args: dict[str, Any]) -> dict[str, Any]:
    """A node that gives no schema counts on getting back what it asked about, with other values."""
    properties = {
        name: {"type": _TYPES[type(value)]} for name, value in args.items() if type(value) in _TYPES
    }
    return {"required": list(args), "properties": properties}

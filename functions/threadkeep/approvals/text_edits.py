"""agent-chat-ui and Agent Inbox edit every argument in a text box, and send it back as text."""

import json
from typing import Any

from threadkeep.approvals import validation
from threadkeep.approvals.records import Approval
from threadkeep.errors import Invalid


def retyped(approval: Approval, args: dict[str, Any]) -> dict[str, Any]:
    """Reads text as JSON where the argument was not text before."""
    before = (approval.action or {}).get("args", {})
    return {name: _retyped(value, before.get(name)) for name, value in args.items()}


def retyped_if_refused(approval: Approval, args: Any) -> Any:
    """For a client that may mean its text, as one does that gives a `Decimal` exactly."""
    if not isinstance(args, dict):
        return args
    try:
        validation.check(approval, {"type": "edit", "args": args})
    except Invalid:
        return retyped(approval, args)
    return args


def _retyped(value: Any, before: Any) -> Any:
    if not isinstance(value, str) or isinstance(before, str):
        return value
    try:
        parsed = json.loads(value)
        json.dumps(parsed, allow_nan=False)
    except (ValueError, RecursionError):
        return value
    # Nothing says what an argument that was null should be, and "7" may well be text.
    return value if before is None and parsed is not None else parsed

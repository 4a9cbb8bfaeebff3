"""`gate`: a node or tool goes on only with a person's recorded word."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any

from threadkeep.approvals import resume_plan
from threadkeep.approvals.pauses import ALL_DECISIONS, Pause, Schema
from threadkeep.approvals.records import DecisionType, Origin
from threadkeep.authoring.context import GateCall, current_run, task_path
from threadkeep.identity import Approver
from threadkeep.storage.serialization.plain_data import plain, plain_as_first_released
from threadkeep.text import digest, scrub

# None means the thread's owner. A function is given the arguments, and is asked again after an edit.
ApproverRule = Approver | Callable[[dict[str, Any]], Approver | None] | None


@dataclass(frozen=True)
class Decision:
    """True if the call may go ahead, which it must do with `args`: an edit may have changed them."""

    type: DecisionType
    args: dict[str, Any]
    message: str | None = None
    value: Any = None
    decided_by: str | None = None
    approval_id: str | None = None

    @property
    def approved(self) -> bool:
        return self.type in ("approve", "edit")

    def __bool__(self) -> bool:
        return self.approved


class DecisionDict(dict[str, Any], Decision):
    """A decision that version 0.1.0 stored as a dict. Code may have come to read it either way, so it is both."""

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        vars(self).update(fields)


def gate(
    name: str,
    args: dict[str, Any],
    approver: ApproverRule = None,
    *,
    allowed_decisions: Sequence[DecisionType] = ALL_DECISIONS,
    args_schema: Schema | None = None,
) -> Decision:
    """Pauses the run until `name(**args)` is decided. Expiry and withdrawal come back as rejections.

    The node runs again from its start after the pause, and must reach the gate with the same arguments.
    `args_schema` is the JSON Schema that an edit must fit.
    """
    gate_call = current_run().scope().reach_gate(name)
    return ask(gate_call, "gate", args, approver, allowed_decisions, args_schema)


def agate(
    name: str,
    args: dict[str, Any],
    approver: ApproverRule = None,
    *,
    allowed_decisions: Sequence[DecisionType] = ALL_DECISIONS,
    args_schema: Schema | None = None,
) -> Coroutine[Any, Any, Decision]:
    """`gate`, for async code."""
    # Not `async def`: this must happen in the caller's own context, even if `gather` awaits the rest.
    gate_call = current_run().scope().reach_gate(name)
    return asyncio.to_thread(ask, gate_call, "gate", args, approver, allowed_decisions, args_schema)


def ask(
    gate_call: GateCall,
    origin: Origin,
    args: dict[str, Any],
    rule: ApproverRule,
    allowed: Sequence[DecisionType] = ALL_DECISIONS,
    schema: Schema | None = None,
) -> Decision:
    if not isinstance(args, dict):
        raise TypeError(f"gate() takes its arguments as a dict, not {type(args).__name__}")
    if not allowed or not set(allowed) <= set(ALL_DECISIONS):
        raise ValueError(f"allowed_decisions must be some of {', '.join(ALL_DECISIONS)}")
    run, scope, name = current_run(), gate_call.scope, gate_call.name
    link = ""
    while True:
        action = {"name": name, "args": plain(scrub(args))}
        approver = _approver(rule, args)
        # Only identical gates are numbered, since parallel ones are reached in another order each time.
        link = link or digest(task_path(), scope.tool_call_id, scope.count(digest("gate", action, approver)))
        # The id covers all that the person is shown. If a deployment changes any of it, they are asked again.
        older = digest(link, {"name": name, "args": plain_as_first_released(scrub(args))}, approver)
        link = digest(link, action, approver)
        approval = resume_plan.answered(run.db, run.claim, link)
        if not approval and older != link and (approval := resume_plan.answered(run.db, run.claim, older)):
            link = older
        if approval is None:
            card = {
                "action_requests": [action],
                "review_configs": [{"action_name": name, "allowed_decisions": list(allowed)}],
            }
            asked = Pause(link, "tool", origin, tuple(allowed), card, action, answer_schema=schema)
            run.pause(replace(asked, tool_call_id=scope.tool_call_id, approver=approver))
        run.answers_read.add(approval.id)
        verdict = resume_plan.verdict(approval)
        args = verdict.get("args", args)
        if verdict["type"] == "edit" and _approver(rule, args) != approver:
            continue
        decision = Decision(
            **{**verdict, "args": args}, decided_by=approval.decided_by, approval_id=approval.id
        )
        if decision:
            gate_call.approval, gate_call.args = approval, plain(scrub(args))
        return decision


def _approver(rule: ApproverRule, args: dict[str, Any]) -> dict[str, str] | None:
    named = rule(args) if callable(rule) else rule
    if named is not None and not isinstance(named, Approver):
        raise TypeError(f"An approver must be a threadkeep.Approver or None, not {type(named).__name__}")
    return named.to_json() if named else None

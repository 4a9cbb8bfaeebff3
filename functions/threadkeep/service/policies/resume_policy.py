"""When a resume may bring an `update` or a `goto`. What a person has approved must be what runs.

The paused node runs again on the changed state. It could then skip its gate, or act on values that nobody was shown.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate

from threadkeep.approvals.decisions import Answer
from threadkeep.compat.pregel import MISSING
from threadkeep.engine.commands import steers, updates_in
from threadkeep.errors import Conflict, Invalid
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.snapshots import state_of
from threadkeep.service.policies.input_policy import reducer_error
from threadkeep.storage.database import Refused, Statement

# An approval has a schema if its tool is in a `ToolNode`, which takes the call from the messages and nowhere else.
# An answer that has yet to reach the graph, or is still to be given, was asked on the state as it is.
_ALLOWED = """
SELECT
    threadkeep.require(NOT bool_or(
        approver IS NOT NULL OR origin IN ('gate', 'ledger') OR (kind = 'tool' AND answer_schema IS NULL)
    ), 'update_past_gate'),
    threadkeep.require(NOT (%(steers)s AND bool_or(kind = 'tool')), 'update_changes_call'),
    threadkeep.require(bool_and(delivered OR id = ANY(%(ids)s::uuid[])) AND NOT EXISTS (
        SELECT FROM threadkeep.runs WHERE turn_id = %(turn_id)s AND status IN ('queued', 'running')
    ), 'other_answers')
FROM threadkeep.approvals WHERE turn_id = %(turn_id)s
"""
_REFUSALS = {
    "update_past_gate": "This turn has asked for an approval at a gate, or about an unknown outcome, and a decision "
    "holds only for the state that it was asked on. Send `resume` alone. To change a call, decide with `edit`.",
    "update_changes_call": "This turn has asked to approve a tool call, so a resume can have no `goto`, and its "
    "`update` cannot change messages. To change the call, decide with `edit`.",
    "other_answers": "Other interrupts were raised on this state, and `update` or `goto` would change it under their "
    "answers. Answer them all in this resume, or let the others take effect first.",
}


def require_going_on(answers: Sequence[Answer]) -> None:
    if any(approval.kind == "breakpoint" and said["type"] == "reject" for approval, said in answers):
        raise Invalid(
            "Rejecting a breakpoint ends the turn, so `update` and `goto` would be lost. Send `resume` alone.",
            code="invalid_update",
        )


async def check_update(command: dict[str, Any], graph: Graph, config: RunnableConfig) -> None:
    """An update that failed in the run would take the answer with it."""
    values = (await state_of(graph, config)).values
    for name, value in updates_in(command):
        # LangGraph's own channels. A write to one starts a node, or answers an interrupt that has no approval yet.
        if name != "__root__" and name.startswith(("__", "branch:", "join:")):
            raise Invalid(f"`command.update`: {name[:100]!r} is no key of the state.", code="invalid_update")
        if isinstance(channel := graph.channels.get(name), BinaryOperatorAggregate):
            current = values if name == "__root__" else values.get(name, MISSING)
            if fault := reducer_error(channel, current, value):
                raise Invalid(f"The graph cannot take this `update.{name}`: {fault}", code="invalid_update")


def allowing(command: dict[str, Any], answers: Sequence[Answer]) -> Statement:
    """Goes in the decision's own transaction. Once that commits, nothing can come between it and its run."""
    ids = [approval.id for approval, _ in answers]
    return Statement(_ALLOWED, {"turn_id": answers[0][0].turn_id, "ids": ids, "steers": steers(command)})


@contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise Conflict(f"{_REFUSALS[refusal.reason]} Nothing was decided.", code=refusal.reason) from None

"""A front end's "mark as resolved", which sends a paused thread to its end, withdraws the caller's approvals.

No step is skipped: the graph gets a rejection, as after `POST /approvals/{id}/cancel`.
"""

from dataclasses import replace
from typing import Any
from uuid import uuid4

from langgraph.constants import END

from threadkeep.approvals import decisions
from threadkeep.approvals.records import Approval
from threadkeep.approvals.views import view
from threadkeep.engine.engine import Engine
from threadkeep.errors import Conflict, NotFound
from threadkeep.identity import Caller
from threadkeep.runs import threads
from threadkeep.runs.requests import NewRun, RunRequest
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState

TO_THE_END = {"goto": [END]}


def by_command(
    engine: Engine, caller: Caller, thread_id: str, place: CheckpointAddress, run: NewRun, *, follows: bool
) -> str | None:
    """The id of the run that follows. None for an operator with nothing to withdraw, whose `goto` is just that."""
    try:
        state = ThreadState(engine, threads.find(engine.db, caller, thread_id), caller)
        if (located := state.locate(place)) and not located.newest:
            raise Conflict(
                "The thread has moved on from this checkpoint. Read it again.", code="stale_checkpoint"
            )
        waiting = _own_approvals(state)
    except (Conflict, NotFound) as error:
        # An operator's `goto` would only queue behind an approval that it cannot cancel.
        if caller.operator and error.code != "approval_pending":
            return None
        raise
    # The run that paused keeps its config.
    request: RunRequest = {"webhook": run.request.get("webhook")}
    if "stream" in run.request:
        request["stream"] = run.request["stream"]
    return decisions.withdraw_all(
        engine.backend, waiting, caller, replace(run, request=request), follows=follows
    )


def by_update(state: ThreadState, caller: Caller) -> dict[str, Any]:
    """Leaves the run that follows to the worker, and returns the checkpoint at which the thread was paused."""
    waiting = _own_approvals(state)
    checkpoint: dict[str, Any] = state.read()["checkpoint"]
    decisions.withdraw_all(state.engine.backend, waiting, caller, NewRun(str(uuid4()), {}))
    return checkpoint


def _own_approvals(state: ThreadState) -> list[Approval]:
    waiting = decisions.expire_overdue(state.engine.backend, state.thread.key)
    if not waiting:
        raise Conflict("Nothing on this thread waits for an answer.", code="nothing_pending")
    if any(each.approver or each.kind == "unknown_outcome" for each in waiting):
        raise Conflict(
            "This thread waits for a named approver, or for the word on an unknown outcome. That comes first.",
            code="approval_pending",
            approvals=[view(each, state.caller) for each in waiting],
        )
    return waiting

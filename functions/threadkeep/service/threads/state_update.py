"""Updates a thread's state, or forks it, under the thread's lease."""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateUpdate

from threadkeep.approvals import decisions, pauses, records
from threadkeep.approvals.views import view
from threadkeep.engine import open_tool_calls
from threadkeep.engine.engine import Engine
from threadkeep.errors import Conflict, Invalid, LeaseLost, ThreadkeepError
from threadkeep.graphs import unused_values
from threadkeep.graphs.client_json import checkpoint_of
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.snapshots import saver_of
from threadkeep.memory.messages.recorder import Recorder
from threadkeep.runs import leases, thread_files, threads, transaction
from threadkeep.runs.heartbeat import Heartbeat
from threadkeep.runs.pending_work import IN_LINE
from threadkeep.service.threads import state_overwrite
from threadkeep.service.threads.state_read import HEAD, CheckpointAddress, ThreadState
from threadkeep.storage import head
from threadkeep.storage.database import Refused, Statement
from threadkeep.storage.fence import Fence
from threadkeep.storage.saver import ThreadSaver

Steps = Sequence[Sequence[StateUpdate]]

_OPEN_RUNS = f"SELECT FROM threadkeep.runs WHERE thread_key = %(thread_key)s AND {IN_LINE}"

_MAY_BEGIN = f"""
SELECT
    threadkeep.require(NOT EXISTS (
        SELECT FROM threadkeep.approvals WHERE thread_key = %(thread_key)s AND status = 'pending'
            AND (approver IS NOT NULL OR kind = 'unknown_outcome')
    ), 'approval_pending'),
    threadkeep.require(NOT EXISTS ({_OPEN_RUNS}), 'thread_busy')
"""

_NO_STATE = """
SELECT threadkeep.require(NOT EXISTS (SELECT FROM checkpoints WHERE thread_id = %(thread_key)s), 'thread_busy')
"""

# A decision needs no lease, so one may have come in since we took it. It was made on the state as it was.
_NO_DECISION = f"SELECT threadkeep.require(NOT EXISTS ({_OPEN_RUNS} AND turn_id <> run_id), 'thread_busy')"

_CHANGED = f"""
UPDATE threadkeep.threads SET {threads.CHANGED}, loose_ends = true, graph_id = coalesce(graph_id, %(graph_id)s)
WHERE thread_key = %(thread_key)s
"""


def begin(state: ThreadState, steps: Steps) -> None:
    """Gives a thread its first state. One that has a state keeps it."""
    if state.locate(HEAD) is None:
        update(state, HEAD, steps, Statement(_NO_STATE, {"thread_key": state.thread.key}))


def update(
    state: ThreadState, place: CheckpointAddress, steps: Steps, *checks: Statement, overwrite: bool = False
) -> dict[str, Any]:
    """Returns the new checkpoint. The owner's own approvals are cancelled: their pause is no longer the head."""
    engine, key = state.engine, state.thread.key
    params = {"thread_key": key, "graph_id": state.thread.graph_id or _only_graph(engine)}
    located = state.locate(place)
    if located and located.in_per_call_subgraph and not located.still_inside:
        raise located.would_start_over()
    files = thread_files.attaching(engine.backend, state.caller.owner, key, steps) if state.caller else []
    fence = _take_lease(state, checks)
    recorder = Recorder() if engine.settings.index_messages else None
    saver = ThreadSaver(
        engine.db, key, fence=fence, deferred=True, observer=recorder, compact=engine.settings.compact_state
    )
    changes = [
        Statement(_NO_DECISION, params),
        pauses.cancel_pending(key, via="state_update", named_too=False),
        threads.mark_rewound(key),
        Statement(_CHANGED, params),
        *files,
    ]
    transaction.with_first_write(engine.backend, *changes, saver=saver, announce=fence.token)
    try:
        with Heartbeat(engine.db, fence, engine.settings.lease_seconds):
            written = state.inspect(
                partial(_write, place, steps, overwrite), saver=saver, access="threads.update"
            )
            saver.buffer.release_all()
            if recorder and state.caller:
                # Ahead of the thread's change, which would otherwise leave the same work for the job.
                saver.buffer.with_next_batch[:0] = recorder.statements_for_update(key, state.caller.owner)
            stored = head.find_id(key, written.get("checkpoint_ns", ""), written.get("checkpoint_id"))
            transaction.commit(engine.backend, key, saver=saver, done=stored, wake_after=None)
            return written
    except (LeaseLost, Refused):
        raise threads.busy() from None
    finally:
        # If the database has gone, the lease runs out.
        with contextlib.suppress(ThreadkeepError):
            transaction.commit(engine.backend, key, leases.give_back(fence))


def _take_lease(state: ThreadState, checks: Sequence[Statement]) -> Fence:
    backend, key = state.engine.backend, state.thread.key
    fence = Fence(key)
    take = Statement(_MAY_BEGIN, vars(fence)), *checks, leases.take(fence, backend.settings.lease_seconds)
    try:
        transaction.commit(backend, key, *take, wake_after=None)
        return fence
    except Refused as refusal:
        if refusal.reason != "approval_pending":
            raise threads.busy() from None
    waiting = records.waiting_on(backend.db, key)
    decisions.expire(backend, waiting)
    raise Conflict(
        "This thread waits for a named approver, or for the word on an unknown outcome. That comes first.",
        code="approval_pending",
        approvals=[view(each, state.caller) for each in waiting],
    )


async def _write(
    place: CheckpointAddress, steps: Steps, overwrite: bool, graph: Graph, config: RunnableConfig
) -> dict[str, Any]:
    config, forks = place.within(config), place.checkpoint_id is not None
    (first, *beside), *later = steps
    saver_of(graph).ignore_unused(unused_values.in_update(graph, first.values, forks=forks))
    try:
        if overwrite:
            values = await state_overwrite.as_update(graph, config, first.values)
        else:
            values = await open_tool_calls.closed_in_update(graph, config, first.values, by_command=False)
        first = first._replace(values=values)
        return checkpoint_of(await graph.abulk_update_state(config, [[first, *beside], *later])) or {}
    except (ThreadkeepError, Refused):
        raise
    except Exception as error:
        # The graph's reducers and routers have the last word on the values.
        detail = f"The graph refused this update: {type(error).__name__}: {str(error)[:500]}"
        raise Invalid(detail, code="invalid_update") from error


def _only_graph(engine: Engine) -> str:
    if len(engine.graphs.ids) > 1:
        raise Invalid(
            "This thread has not run yet, so it has no graph. Create it with `graph_id` in its metadata.",
            code="graph_required",
        )
    return engine.graphs.default

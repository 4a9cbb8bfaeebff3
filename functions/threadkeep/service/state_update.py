"""Updates a thread's state, or forks it, under the thread's lease."""

import contextlib
from collections.abc import Sequence
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateUpdate

from threadkeep.approvals import decisions, pauses, records
from threadkeep.approvals.views import view
from threadkeep.engine import open_tool_calls
from threadkeep.engine.call_results import CallHistory
from threadkeep.engine.engine import Engine
from threadkeep.errors import Conflict, Invalid, LeaseLost, ThreadkeepError
from threadkeep.graphs import unused_values
from threadkeep.graphs.client_json import checkpoint_of
from threadkeep.graphs.factories import Graph
from threadkeep.identity import Caller
from threadkeep.runs import leases, threads, transaction
from threadkeep.runs.heartbeat import Heartbeat
from threadkeep.runs.threads import Thread
from threadkeep.service import state_read
from threadkeep.service.state_read import CheckpointAddress
from threadkeep.storage import head
from threadkeep.storage.database import Refused, Statement
from threadkeep.storage.saver import ThreadSaver

_OPEN_RUNS = (
    "SELECT FROM threadkeep.runs WHERE thread_key = %(thread_key)s AND status IN ('queued', 'running')"
)

_MAY_BEGIN = f"""
SELECT
    threadkeep.require(NOT EXISTS (
        SELECT FROM threadkeep.approvals WHERE thread_key = %(thread_key)s AND status = 'pending'
            AND (approver IS NOT NULL OR kind = 'unknown_outcome')
    ), 'approval_pending'),
    threadkeep.require(NOT EXISTS ({_OPEN_RUNS}), 'thread_busy')
"""

# A decision needs no lease, so one may have come in since we took it. It was made on the state as it was.
_NO_DECISION = f"SELECT threadkeep.require(NOT EXISTS ({_OPEN_RUNS} AND turn_id <> run_id), 'thread_busy')"

_CHANGED = f"""
UPDATE threadkeep.threads SET {threads.CHANGED}, loose_ends = true, graph_id = coalesce(graph_id, %(graph_id)s)
WHERE thread_key = %(thread_key)s
"""


def update(
    engine: Engine,
    caller: Caller,
    thread: Thread,
    place: CheckpointAddress,
    steps: Sequence[Sequence[StateUpdate]],
) -> dict[str, Any]:
    """Returns the new checkpoint. The owner's own approvals are cancelled: their pause is no longer the head."""
    key, graph_id = thread.key, thread.graph_id or _only_graph(engine)
    located = state_read.locate(engine, key, place)
    if located and located.is_of_one_call and not located.parents_wait:
        raise state_read.would_start_over(located)
    fence = leases.new_fence(key)
    backend, seconds, params = (
        engine.backend,
        engine.settings.lease_seconds,
        {**vars(fence), "graph_id": graph_id},
    )
    try:
        transaction.commit(
            backend, key, Statement(_MAY_BEGIN, params), leases.take(fence, seconds), wake_after=None
        )
    except Refused as refusal:
        raise (
            _approval_pending(engine, caller, key) if refusal.reason == "approval_pending" else threads.busy()
        ) from None
    saver = ThreadSaver(engine.db, key, fence=fence, deferred=True)
    changes = [
        Statement(_NO_DECISION, params),
        pauses.cancel_pending(key, via="state_update", named_too=False),
        threads.mark_rewound(key),
        Statement(_CHANGED, params),
    ]
    transaction.with_first_write(backend, key, *changes, saver=saver, announce=fence.token)

    async def write(graph: Graph, config: RunnableConfig) -> RunnableConfig:
        config = place.within(config)
        history = CallHistory(engine.db, key, cast(ThreadSaver, graph.checkpointer).serde)
        (first, *beside), *later = steps
        saver.ignore_unused(
            unused_values.in_update(graph, first.values, forks=place.checkpoint_id is not None)
        )
        try:
            orphaned = await open_tool_calls.orphaned_by(graph, config, first.values)
            values = await open_tool_calls.closed_in_update(history, orphaned, first.values)
            return await graph.abulk_update_state(config, [[first._replace(values=values), *beside], *later])
        except (ThreadkeepError, Refused):
            raise
        except Exception as error:
            # The graph's reducers and routers have the last word on the values.
            raise Invalid(
                f"The graph refused this update: {type(error).__name__}: {str(error)[:500]}",
                code="invalid_update",
            ) from error

    try:
        with Heartbeat(engine.db, fence, seconds):
            written = state_read.inspect(engine, caller, thread, write, saver=saver, access="threads.update")
            saver.buffer.release_all()
            new = checkpoint_of(written) or {}
            stored = head.find_id(key, new.get("checkpoint_ns", ""), new.get("checkpoint_id"))
            transaction.commit(backend, key, saver=saver, done=stored, wake_after=None)
    except (LeaseLost, Refused):
        raise threads.busy() from None
    except ThreadkeepError as error:
        if error.code == "thread_busy":
            raise threads.busy() from None
        raise
    finally:
        # If the database has gone, the lease runs out.
        with contextlib.suppress(ThreadkeepError):
            transaction.commit(backend, key, leases.give_back(fence))
    return new


def _only_graph(engine: Engine) -> str:
    if len(engine.graphs.ids) > 1:
        raise Invalid(
            "This thread has not run yet, so it has no graph. Create it with `graph_id` in its metadata.",
            code="graph_required",
        )
    return engine.graphs.default


def _approval_pending(engine: Engine, caller: Caller, key: str) -> Conflict:
    waiting = records.waiting_on(engine.db, key)
    decisions.expire(engine.backend, waiting)
    return Conflict(
        "This thread waits for a named approver, or for the word on an unknown outcome. That comes first.",
        code="approval_pending",
        approvals=[view(each, caller) for each in waiting],
    )

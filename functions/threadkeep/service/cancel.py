"""Cancels a turn: its runs that have not ended, and its pending approvals."""

from typing import Literal

from threadkeep.approvals import pauses
from threadkeep.jobs.backend import Backend
from threadkeep.runs import notices, threads
from threadkeep.runs.pending_work import PendingWork
from threadkeep.storage.database import Statement

# `rollback` also removes the checkpoints that the run wrote.
Mode = Literal["interrupt", "rollback"]

# Input that is still queued is simply never entered. Any other run is ended by whoever holds its lease.
_CANCEL = """
UPDATE threadkeep.runs
SET cancel = greatest(cancel, %(mode)s), updated_at = now(),
    status = CASE WHEN status = 'queued' AND run_id = turn_id THEN 'cancelled' ELSE status END
WHERE thread_key = %(thread_key)s AND status IN ('queued', 'running')
  AND (%(turn_id)s::uuid IS NULL OR turn_id = %(turn_id)s)
"""


def cancel_runs(thread_key: str, turn_id: str | None, mode: Mode) -> Statement:
    """Needs the thread's lock. With no turn, it cancels every run on the thread."""
    return Statement(_CANCEL, {"thread_key": thread_key, "turn_id": turn_id, "mode": mode})


def cancel_turn(backend: Backend, thread_key: str, turn_id: str, mode: Mode = "interrupt") -> None:
    """Changes nothing if the turn has ended. An effect under way is finished and recorded first."""
    rows = backend.db.batch(
        threads.lock(thread_key),
        cancel_runs(thread_key, turn_id, mode),
        pauses.cancel_pending(thread_key, via="run_cancelled", turn_id=turn_id),
        *notices.staged(backend.settings, thread_key, turn_id),
        PendingWork.query(thread_key),
    )
    PendingWork.from_rows(rows[-1]).wake_all(backend.waker)

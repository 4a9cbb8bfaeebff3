"""Cancels a turn: its runs that have not ended, and its pending approvals."""

from threadkeep.approvals import pauses
from threadkeep.jobs.backend import Backend
from threadkeep.runs import delayed_runs, lifecycle, transaction
from threadkeep.runs.lifecycle import CancelMode


def cancel_turn(backend: Backend, thread_key: str, turn_id: str, mode: CancelMode = "interrupt") -> None:
    """Changes nothing if the turn has ended. An effect under way is finished and recorded first."""
    transaction.commit(
        backend,
        thread_key,
        lifecycle.cancel(thread_key, turn_id, mode),
        delayed_runs.dropping(turn_id),
        pauses.cancel_pending(thread_key, via="run_cancelled", turn_id=turn_id),
        announce=turn_id,
    )

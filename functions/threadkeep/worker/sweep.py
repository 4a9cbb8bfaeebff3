"""The chores that catch whatever wake-ups missed. Each does a bounded amount, and needs no graph."""

from collections.abc import Callable

from threadkeep.approvals import decisions, records
from threadkeep.aws.telemetry import log_failure, logger
from threadkeep.jobs import queue
from threadkeep.jobs.backend import Backend
from threadkeep.runs import pending_work
from threadkeep.runs.events import sweep_events
from threadkeep.runs.stateless import sweep_stateless
from threadkeep.storage.store import sweep_store
from threadkeep.worker.retention import delete_old_threads

BATCH = 1000


CHORES: dict[str, Callable[[Backend], int]] = {
    "threads_woken": lambda backend: pending_work.wake_stalled(backend, BATCH),
    "jobs_woken": lambda backend: queue.wake_overdue(backend, BATCH),
    "approvals_expired": lambda backend: decisions.expire(backend, records.overdue(backend.db, BATCH)),
    "store_items_expired": lambda backend: sweep_store(backend.db),
    "events_expired": sweep_events,
    "stateless_threads_deleted": sweep_stateless,
    "old_threads_deleted": delete_old_threads,
}


def sweep(backend: Backend) -> dict[str, int]:
    """How much each chore did. One that fails does not stop the others, and fails the sweep afterwards."""
    done, failed = {}, None
    for name, chore in CHORES.items():
        try:
            done[name] = chore(backend)
        except Exception as error:
            log_failure("A chore failed", error, chore=name)
            failed = error
    logger.info("Swept", extra=done)
    if failed:
        raise failed
    return done

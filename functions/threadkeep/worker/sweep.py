"""The chores that catch whatever wake-ups missed. Each does a bounded amount, and needs no graph."""

from collections.abc import Callable

from threadkeep.approvals import decisions, records
from threadkeep.aws.telemetry import log_failure, logger
from threadkeep.jobs import queue
from threadkeep.jobs.backend import Backend
from threadkeep.runs import pending_work
from threadkeep.runs.events import sweep_events
from threadkeep.runs.stateless import sweep_temporary
from threadkeep.storage.store import sweep_store
from threadkeep.worker.retention import delete_old_threads

BATCH = 1000


def _wake_stalled_threads(backend: Backend) -> int:
    keys = pending_work.stalled_threads(backend.db, BATCH)
    for key in keys:
        backend.waker.wake({"thread": key})
    return len(keys)


def _wake_overdue_jobs(backend: Backend) -> int:
    job_ids = queue.overdue(backend.db, BATCH)
    for job_id in job_ids:
        queue.wake(backend.waker, job_id)
    return len(job_ids)


CHORES: dict[str, Callable[[Backend], int]] = {
    "threads_woken": _wake_stalled_threads,
    "jobs_woken": _wake_overdue_jobs,
    "approvals_expired": lambda backend: decisions.expire(backend, records.overdue(backend.db, BATCH)),
    "store_items_expired": lambda backend: sweep_store(backend.db),
    "events_expired": sweep_events,
    "stateless_threads_deleted": sweep_temporary,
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

"""Runs that were asked for with `after_seconds`. Each is stored at once, and a timer puts it in its thread's queue."""

from threadkeep.jobs import kinds, queue
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.queue import Job
from threadkeep.runs import lifecycle, transaction
from threadkeep.runs.lifecycle import CancelMode
from threadkeep.storage.database import Statement

MAX_SECONDS = 5 * 366 * 86400
MAX_PER_USER = 10_000
TOO_MANY = "too_many_delayed_runs"

_JOB_ID = f"'{kinds.DELAYED_RUN}:' || %(run_id)s"
_HAS_ROOM = f"""
SELECT threadkeep.require(count(*) < %(most)s, '{TOO_MANY}')
FROM threadkeep.jobs WHERE owner = %(owner)s AND kind = '{kinds.DELAYED_RUN}'
"""
_TIMER = f"""
SELECT {_JOB_ID}, owner, thread_key,
    jsonb_build_object('id', run_id, 'strategy', request -> 'multitask_strategy'), not_before
FROM threadkeep.runs WHERE run_id = %(run_id)s
"""


def delaying(run_id: str, owner: str, seconds: float) -> list[Statement]:
    """Follows `lifecycle.accept`, under the user's lock."""
    return [
        Statement(_HAS_ROOM, {"owner": owner, "most": MAX_PER_USER}),
        lifecycle.delay(run_id, seconds),
        queue.enqueue_timers(kinds.DELAYED_RUN, Statement(_TIMER, {"run_id": run_id})),
    ]


def replacing(thread_key: str, mode: CancelMode) -> list[Statement]:
    """Cancels the thread's delayed runs, for a client that puts one task off again and again."""
    timers = f"SELECT job_id FROM threadkeep.jobs WHERE thread_key = %(key)s AND kind = '{kinds.DELAYED_RUN}'"
    return [
        lifecycle.cancel(thread_key, None, mode, delayed=True),
        Statement(queue.dropping(timers), {"key": thread_key}),
    ]


def dropping(run_id: str) -> Statement:
    """Deletes the run's timer, if it has one."""
    return Statement(queue.dropping(_JOB_ID), {"run_id": run_id})


def start(backend: Backend, job: Job) -> None:
    """A strategy that cancels the runs in the thread's queue does so now. No strategy cancels an approval."""
    key, run_id, strategy = str(job.thread_key), job.payload["id"], job.payload["strategy"]
    cancels = [lifecycle.cancel(key, None, strategy)] if strategy in ("interrupt", "rollback") else []
    transaction.commit(
        backend,
        key,
        *cancels,
        lifecycle.join_queue(run_id),
        announce=run_id if cancels else None,
        # However it came to be refused, nothing is left to do but to wake the thread.
        done=Statement("SELECT true"),
    )

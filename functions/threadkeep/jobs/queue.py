"""The one way to schedule work: a row in the jobs table, and a wake-up that points to it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import uuid4

from threadkeep.jobs.backend import Backend
from threadkeep.jobs.wakeups import Waker
from threadkeep.storage.database import Database, Statement

# How long a job may take before another worker may start it again.
CLAIM_SECONDS = 300

_ENQUEUE = """
INSERT INTO threadkeep.jobs (job_id, owner, thread_key, payload, kind, not_before, created_at)
SELECT *, %(kind)s, coalesce(%(run_at)s::timestamptz, now()), clock_timestamp() FROM ({jobs}) AS new
ON CONFLICT DO NOTHING RETURNING job_id
"""

_CLAIM = """
UPDATE threadkeep.jobs
SET attempt = attempt + (claim_token IS DISTINCT FROM %(token)s)::int, claim_token = %(token)s,
    not_before = clock_timestamp() + make_interval(secs => %(seconds)s)
WHERE job_id = %(job_id)s AND (not_before <= clock_timestamp() OR claim_token = %(token)s)
RETURNING job_id, kind, owner, thread_key, payload, attempt, claim_token::text AS token
"""

_DUE_IN = "SELECT extract(epoch FROM not_before - clock_timestamp())::float AS seconds FROM threadkeep.jobs"
_OVERDUE = "SELECT job_id FROM threadkeep.jobs WHERE not_before <= now() ORDER BY not_before LIMIT %(limit)s"
MINE = "job_id = %(job_id)s AND claim_token = %(token)s"


@dataclass(frozen=True)
class Job:
    """A job that this process has claimed. `attempt` counts from 1."""

    job_id: str
    kind: str
    owner: str
    thread_key: str | None
    payload: dict[str, Any]
    attempt: int
    token: str

    def check(self) -> Statement:
        """Undoes the batch, with `Refused("job_lost")`, if the job was deleted or another worker has it."""
        held = f"EXISTS (SELECT FROM threadkeep.jobs WHERE {MINE} FOR UPDATE)"
        return Statement(f"SELECT threadkeep.require({held}, 'job_lost')", vars(self))

    def finish(self) -> Statement:
        return Statement(f"DELETE FROM threadkeep.jobs WHERE {MINE}", vars(self))

    def release(self) -> Statement:
        """Gives the job back. That does not count as an attempt."""
        unclaimed = "attempt = attempt - 1, claim_token = NULL, not_before = now()"
        return Statement(f"UPDATE threadkeep.jobs SET {unclaimed} WHERE {MINE}", vars(self))


def enqueue(kind: str, jobs: Statement, run_at: datetime | None = None) -> Statement:
    """Adds a job for each row of `jobs`: its id, owner, thread key and payload. Returns the ids that are new.

    It belongs in the batch that causes the work. Make each id from that cause, so that a repeat adds nothing.
    `transaction.commit` wakes a thread's new jobs that are due. `wake` any other, or leave it to the sweep.
    """
    return Statement(_ENQUEUE.format(jobs=jobs.sql), {**jobs.params, "kind": kind, "run_at": run_at})


def wake(waker: Waker, job_id: str, delay: float = 0) -> None:
    waker.wake({"job": job_id}, delay)


def postpone(backend: Backend, job: Job, seconds: float) -> None:
    later = "not_before = clock_timestamp() + make_interval(secs => %(seconds)s), claim_token = NULL"
    backend.db.rows(f"UPDATE threadkeep.jobs SET {later} WHERE {MINE}", **vars(job), seconds=seconds)


def claim(db: Database, job_id: str) -> Job | None:
    row = db.row(_CLAIM, job_id=job_id, token=str(uuid4()), seconds=CLAIM_SECONDS)
    return Job(**row) if row else None


def due_in(db: Database, job_id: str) -> float | None:
    """Seconds until the job can be claimed; None if it is finished."""
    row = db.row(f"{_DUE_IN} WHERE job_id = %(job_id)s", job_id=job_id)
    return row["seconds"] if row else None


def wake_overdue(backend: Backend, limit: int) -> int:
    rows = backend.db.rows(_OVERDUE, limit=limit)
    for row in rows:
        wake(backend.waker, row["job_id"])
    return len(rows)

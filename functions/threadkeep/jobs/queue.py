"""The one way to schedule work: a row in the jobs table, and a wake-up that points to it."""

from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from threadkeep.jobs import kinds
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.wakeups import Wake
from threadkeep.storage.database import Database, Statement

# How long a job may take before another worker may start it again.
CLAIM_SECONDS = 300
# Fewer than the five deliveries after which SQS makes a wake-up a dead letter.
MAX_DEATHS = 4

_ENQUEUE = """
INSERT INTO threadkeep.jobs (job_id, owner, thread_key, payload, not_before, kind, created_at)
SELECT *, %(kind)s, clock_timestamp() FROM ({timers}) AS new
ON CONFLICT DO NOTHING RETURNING job_id
"""

_CLAIM = """
UPDATE threadkeep.jobs
SET attempt = attempt + (claim_token IS DISTINCT FROM %(token)s)::int, claim_token = %(token)s,
    deaths = coalesce(deaths + (claim_token <> %(token)s)::int, 0),
    not_before = clock_timestamp() + make_interval(secs => %(seconds)s)
WHERE job_id = %(job_id)s AND (not_before <= clock_timestamp() OR claim_token = %(token)s)
RETURNING job_id, kind, owner, thread_key, payload, attempt, deaths, claim_token::text AS token
"""

_DUE_IN = "SELECT extract(epoch FROM not_before - clock_timestamp())::float AS seconds FROM threadkeep.jobs"
MINE = "job_id = %(job_id)s AND claim_token = %(token)s"


@dataclass(frozen=True)
class Job:
    """A job that this process has claimed. `attempt` counts from 1, `deaths` the last claims that ran out."""

    job_id: str
    kind: str
    owner: str
    thread_key: str | None
    payload: dict[str, Any]
    attempt: int
    deaths: int
    token: str

    def check(self) -> Statement:
        """Undoes the batch, with `Refused("job_lost")`, if the job was deleted or another worker has it."""
        held = f"EXISTS (SELECT FROM threadkeep.jobs WHERE {MINE} FOR UPDATE)"
        return Statement(f"SELECT threadkeep.require({held}, 'job_lost')", vars(self))

    @property
    def keeps_dying(self) -> bool:
        return self.deaths >= MAX_DEATHS

    @property
    def wake_up(self) -> Wake:
        return kinds.wake_up(self.kind, self.job_id, self.owner)

    def finish(self) -> Statement:
        return Statement(f"DELETE FROM threadkeep.jobs WHERE {MINE}", vars(self))

    def release(self) -> Statement:
        """Gives the job back. That does not count as an attempt."""
        unclaimed = "attempt = attempt - 1, claim_token = NULL, not_before = now()"
        return Statement(f"UPDATE threadkeep.jobs SET {unclaimed} WHERE {MINE}", vars(self))


def enqueue(kind: str, jobs: Statement) -> Statement:
    """Adds a job for each row of `jobs`: its id, owner, thread key and payload. Returns the ids that are new.

    It belongs in the batch that causes the work. Make each id from that cause, so that a repeat adds nothing.
    `transaction.commit` arms a thread's new jobs. Give any other to `timers.arm`.
    """
    return enqueue_timers(kind, Statement(f"SELECT *, now() FROM ({jobs.sql}) AS jobs", jobs.params))


def enqueue_timers(kind: str, timers: Statement) -> Statement:
    """As `enqueue`, where each row has a fifth column: when it is due."""
    return Statement(_ENQUEUE.format(timers=timers.sql), {**timers.params, "kind": kind})


def dropping(ids: str) -> str:
    """SQL that deletes the timers with these ids, so that they wake no database. One that is claimed ends itself."""
    return f"DELETE FROM threadkeep.jobs WHERE job_id IN ({ids}) AND claim_token IS NULL"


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

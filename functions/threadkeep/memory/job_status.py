"""How the memory job stands for one user: what it is reading, and where it has failed."""

from datetime import datetime

from pydantic import BaseModel, Field

from threadkeep.jobs.kinds import READING
from threadkeep.storage.database import Database, Statement

MOST_LISTED = 20

_PENDING = f"""
SELECT count(*) FROM threadkeep.jobs
WHERE owner = %(owner)s AND kind = '{READING}' AND (claim_token IS NOT NULL OR not_before <= clock_timestamp())
"""
# The next try is read from the job, so it is right whatever has put the job off. A thread that has changed since
# the job gave up gets a new one, once it is quiet.
_FAILURES = f"""
SELECT t.thread_id, f.failed_at, f.code, f.detail, count(*) OVER () AS failed, CASE
    WHEN j.claim_token IS NOT NULL THEN f.failed_at
    ELSE coalesce(j.not_before, t.unread_at + make_interval(secs => %(idle)s))
END AS retry_at
FROM threadkeep.memory_failures f JOIN threadkeep.threads t USING (thread_key)
    LEFT JOIN threadkeep.jobs j ON j.job_id = '{READING}:' || f.thread_key
WHERE f.owner = %(owner)s AND t.read_until IS NOT DISTINCT FROM f.read_until
ORDER BY f.failed_at DESC, f.thread_key LIMIT {MOST_LISTED}
"""
_DUE_NOW = f"""
UPDATE threadkeep.jobs SET not_before = now()
WHERE kind = '{READING}' AND claim_token IS NULL AND not_before > now() RETURNING 1
"""
_UNREAD_AGAIN = """
UPDATE threadkeep.threads t SET unread_at = t.updated_at FROM threadkeep.memory_failures f
WHERE f.thread_key = t.thread_key AND t.unread_at IS NULL AND t.read_until IS NOT DISTINCT FROM f.read_until
"""


class FailedReading(BaseModel):
    thread_id: str
    failed_at: datetime
    code: str
    detail: str
    retry_at: datetime | None = Field(
        description="The earliest time of the next try. Null if the job has given up until the thread changes."
    )


class JobStatus(BaseModel):
    pending: int = Field(description="How many threads are being read, or are next in line.")
    failed: int = Field(description="How many threads the job could not read when it last tried.")
    failures: list[FailedReading] = Field(description=f"The latest {MOST_LISTED} of those, newest first.")


def status_of(db: Database, owner: str, idle_seconds: float) -> JobStatus:
    params = {"owner": owner, "idle": idle_seconds}
    # In this order, a reading that fails between the two statements is never missing from both.
    [pending], rows = db.batch(Statement(_PENDING, params), Statement(_FAILURES, params))
    failures = [FailedReading.model_validate(row) for row in rows]
    return JobStatus(pending=pending["count"], failed=rows[0]["failed"] if rows else 0, failures=failures)


def retry_now(db: Database) -> int:
    """Has the next memory task try every user's failed readings. Returns how many had a job that was waiting."""
    return len(db.batch(Statement(_UNREAD_AGAIN), Statement(_DUE_NOW))[1])

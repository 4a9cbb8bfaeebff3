"""What a thread has waiting, and the wake-ups that follow from it."""

from dataclasses import dataclass

from threadkeep.jobs import queue
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.wakeups import Waker
from threadkeep.storage.database import Row, Statement

# A run that has begun goes first, then resumes, then new input, which waits while any approval is pending.
NEXT_RUN = """
SELECT run_id, CASE WHEN cancel IS NULL THEN not_before ELSE created_at END AS due
FROM threadkeep.runs
WHERE thread_key = %(thread_key)s AND status IN ('queued', 'running') AND (
    status = 'running' OR turn_id <> run_id
    OR NOT EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = %(thread_key)s AND status = 'pending')
)
ORDER BY status = 'running' DESC, turn_id <> run_id DESC, seq LIMIT 1
"""

_PENDING = f"""
SELECT thread_key, lease_token::text,
    greatest(extract(epoch FROM lease_until - clock_timestamp()), 0)::float AS lease_left,
    (SELECT extract(epoch FROM due - clock_timestamp())::float FROM ({NEXT_RUN}) next) AS run_due_in,
    ARRAY(SELECT job_id FROM threadkeep.jobs
          WHERE thread_key = %(thread_key)s AND attempt = 0 AND not_before <= clock_timestamp()) AS new_jobs,
    (SELECT extract(epoch FROM min(expires_at) - clock_timestamp())::float FROM threadkeep.approvals
     WHERE thread_key = %(thread_key)s AND status = 'pending') AS expiry_in
FROM threadkeep.threads WHERE thread_key = %(thread_key)s
"""

_STALLED = f"""
SELECT thread_key FROM (SELECT DISTINCT thread_key FROM threadkeep.runs WHERE status IN ('queued', 'running')) busy
CROSS JOIN LATERAL (
    SELECT FROM threadkeep.threads, LATERAL ({NEXT_RUN.replace("%(thread_key)s", "threads.thread_key")}) next
    WHERE thread_key = busy.thread_key AND due <= now() AND coalesce(lease_until <= now(), true) OFFSET 0
) stalled LIMIT %(limit)s
"""


@dataclass(frozen=True)
class PendingWork:
    """All times are seconds from now. `run_due_in` is None if no run could start, even with a free lease."""

    thread_key: str = ""
    lease_token: str | None = None
    lease_left: float = 0
    run_due_in: float | None = None
    new_jobs: tuple[str, ...] = ()
    expiry_in: float | None = None

    @staticmethod
    def query(thread_key: str) -> Statement:
        return Statement(_PENDING, {"thread_key": thread_key}, "pending_work")

    @classmethod
    def from_rows(cls, rows: list[Row]) -> "PendingWork":
        return cls(**rows[0]) if rows else cls()

    @classmethod
    def read(cls, backend: Backend, thread_key: str) -> "PendingWork":
        return cls.from_rows(backend.db.batch(cls.query(thread_key))[0])

    @property
    def claimable(self) -> bool:
        return self.run_due_in is not None and self.run_due_in <= 0 and self.lease_left == 0

    @property
    def has_overdue_approval(self) -> bool:
        return self.expiry_in is not None and self.expiry_in <= 0

    def wake_run(self, waker: Waker, *, at_least: float = 0) -> None:
        """Wakes the worker for when the next run is due, or for when the lease would have run out."""
        if self.run_due_in is None:
            return
        if self.lease_token and self.lease_left:
            waker.wake({"thread": self.thread_key, "watch": self.lease_token}, self.lease_left)
        else:
            waker.wake({"thread": self.thread_key}, max(self.run_due_in, at_least))

    def wake_jobs(self, waker: Waker) -> None:
        for job_id in self.new_jobs:
            queue.wake(waker, job_id)

    def wake_all(self, waker: Waker, *, run_after: float = 0) -> None:
        self.wake_run(waker, at_least=run_after)
        self.wake_jobs(waker)


def wake_stalled(backend: Backend, limit: int) -> int:
    """Wakes the threads with a run that could go on, and no live lease."""
    rows = backend.db.rows(_STALLED, limit=limit)
    for row in rows:
        backend.waker.wake({"thread": row["thread_key"]})
    return len(rows)

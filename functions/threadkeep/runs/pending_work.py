"""What a thread has waiting, and the wake-ups that follow from it."""

from dataclasses import dataclass, field

from threadkeep.jobs import timers, wakeups
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.chores import Batch
from threadkeep.jobs.timers import Unwoken
from threadkeep.jobs.wakeups import Waker
from threadkeep.storage.database import Row, Statement

# The runs that a thread has under way or waiting. A delayed run is none of them until it is due.
IN_LINE = "status IN ('queued', 'running') AND NOT delayed"
BATCH = 500

# A run that has begun goes first, then resumes, then new input, which waits while any approval is pending.
NEXT_RUN = f"""
SELECT run_id, CASE WHEN cancel IS NULL THEN not_before ELSE created_at END AS due, turn_id <> run_id AS resumes,
    background AND cancel IS NULL AS background
FROM threadkeep.runs
WHERE thread_key = %(thread_key)s AND {IN_LINE} AND (
    status = 'running' OR turn_id <> run_id
    OR NOT EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = %(thread_key)s AND status = 'pending')
)
ORDER BY status = 'running' DESC, turn_id <> run_id DESC, seq LIMIT 1
"""

_PENDING = f"""
SELECT thread_key, owner, lease_token::text,
    greatest(extract(epoch FROM lease_until - clock_timestamp()), 0)::float AS lease_left,
    extract(epoch FROM next.due - clock_timestamp())::float AS run_due_in, next.background IS TRUE AS background,
    CASE WHEN EXISTS (SELECT FROM threadkeep.jobs WHERE thread_key = %(thread_key)s)
        THEN {timers.unwoken("thread_key = %(thread_key)s")} ELSE '{{}}' END AS jobs,
    (SELECT extract(epoch FROM min(expires_at) - clock_timestamp())::float FROM threadkeep.approvals
     WHERE thread_key = %(thread_key)s AND status = 'pending') AS expiry_in
FROM threadkeep.threads LEFT JOIN ({NEXT_RUN}) next ON true WHERE thread_key = %(thread_key)s
"""

_STALLED = f"""
SELECT thread_key, owner FROM (
    SELECT DISTINCT thread_key FROM threadkeep.runs WHERE {IN_LINE} AND thread_key > %(after)s ORDER BY thread_key
) busy CROSS JOIN LATERAL (
    SELECT owner FROM threadkeep.threads, LATERAL ({NEXT_RUN.replace("%(thread_key)s", "threads.thread_key")}) next
    WHERE thread_key = busy.thread_key AND due <= now() AND coalesce(lease_until <= now(), true) OFFSET 0
) stalled ORDER BY thread_key LIMIT {BATCH}
"""


@dataclass(frozen=True)
class PendingWork:
    """All times are seconds from now. `run_due_in` is None if no run could start, even with a free lease."""

    thread_key: str = ""
    owner: str = ""
    lease_token: str | None = None
    lease_left: float = 0
    run_due_in: float | None = None
    # Whether that run's caller left it to the worker.
    background: bool = False
    jobs: Unwoken = field(default_factory=lambda: Unwoken())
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
            waker.wake(wakeups.for_thread(self.thread_key, self.owner, self.lease_token), self.lease_left)
        else:
            waker.wake(wakeups.for_thread(self.thread_key, self.owner), max(self.run_due_in, at_least))

    def wake_all(self, backend: Backend, *, run_after: float = 0) -> None:
        self.wake_run(backend.waker, at_least=run_after)
        timers.arm(backend, self.jobs)


def wake_stalled(backend: Backend, after: str) -> Batch:
    """The chore that wakes the threads with a run that could go on, and no live lease."""
    rows = backend.db.rows(_STALLED, after=after)
    for row in rows:
        wakeups.send_or_raise(backend.waker, wakeups.for_thread(**row))
    return Batch(len(rows), rows[-1]["thread_key"] if len(rows) == BATCH else None)

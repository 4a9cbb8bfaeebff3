"""The lease that lets one run at a time write to a thread. Only the database's clock is consulted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import uuid4

from threadkeep.identity import Caller
from threadkeep.runs import threads
from threadkeep.runs.requests import RunRequest, as_sent
from threadkeep.storage.database import Database, Row, Statement
from threadkeep.storage.fence import Fence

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

# As of when the batch arrived. It may then have waited for the holder's slow write, and so has the holder's renewal.
OURS_TO_TAKE = "(lease_token IS NULL OR lease_until <= now() OR lease_token = %(token)s)"

_EXTEND = "lease_until = clock_timestamp() + make_interval(secs => %(seconds)s)"

_CLAIM = f"""
WITH thread AS (
    SELECT lease_token IS DISTINCT FROM %(token)s AS new, coalesce(lease_token <> %(token)s, false) AS rescued
    FROM threadkeep.threads
    WHERE thread_key = %(thread_key)s
      AND {OURS_TO_TAKE}
), run AS (
    UPDATE threadkeep.runs SET status = 'running', attempt = attempt + new::int, deaths = deaths + rescued::int
    FROM thread, ({NEXT_RUN}) next WHERE runs.run_id = next.run_id AND due <= clock_timestamp()
    RETURNING runs.*, rescued
)
UPDATE threadkeep.threads SET lease_token = %(token)s, {_EXTEND}, graph_id = run.graph_id
FROM run WHERE threads.thread_key = %(thread_key)s
RETURNING run_id::text, turn_id::text, thread_id, run.graph_id, caller, request, request_texts, attempt, failures,
    deaths, cancel, rescued, loose_ends, coalesce(rewound_at, copied_at) IS NOT NULL AS rewound
"""


@dataclass(frozen=True)
class Claim:
    """A run that this process now holds the lease for."""

    fence: Fence
    run_id: str
    turn_id: str
    thread_id: str
    graph_id: str
    caller: Caller
    request: RunRequest
    attempt: int
    failures: int
    deaths: int
    cancel: str | None
    rescued: bool
    loose_ends: bool
    rewound: bool
    # The thread's newest checkpoint, if it was read in the batch that made this claim.
    head_rows: Sequence[list[Row]] = field(default=(), repr=False)

    @property
    def resumes(self) -> bool:
        return self.turn_id != self.run_id

    @classmethod
    def from_rows(cls, fence: Fence, rows: list[Row], *head_rows: list[Row]) -> "Claim | None":
        if not rows:
            return None
        row: Row = {**rows[0], "caller": Caller.from_json(rows[0]["caller"])}
        row["request"] = as_sent(row["request"], row.pop("request_texts"))
        return cls(fence, **row, head_rows=head_rows)


def new_fence(thread_key: str) -> Fence:
    return Fence(thread_key, str(uuid4()))


def claiming(fence: Fence, seconds: float) -> Statement:
    """Takes the lease for the thread's next run, if it is free and one is due. Needs the thread's lock."""
    return Statement(_CLAIM, {**vars(fence), "seconds": seconds}, "claim")


def claim(db: Database, fence: Fence, seconds: float) -> Claim | None:
    return Claim.from_rows(fence, db.batch(threads.lock(fence.thread_key), claiming(fence, seconds))[-1])


def renewal(fence: Fence, seconds: float, run_id: str | None = None) -> Statement:
    """Goes behind the fence. Its row says whether the run has been cancelled."""
    return Statement(
        f"UPDATE threadkeep.threads SET {_EXTEND} WHERE thread_key = %(thread_key)s "
        "RETURNING (SELECT cancel FROM threadkeep.runs WHERE run_id = %(run_id)s)",
        {"thread_key": fence.thread_key, "run_id": run_id, "seconds": seconds},
    )


def release(fence: Fence, *, loose_ends: bool | None = None) -> Statement:
    """Goes behind the fence. `loose_ends` is left as it was if None."""
    return Statement(
        "UPDATE threadkeep.threads SET lease_token = NULL, lease_until = NULL, updated_at = now(), "
        "unread_at = CASE WHEN NOT temporary THEN clock_timestamp() END, "
        "loose_ends = coalesce(%(loose_ends)s, loose_ends) WHERE thread_key = %(thread_key)s",
        {"thread_key": fence.thread_key, "loose_ends": loose_ends},
        "release",
    )


def stalled_threads(db: Database, limit: int) -> list[str]:
    """Threads with a run that could go on, and no live lease."""
    next_run = NEXT_RUN.replace("%(thread_key)s", "threads.thread_key")
    rows = db.rows(
        f"""
        SELECT thread_key FROM (
            SELECT DISTINCT thread_key FROM threadkeep.runs WHERE status IN ('queued', 'running')
        ) busy
        CROSS JOIN LATERAL (
            SELECT FROM threadkeep.threads, LATERAL ({next_run}) next
            WHERE thread_key = busy.thread_key AND due <= now() AND coalesce(lease_until <= now(), true) OFFSET 0
        ) stalled
        LIMIT %(limit)s
        """,
        limit=limit,
    )
    return [row["thread_key"] for row in rows]

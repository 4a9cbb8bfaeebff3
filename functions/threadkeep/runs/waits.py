"""Which runs wait for which, so that a wait which could never end is refused. A thread executes one run at a time."""

from uuid import uuid4

from threadkeep.errors import Conflict
from threadkeep.storage.database import Database, Statement
from threadkeep.storage.fence import Fence

_UNFINISHED = "status IN ('queued', 'running')"
_ADD = f"""
INSERT INTO threadkeep.waits (wait_id, thread_key, lease_token, run_id)
SELECT %(id)s, t.thread_key, lease_token, run_id FROM threadkeep.threads t, threadkeep.runs
WHERE t.thread_key = %(thread_key)s AND lease_token = %(token)s AND run_id = %(run_id)s AND {_UNFINISHED}
ON CONFLICT (wait_id) DO UPDATE SET run_id = EXCLUDED.run_id RETURNING 1
"""
_OF_DEAD_ATTEMPTS = """
DELETE FROM threadkeep.waits w USING threadkeep.threads t
WHERE w.thread_key = %(thread_key)s AND t.thread_key = w.thread_key AND t.lease_token <> w.lease_token
"""
_LEADS_BACK = f"""
WITH RECURSIVE awaited (thread_key) AS (
    SELECT %(awaited)s::text
    UNION
    SELECT runs.thread_key FROM awaited
    JOIN threadkeep.waits w ON w.thread_key = awaited.thread_key
    JOIN threadkeep.threads t ON t.thread_key = w.thread_key AND t.lease_token = w.lease_token AND lease_until > now()
    JOIN threadkeep.runs ON runs.run_id = w.run_id AND {_UNFINISHED}
)
SELECT FROM awaited WHERE thread_key = %(thread_key)s
"""


def refuse_cycle(db: Database, waiter: Fence, awaited_key: str) -> None:
    if db.rows(_LEADS_BACK, thread_key=waiter.thread_key, awaited=awaited_key):
        raise Conflict(
            "This wait could never end: that thread is busy with this very run, or with one that waits for it. "
            "Start the run with `runs.create` and do not wait, or run it on another thread.",
            code="would_deadlock",
        )


def begin(db: Database, waiter: Fence, run_id: str, awaited_key: str) -> str:
    """Returns the wait's id. It commits before it looks, so of two that close a cycle, one at least sees it."""
    params = {**vars(waiter), "id": (wait_id := str(uuid4())), "run_id": run_id}
    if db.batch(Statement(_OF_DEAD_ATTEMPTS, params), Statement(_ADD, params))[1]:
        try:
            refuse_cycle(db, waiter, awaited_key)
        except Conflict:
            end(db, wait_id)
            raise
    return wait_id


def end(db: Database, wait_id: str) -> None:
    db.rows("DELETE FROM threadkeep.waits WHERE wait_id = %(id)s", id=wait_id)

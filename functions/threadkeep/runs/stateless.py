"""The threads of stateless runs. One that paused or made a recorded call is kept, as an ordinary thread."""

from threadkeep.jobs import kinds
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.chores import Batch
from threadkeep.runs import threads
from threadkeep.storage.database import Statement

_BATCH = 200

_KEEP = """
UPDATE threadkeep.threads t SET temporary = false WHERE thread_key = %(key)s AND temporary AND (
    EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = t.thread_key)
    OR EXISTS (SELECT FROM threadkeep.effects WHERE thread_key = t.thread_key)
)
"""
# A job here is a cron's next tick, or the webhook that has yet to announce the run's end.
_IDLE = f"""temporary AND NOT EXISTS (
    SELECT FROM threadkeep.runs WHERE thread_key = t.thread_key AND status IN ('queued', 'running')
) AND NOT EXISTS (SELECT FROM threadkeep.jobs WHERE thread_key = t.thread_key AND kind <> '{kinds.EXPIRY}')
AND {threads.NO_PARENT_NEEDS}"""
_REQUIRE_IDLE = f"""
SELECT threadkeep.require(EXISTS (SELECT FROM threadkeep.threads t WHERE thread_key = %(key)s AND {_IDLE}), 'kept')
"""
_ABANDONED = f"""
SELECT thread_key FROM threadkeep.threads t
WHERE {_IDLE} AND updated_at <= now() - make_interval(secs => %(ttl)s) ORDER BY updated_at LIMIT {_BATCH}
"""


def marking(key: str) -> Statement:
    return Statement(
        "UPDATE threadkeep.threads SET temporary = true WHERE thread_key = %(key)s", {"key": key}
    )


def discard(backend: Backend, key: str) -> bool:
    """Deletes the thread if it is temporary and has nothing that must stay."""
    keep = Statement(_KEEP, {"key": key})
    if threads.delete(backend, [key], keep, Statement(_REQUIRE_IDLE, {"key": key})):
        return True
    backend.db.batch(keep)
    return False


def sweep_stateless(backend: Backend, after: str) -> Batch:
    """Those whose caller did not stay for the result. It can be fetched for as long as events last."""
    rows = backend.db.rows(_ABANDONED, ttl=backend.settings.event_ttl_seconds)
    deleted = sum(discard(backend, row["thread_key"]) for row in rows)
    return Batch(deleted, "" if len(rows) == _BATCH else None)

"""Deletes threads that nobody has touched for `RETENTION_DAYS`. Memories are the user's, and stay."""

from threadkeep.jobs.backend import Backend
from threadkeep.runs import threads
from threadkeep.storage.database import Statement

# Threads in one transaction, and transactions in one sweep.
BATCH = 50
MOST_BATCHES = 40

_OLD = """
t.updated_at <= now() - make_interval(secs => %(seconds)s) AND t.lease_token IS NULL
AND NOT EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = t.thread_key AND status = 'pending')
AND NOT EXISTS (SELECT FROM threadkeep.runs WHERE thread_key = t.thread_key AND status IN ('queued', 'running'))
"""
_OLDEST = f"SELECT thread_key FROM threadkeep.threads t WHERE {_OLD} ORDER BY updated_at LIMIT %(limit)s"
# A message may have arrived since the threads were chosen. Under their locks, no other can.
_STILL_OLD = f"""
SELECT threadkeep.require(
    NOT EXISTS (SELECT FROM threadkeep.threads t WHERE thread_key = ANY(%(keys)s) AND NOT ({_OLD})), 'in_use'
)
"""


def delete_old_threads(backend: Backend) -> int:
    seconds, deleted = backend.settings.retention_days * 86400, 0
    for _ in range(MOST_BATCHES if seconds else 0):
        keys = [row["thread_key"] for row in backend.db.rows(_OLDEST, seconds=seconds, limit=BATCH)]
        if not keys:
            break
        if threads.delete(backend, keys, Statement(_STILL_OLD, {"keys": keys, "seconds": seconds})):
            deleted += len(keys)
    return deleted

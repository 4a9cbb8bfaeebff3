"""Each pending approval with a deadline has a timer. Closing the approval drops it."""

from threadkeep.jobs import kinds, queue
from threadkeep.storage.database import Statement

JOB_ID = f"'{kinds.EXPIRY}:' || id"
# Follows a WITH clause that has the ids of approvals as `closed`.
DROP = queue.dropping(f"SELECT {JOB_ID} FROM closed")

_DEADLINES = f"""
SELECT {JOB_ID}, owner, thread_key, jsonb_build_object('id', id), expires_at FROM threadkeep.approvals
WHERE status = 'pending' AND expires_at IS NOT NULL"""


def adding(where: Statement) -> Statement:
    """For the approvals that meet this condition."""
    return queue.enqueue_timers(kinds.EXPIRY, Statement(f"{_DEADLINES} AND {where.sql}", where.params))

"""Takes a cancelled run's checkpoints back. Its approvals and ledger rows stay."""

from threadkeep.runs import threads
from threadkeep.runs.leases import Claim
from threadkeep.storage.database import Statement
from threadkeep.storage.pruning import UNUSED_BLOBS

_ROLL_BACK = (
    "DELETE FROM checkpoints WHERE thread_id = %(thread_key)s AND metadata ->> 'run_id' = %(run_id)s",
    """
    DELETE FROM checkpoint_writes w WHERE thread_id = %(thread_key)s AND NOT EXISTS (
        SELECT FROM checkpoints
        WHERE thread_id = %(thread_key)s AND (checkpoint_ns, checkpoint_id) = (w.checkpoint_ns, w.checkpoint_id)
    )
    """,
    """
    DELETE FROM checkpoint_writes w USING threadkeep.runs, jsonb_array_elements(added_writes) key
    WHERE run_id = %(run_id)s AND thread_id = %(thread_key)s
        AND (checkpoint_ns, w.checkpoint_id, task_id, idx) = (key ->> 0, key ->> 1, key ->> 2, (key ->> 3)::int)
    """,
    UNUSED_BLOBS,
    "DELETE FROM threadkeep.messages WHERE thread_key = %(thread_key)s AND run_id = %(run_id)s",
)

# A resume wrote what came of its answers on the checkpoint that had paused.
# The newest checkpoint of a namespace has no child that was built from these writes.
_UNANSWER = """
DELETE FROM checkpoint_writes
WHERE thread_id = %(thread_key)s AND channel <> '__interrupt__' AND (checkpoint_ns, checkpoint_id, task_id) IN (
    SELECT checkpoint_ns, checkpoint_id, task_id FROM checkpoint_writes paused
    WHERE thread_id = %(thread_key)s AND channel = '__interrupt__' AND checkpoint_id = (
        SELECT max(checkpoint_id) FROM checkpoints
        WHERE thread_id = %(thread_key)s AND checkpoint_ns = paused.checkpoint_ns
    )
)
"""


def statements(claim: Claim) -> list[Statement]:
    """They go behind the fence."""
    params = {"thread_key": claim.fence.thread_key, "run_id": claim.run_id}
    steps = [*_ROLL_BACK, *([_UNANSWER] if claim.resumes else [])]
    return [*(Statement(sql, params) for sql in steps), threads.mark_rewound(claim.fence.thread_key)]

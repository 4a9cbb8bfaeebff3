"""Copies a thread's checkpoints to a new thread. Its runs, approvals and ledger rows stay with the original."""

from threadkeep.errors import Conflict
from threadkeep.identity import Caller
from threadkeep.jobs.backend import Backend
from threadkeep.memory.messages import index
from threadkeep.runs import threads, transaction
from threadkeep.storage.database import Refused, Statement
from threadkeep.storage.scoping import thread_key

_COPY = "SELECT thread_key FROM threadkeep.threads WHERE thread_key = %(new)s"
_CHECK = f"""
SELECT
    threadkeep.require(NOT EXISTS ({_COPY}), 'repeat'),
    threadkeep.require(EXISTS (SELECT FROM threadkeep.threads WHERE thread_key = %(old)s), 'missing'),
    threadkeep.require(NOT EXISTS (
        SELECT FROM threadkeep.runs
        WHERE thread_key = %(old)s AND (status = 'running' OR (status = 'queued' AND turn_id <> run_id))
    ), 'thread_busy'),
    threadkeep.require(NOT EXISTS (
        SELECT FROM threadkeep.approvals
        WHERE thread_key = %(old)s AND status = 'pending' AND kind = 'unknown_outcome'
    ), 'approval_pending')
"""
# What ran on the original counts as the copy's past, so `once` asks before it repeats any of it.
_THREAD = """
INSERT INTO threadkeep.threads
    (thread_key, owner, thread_id, graph_id, metadata, loose_ends, rewound_at, copied_from, ttl_minutes, ttl_strategy)
SELECT %(new)s, owner, %(thread_id)s, graph_id, metadata, true, clock_timestamp(), copied_from || thread_key,
    ttl_minutes, ttl_strategy
FROM threadkeep.threads WHERE thread_key = %(old)s
"""
_COPIED = "UPDATE threadkeep.threads SET copied_at = clock_timestamp() WHERE thread_key = %(old)s"
_CHECKPOINTS = """
INSERT INTO checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, packed, metadata)
SELECT %(new)s, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, packed,
    jsonb_set(metadata, '{thread_id}', to_jsonb(%(thread_id)s::text), false)
FROM checkpoints WHERE thread_id = %(old)s
"""
_BLOBS = """
INSERT INTO checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
SELECT %(new)s, checkpoint_ns, channel, version, type, blob
FROM checkpoint_blobs WHERE thread_id = %(old)s
"""
# Neither a question nor its answer is copied: the copy asks for itself.
_WRITES = """
INSERT INTO checkpoint_writes (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
SELECT %(new)s, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob
FROM checkpoint_writes WHERE thread_id = %(old)s AND channel NOT IN ('__interrupt__', '__resume__')
"""
_FILES = """
INSERT INTO threadkeep.attachments (thread_key, file_id, refused)
SELECT %(new)s, file_id, refused FROM threadkeep.attachments WHERE thread_key = %(old)s
"""
_WHY_NOT = {
    "thread_busy": "This thread has a run under way. Copy it when that has ended.",
    "approval_pending": "A call on this thread has an unknown outcome. Copy it when that has been decided.",
}


def copy_thread(backend: Backend, caller: Caller, thread_id: str, copy_id: str) -> None:
    old = thread_key(caller, thread_id)
    params = {"old": old, "new": thread_key(caller, copy_id), "thread_id": copy_id}
    steps = (_CHECK, _THREAD, _COPIED, _CHECKPOINTS, _BLOBS, _WRITES, _FILES, *index.COPYING)
    done = Statement(_COPY, params)
    try:
        transaction.commit(
            backend, old, *(Statement(sql, params) for sql in steps), done=done, wake_after=None
        )
    except Refused as refusal:
        if refusal.reason not in _WHY_NOT:
            raise threads.missing(thread_id) from None
        raise Conflict(_WHY_NOT[refusal.reason], code=refusal.reason) from None

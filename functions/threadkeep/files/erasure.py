"""Erases the objects of deleted files. A trigger has listed each in the transaction that deleted it."""

from threadkeep.files.objects import object_store, sealed_key, upload_key
from threadkeep.jobs import kinds, queue, timers
from threadkeep.jobs.backend import Backend
from threadkeep.storage.database import Statement

# Each has two objects, and S3 deletes 1,000 in one call.
_BATCH = 500

_DUE = "FROM threadkeep.deleted_files WHERE due_at <= now()"
_OURS = f"owner = '' AND kind = '{kinds.FILE_ERASURE}'"
_JOB = f"""
SELECT '{kinds.FILE_ERASURE}:' || gen_random_uuid(), '', NULL, '{{}}'::jsonb
WHERE EXISTS (SELECT {_DUE}) AND NOT EXISTS (SELECT FROM threadkeep.jobs WHERE {_OURS} AND claim_token IS NULL)
"""
_FORGET = f"DELETE {_DUE} AND file_id = ANY(%(ids)s) AND erased_once"
# An upload's URL cannot be taken back, and a request may be sealing the file right now. In an hour neither can write.
_AGAIN_LATER = """
UPDATE threadkeep.deleted_files SET erased_once = true, due_at = now() + interval '1 hour'
WHERE file_id = ANY(%(ids)s) AND NOT erased_once
"""
_UNUSED = """FROM threadkeep.files f WHERE created_at <= now() - interval '1 day'
    AND NOT EXISTS (SELECT FROM threadkeep.attachments WHERE file_id = f.file_id)"""


def delete(backend: Backend, *statements: Statement) -> None:
    """Sends a batch that may delete files, and starts the job. After any other such batch, the sweep does."""
    staging = queue.enqueue(kinds.FILE_ERASURE, Statement(_JOB))
    *_, [row] = backend.db.batch(*statements, staging, Statement(f"SELECT {timers.unwoken(_OURS)} AS jobs"))
    timers.arm(backend, row["jobs"])


def erase_due(backend: Backend) -> None:
    """The job."""
    while rows := backend.db.rows(f"SELECT file_id {_DUE} LIMIT {_BATCH}"):
        ids = [row["file_id"] for row in rows]
        object_store(backend.settings).delete([key(each) for each in ids for key in (upload_key, sealed_key)])
        backend.db.batch(Statement(_FORGET, {"ids": ids}), Statement(_AGAIN_LATER, {"ids": ids}))


def sweep_files(backend: Backend, limit: int) -> int:
    """Deletes the files that no thread has taken within a day, and starts the job if anything waits for it."""
    if not backend.settings.takes_files:
        return 0
    rows = backend.db.rows(f"SELECT file_id {_UNUSED} LIMIT %(limit)s", limit=limit)
    params = {"ids": [row["file_id"] for row in rows]}
    delete(
        backend,
        # Under the locks, the next statement sees a message that has just brought one.
        Statement("SELECT FROM threadkeep.files WHERE file_id = ANY(%(ids)s) FOR UPDATE", params),
        Statement(f"DELETE {_UNUSED} AND file_id = ANY(%(ids)s)", params),
    )
    return len(rows)

"""The `memories` task: a job for each idle thread with unread messages. It needs no graph and no model.

One user's threads are read one at a time, oldest first, so that each reading knows what the last one learned.
"""

from threadkeep.jobs import queue
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.chores import Batch
from threadkeep.jobs.kinds import EMBEDDING, INDEXING, READING, wake_up
from threadkeep.jobs.queue import Job
from threadkeep.memory.messages.vectors import WAITING
from threadkeep.storage.database import Database, Row, Statement

MOST_STAGED, MOST_WOKEN = 5000, 500

# The lock keeps a thread that is being deleted from getting a job. No run waits for a lock of this kind.
# A thread's place in line is that of its first unread turn, which a later message does not move.
_IDLE_THREADS = f"""
SELECT '{READING}:' || thread_key, owner, thread_key, '{{}}'::jsonb FROM (
    SELECT thread_key, owner, unread_at, read_until FROM threadkeep.threads t
    WHERE unread_at <= now() - make_interval(secs => %(idle)s) AND lease_token IS NULL
        AND NOT EXISTS (SELECT FROM threadkeep.jobs WHERE job_id = '{READING}:' || t.thread_key)
    ORDER BY unread_at LIMIT {MOST_STAGED} FOR KEY SHARE SKIP LOCKED
) AS idle ORDER BY least(unread_at, (
    SELECT min(created_at) FROM threadkeep.runs
    WHERE thread_key = idle.thread_key AND updated_at > coalesce(read_until, '-infinity')
))
"""
_IF_UNEMBEDDED = f"""
SELECT '{EMBEDDING}', '', NULL, '{{}}'::jsonb WHERE EXISTS (TABLE threadkeep.embedding_model)
    AND (EXISTS (SELECT FROM threadkeep.store_index WHERE unembedded_since IS NOT NULL) OR {WAITING})
"""
_IF_UNINDEXED = f"""
SELECT '{INDEXING}', '', NULL, '{{}}'::jsonb WHERE CASE WHEN %(on)s
    THEN (SELECT min(index_due_at) FROM threadkeep.threads) <= now()
    ELSE (SELECT min(id) FROM threadkeep.messages) IS NOT NULL END
"""
# Not correlated with the outer job, or a user's backlog would be searched once for each job in it.
_BUSY_OWNERS = f"""
SELECT owner FROM threadkeep.jobs
WHERE kind = '{READING}' AND payload ? 'reading' AND claim_token IS NOT NULL AND not_before > clock_timestamp()
    AND (%(owner)s::text IS NULL OR owner = %(owner)s)"""
_FIRST_IN_LINE = f"""
SELECT DISTINCT ON (owner) job_id, owner FROM threadkeep.jobs
WHERE kind = '{READING}' AND not_before <= clock_timestamp() AND owner NOT IN ({_BUSY_OWNERS})
    AND (%(owner)s::text IS NULL OR owner = %(owner)s) AND owner > %(after)s
ORDER BY owner, created_at LIMIT {MOST_WOKEN}
"""
_BEGIN = f"""
UPDATE threadkeep.jobs
SET payload = '{{"reading": true}}', not_before = greatest(not_before, now() + make_interval(secs => %(seconds)s))
WHERE {queue.MINE} AND NOT EXISTS ({_BUSY_OWNERS} AND job_id <> %(job_id)s) RETURNING 1
"""
_END = f"UPDATE threadkeep.jobs SET payload = '{{}}' WHERE {queue.MINE}"


def stage_readings(backend: Backend, after: str) -> Batch:
    """A chore: stages every reading, and then wakes each user's first. An index holds only the changed threads."""
    staged: list[Row] = []
    if not after:
        staged, embedding, indexing = backend.db.batch(
            queue.enqueue(READING, Statement(_IDLE_THREADS, {"idle": backend.settings.memory_idle_seconds})),
            queue.enqueue(EMBEDDING, Statement(_IF_UNEMBEDDED)),
            queue.enqueue(INDEXING, Statement(_IF_UNINDEXED, {"on": backend.settings.index_messages})),
        )
        # Each of these jobs has its kind for its id.
        for row in indexing + embedding:
            backend.waker.wake(wake_up(row["job_id"], row["job_id"], ""))
        if len(staged) == MOST_STAGED:
            return Batch(len(staged), "")
    woken = _wake_next(backend, after=after)
    return Batch(len(staged), woken[-1]["owner"] if len(woken) == MOST_WOKEN else None)


def _wake_next(backend: Backend, *, owner: str | None = None, after: str = "") -> list[Row]:
    """Wakes the first waiting job of this user, or of each of a batch of users."""
    rows = backend.db.rows(_FIRST_IN_LINE, owner=owner, after=after)
    for row in rows:
        backend.waker.wake(wake_up(READING, **row))
    return rows


def stage_embedding(backend: Backend) -> None:
    for row in backend.db.batch(queue.enqueue(EMBEDDING, Statement(_IF_UNEMBEDDED)))[0]:
        backend.waker.wake(wake_up(EMBEDDING, row["job_id"], ""))


def begin_reading(db: Database, job: Job, seconds: float = 0) -> bool:
    """False if another of the user's threads is being read. Otherwise the claim holds for at least `seconds`."""
    turn = Statement("SELECT pg_advisory_xact_lock(hashtextextended(%(owner)s, 0))", vars(job))
    return bool(db.batch(turn, Statement(_BEGIN, {**vars(job), "seconds": seconds}))[-1])


def end_reading(backend: Backend, job: Job) -> None:
    backend.db.batch(Statement(_END, vars(job)))
    _wake_next(backend, owner=job.owner)


def step_aside(db: Database, job: Job) -> None:
    db.batch(Statement(_END, vars(job)), job.release())

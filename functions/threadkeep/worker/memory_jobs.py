"""The worker's side of the `memories` task: reading a thread, indexing messages, and filling in missing vectors."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from langchain_core.language_models import BaseChatModel

from threadkeep.engine.engine import Engine
from threadkeep.jobs import queue
from threadkeep.jobs.queue import CLAIM_SECONDS, Job
from threadkeep.memory import job_failures, schedule
from threadkeep.memory.editing import Memories
from threadkeep.memory.messages import backfill
from threadkeep.memory.messages.lines import lines_after
from threadkeep.memory.messages.vectors import fill_message_vectors
from threadkeep.memory.thread_reader import Reader
from threadkeep.settings import Settings
from threadkeep.storage.database import Refused, Statement
from threadkeep.storage.store_items import fill_project_vectors, fill_vectors

# The reader that a job waits for wakes it. This wake-up is for when that reader dies.
WAIT_SECONDS = 60
DAY = 86400
LAST_ATTEMPT = 15

# After a fork, a copy or a rollback, an unread message may be of any age. A run that has begun may be rolled back.
_THREAD = """
SELECT thread_id, graph_id, unread_at, read_checkpoint_id,
CASE WHEN rewound_at IS NULL OR rewound_at < read_until THEN (
    SELECT min(created_at) FROM threadkeep.runs
    WHERE thread_key = t.thread_key AND updated_at > coalesce(read_until, '-infinity')
) END AS since
FROM threadkeep.threads t WHERE thread_key = %(key)s AND unread_at IS NOT NULL AND lease_token IS NULL
    AND NOT EXISTS (SELECT FROM threadkeep.runs WHERE thread_key = t.thread_key AND status = 'running')
"""
# Deleting a thread locks it before its jobs, so we do too.
_HOLD = "SELECT FROM threadkeep.threads WHERE thread_key = %(key)s FOR KEY SHARE"
# A run that settled meanwhile has moved `unread_at`, and the thread stays unread.
_READ = """
UPDATE threadkeep.threads SET read_until = %(seen)s, unread_at = nullif(unread_at, %(seen)s),
    read_checkpoint_id = %(newest)s
WHERE thread_key = %(key)s
"""


def read_thread(engine: Engine, job: Job) -> None:
    """Takes no lease and writes no checkpoint, so the thread can go on meanwhile."""
    # If the claim ran out during a slow call, another worker would repeat the call and this one's would be wasted.
    longest = CLAIM_SECONDS / 2 + engine.settings.model_timeout_seconds
    if not schedule.begin_reading(engine.db, job, longest):
        schedule.step_aside(engine.db, job)
        engine.waker.wake(job.wake_up, WAIT_SECONDS)
        return
    try:
        # The job is refused if it was deleted with its thread, or if another worker has it now.
        with suppress(Refused), job_failures.recording(engine.db, job):
            _read(engine, job, str(job.thread_key))
    finally:
        schedule.end_reading(engine.backend, job)


def _read(engine: Engine, job: Job, key: str) -> None:
    row = engine.db.row(_THREAD, key=key)
    if row is None:
        return
    in_time = _time_limit(engine)
    memories = Memories(engine.db, engine.settings, job.owner, [Statement(_HOLD, {"key": key}), job.check()])
    reader = Reader(memories, _model(engine.settings), key, row["thread_id"], row["since"], row["unread_at"])
    after, is_served = row["read_checkpoint_id"], row["graph_id"] in engine.graphs.ids
    lines, newest = lines_after(engine.db, key, after) if is_served else ([], after)
    for done, passage in enumerate(reader.unread(lines)):
        if done and not in_time():
            schedule.step_aside(engine.db, job)
            return
        reader.read(passage)
    engine.db.rows(_READ, key=key, seen=row["unread_at"], newest=newest)


@cache
def _model(settings: Settings) -> BaseChatModel:
    # A deployment that serves only its own graphs need not load this client at every cold start.
    from threadkeep.models.chat import memory_model

    return memory_model(settings)


def rest_thread(engine: Engine, job: Job) -> None:
    """Once the usual retries are spent: daily for a week, to outlast an outage, and then when the thread changes."""
    if job.keeps_dying:
        job_failures.record(engine.db, job, job_failures.KEEPS_DYING)
    if job.attempt < LAST_ATTEMPT and not job.keeps_dying:
        queue.postpone(engine.backend, job, DAY)
    else:
        engine.db.rows(
            "UPDATE threadkeep.threads SET unread_at = NULL WHERE thread_key = %(key)s", key=job.thread_key
        )


def index_threads(engine: Engine, job: Job) -> None:
    """Brings the index of messages up to date or, if it is turned off, deletes it."""
    work = backfill.index_due_threads if engine.settings.index_messages else backfill.empty_index
    if not work(engine.db, _time_limit(engine)):
        schedule.step_aside(engine.db, job)
        engine.waker.wake(job.wake_up)
    schedule.stage_embedding(engine.backend)


def embed_missing(engine: Engine, job: Job) -> None:
    """Ends when there is nothing left that the service will embed. The next `memories` task tries the rest."""
    in_time = _time_limit(engine)
    while _embed_some(engine):
        if not in_time():
            schedule.step_aside(engine.db, job)
            engine.waker.wake(job.wake_up)
            return


def _embed_some(engine: Engine) -> int:
    index, embedder = engine.keys.index, engine.embedder
    done = fill_vectors(engine.db, embedder, only_memories=index is not None) if embedder else 0
    done = done or (fill_project_vectors(engine.db, index) if index else 0)
    return done or (fill_message_vectors(engine.db, embedder) if embedder else 0)


def _time_limit(engine: Engine) -> Callable[[], bool]:
    """Whether one more call to a model is likely to end within the job's claim and the invocation."""
    last_start = time.monotonic() + CLAIM_SECONDS / 2
    return lambda: engine.may_start_steps and time.monotonic() < last_start

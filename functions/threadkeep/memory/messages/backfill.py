"""Indexes the threads whose turns did not: older and imported ones, and those that met a fault. It calls no model."""

from collections.abc import Callable

from threadkeep.aws.telemetry import log_failure
from threadkeep.errors import Unavailable
from threadkeep.memory.messages import index
from threadkeep.memory.messages.changes import Conversation
from threadkeep.memory.messages.stored import Walk
from threadkeep.storage.database import Database, Refused, Statement

# A thread is put off before the work begins, so one that fails, or kills its worker, holds up no other.
_NEXT = """
UPDATE threadkeep.threads SET index_due_at = now() + interval '1 day' WHERE thread_key = (
    SELECT thread_key FROM threadkeep.threads WHERE index_due_at <= now()
    ORDER BY index_due_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
) RETURNING thread_key, owner, indexed_checkpoint_id
"""
_MINE = "thread_key = %(thread_key)s"
# Takes the thread's lock. An import may have replaced the thread, or a deletion and a new ask.
_ADVANCE = f"""
WITH advanced AS (
    UPDATE threadkeep.threads SET indexed_checkpoint_id = nullif(%(place)s, '')
    WHERE {_MINE} AND index_due_at > now() AND coalesce(indexed_checkpoint_id, '') IN (%(start)s, %(place)s) RETURNING 1
)
SELECT threadkeep.require(EXISTS (TABLE advanced), 'replaced')
"""
_ADDED = "SELECT threadkeep.require(current_setting('threadkeep.indexed', true) = %(thread_key)s, 'fault')"
_RENUMBER = "SELECT threadkeep.renumber_messages(%(thread_key)s)"
# A turn that has settled meanwhile may not have indexed its own messages.
_DONE = f"""
UPDATE threadkeep.threads SET index_due_at = CASE WHEN EXISTS (
    SELECT FROM checkpoints WHERE thread_id = %(thread_key)s AND checkpoint_ns = '' AND checkpoint_id > %(place)s
) THEN now() END WHERE {_MINE}
"""
_GO_ON_LATER = f"UPDATE threadkeep.threads SET index_due_at = now() WHERE {_MINE}"

_SOME_ROWS = "SELECT id, thread_key FROM threadkeep.messages ORDER BY id LIMIT 2000"
_FORGET = (
    "SELECT FROM threadkeep.threads WHERE thread_key = ANY(%(keys)s) ORDER BY thread_key FOR NO KEY UPDATE",
    "UPDATE threadkeep.threads SET index_due_at = now(), indexed_checkpoint_id = NULL WHERE thread_key = ANY(%(keys)s)",
    "DELETE FROM threadkeep.messages WHERE id = ANY(%(ids)s)",
)


def index_due_threads(db: Database, in_time: Callable[[], bool]) -> bool:
    """Whether it got to the end. Each page of checkpoints is stored with how far it went."""
    while row := db.row(_NEXT):
        key = row["thread_key"]
        try:
            _index_thread(db, key, row["owner"], row["indexed_checkpoint_id"], in_time)
        except Unavailable:
            raise
        except Exception as error:
            if not (isinstance(error, Refused) and error.reason == "replaced"):
                log_failure(
                    "Could not index a thread; it will be tried again in a day", error, thread_key=key
                )
        if not in_time():
            return False
    return True


def _index_thread(db: Database, key: str, owner: str, after: str | None, in_time: Callable[[], bool]) -> None:
    walk, more = Walk(db, key, after), True
    while more:
        start, conversation = walk.place, Conversation()
        more = walk.add_page(conversation)
        params = {"thread_key": key, "start": start, "place": walk.place}
        db.batch(
            Statement(_ADVANCE, params),
            index.adding(key, owner, conversation.said),
            Statement(_ADDED, params),
            *([Statement(_RENUMBER, params)] if conversation.said else []),
            *([] if more else [Statement(_DONE, params)]),
        )
        if more and not in_time():
            db.batch(Statement(_GO_ON_LATER, params))
            return


def empty_index(db: Database, in_time: Callable[[], bool]) -> bool:
    """For when the index is turned off. Each thread is left due, in case it is turned on again."""
    while rows := db.rows(_SOME_ROWS):
        params = {"ids": [row["id"] for row in rows], "keys": sorted({row["thread_key"] for row in rows})}
        db.batch(*(Statement(sql, params) for sql in _FORGET))
        if not in_time():
            return False
    return True

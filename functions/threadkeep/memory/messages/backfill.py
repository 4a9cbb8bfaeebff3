"""Indexes the threads whose turns did not: older and imported ones, and those that met a fault. It calls no model."""

from collections.abc import Callable

from threadkeep.aws.telemetry import log_failure
from threadkeep.errors import Unavailable
from threadkeep.memory.messages import index
from threadkeep.memory.messages.changes import Conversation
from threadkeep.memory.messages.stored import Walk
from threadkeep.storage.database import Database, Refused, Row, Statement

# Taking a thread sends it to the back of the line, so one that kills its worker holds up no other.
_NEXT = """
UPDATE threadkeep.threads SET index_due_at = now() WHERE thread_key = (
    SELECT thread_key FROM threadkeep.threads WHERE index_due_at <= now()
    ORDER BY index_due_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
) RETURNING thread_key, owner, index_due_at AS taken, indexed_checkpoint_id AS place
"""
# An import may have replaced the thread meanwhile, or another worker have taken it.
_STILL_TAKEN = "thread_key = %(thread_key)s AND index_due_at = %(taken)s"
# Also takes the thread's lock.
_ADVANCE = f"""
WITH advanced AS (UPDATE threadkeep.threads SET indexed_checkpoint_id = %(place)s WHERE {_STILL_TAKEN} RETURNING 1)
SELECT threadkeep.require(EXISTS (TABLE advanced), 'taken')
"""
_RENUMBER = "SELECT threadkeep.renumber_messages(%(thread_key)s)"
# A turn that has settled meanwhile may not have indexed its own messages.
_DONE = f"""
UPDATE threadkeep.threads SET index_due_at = NULL WHERE {_STILL_TAKEN} AND NOT EXISTS (
    SELECT FROM checkpoints WHERE thread_id = %(thread_key)s AND checkpoint_ns = '' AND checkpoint_id > %(place)s
)
"""
_PUT_OFF = f"UPDATE threadkeep.threads SET index_due_at = now() + interval '30 minutes' WHERE {_STILL_TAKEN}"

_SOME_ROWS = "SELECT id, thread_key FROM threadkeep.messages ORDER BY id LIMIT 2000"
_FORGET = (
    "SELECT FROM threadkeep.threads WHERE thread_key = ANY(%(keys)s) ORDER BY thread_key FOR NO KEY UPDATE",
    "UPDATE threadkeep.threads SET index_due_at = now(), indexed_checkpoint_id = NULL WHERE thread_key = ANY(%(keys)s)",
    "DELETE FROM threadkeep.messages WHERE id = ANY(%(ids)s)",
)


def index_due_threads(db: Database, in_time: Callable[[], bool]) -> bool:
    """Whether it got to the end. Each page of checkpoints is stored with how far it went."""
    while thread := db.row(_NEXT):
        try:
            _index_thread(db, thread, in_time)
        except Unavailable:
            raise
        except Exception as error:
            log_failure("Could not index a thread", error, thread_key=thread["thread_key"])
            db.rows(_PUT_OFF, **thread)
        if not in_time():
            return False
    return True


def _index_thread(db: Database, thread: Row, in_time: Callable[[], bool]) -> None:
    key = thread["thread_key"]
    walk = Walk(db, key, thread["place"])
    while True:
        more = walk.add_page(conversation := Conversation())
        params = {**thread, "place": walk.place}
        try:
            db.batch(
                Statement(_ADVANCE, params),
                index.or_refusing(index.adding(key, thread["owner"], conversation.said)),
                *([Statement(_RENUMBER, params)] if conversation.said else []),
                *([] if more else [Statement(_DONE, params)]),
            )
        except Refused as refusal:
            if refusal.reason == "taken":
                return
            raise
        if not (more and in_time()):
            return


def empty_index(db: Database, in_time: Callable[[], bool]) -> bool:
    """For when the index is turned off. Each thread is left due, in case it is turned on again."""
    while rows := db.rows(_SOME_ROWS):
        params = {"ids": [row["id"] for row in rows], "keys": sorted({row["thread_key"] for row in rows})}
        db.batch(*(Statement(sql, params) for sql in _FORGET))
        if not in_time():
            return False
    return True

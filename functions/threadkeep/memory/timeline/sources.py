"""Where and when each fact was said, and in which words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from threadkeep.memory.dialogue import Line
from threadkeep.memory.facts import Memory, Origin
from threadkeep.memory.redaction import redact
from threadkeep.storage.database import Database, Statement, to_json
from threadkeep.storage.scoping import memory_prefix
from threadkeep.text import digest

_ADD_PLACE = """
INSERT INTO threadkeep.memory_sources AS s
VALUES (%(prefix)s, %(key)s, %(thread_key)s, %(message)s, coalesce(%(said_at)s::timestamptz, now()))
ON CONFLICT (prefix, key, thread_key, message) DO UPDATE SET said_at = greatest(s.said_at, excluded.said_at)
"""
_ADD_QUOTE = """
INSERT INTO threadkeep.memory_quotes
SELECT %(owner)s, %(key)s, %(said_at)s, md5(%(content)s), thread_key, %(message)s, %(quote)s
FROM threadkeep.threads WHERE thread_key = %(thread_key)s ON CONFLICT DO NOTHING
"""
_PLACES = """
SELECT thread_key, message, said_at, EXISTS (
    SELECT FROM threadkeep.memory_tombstones
    WHERE owner = %(owner)s AND replaced_in = key AND message = ANY(messages) AND deleted_at > said_at
) AS outdated
FROM threadkeep.memory_sources WHERE prefix = %(prefix)s AND key = %(key)s
"""
_LAST_SAID = """
SELECT key, (SELECT max(said_at) FROM threadkeep.memory_sources WHERE prefix = %(prefix)s AND key = wanted.key)
FROM unnest(%(keys)s::text[]) AS wanted (key)
"""
_CITED = """
SELECT threadkeep.cited(%(owner)s, value) AS value
FROM jsonb_array_elements(%(memories)s::jsonb) WITH ORDINALITY AS given (value, place) ORDER BY place
"""
# A turn's own messages are indexed only when it ends. An edited message may have the id of the one before it.
_SAID_AT = """
SELECT coalesce(
    (SELECT max(said_at) FROM threadkeep.messages
        WHERE thread_key = %(thread_key)s AND role = 'user' AND starts_with(%(text)s, content)
            AND (message_id = %(message_id)s OR %(message_id)s::text IS NULL AND NOT %(latest)s)),
    (SELECT created_at FROM threadkeep.runs WHERE run_id = %(turn_id)s AND %(latest)s),
    (SELECT created_at FROM threadkeep.threads WHERE thread_key = %(thread_key)s),
    now()
) AS said_at
"""


@dataclass(frozen=True)
class Place:
    """One message that stated a fact, by the digest of its id. `outdated`: it stated a version since replaced."""

    thread_key: str
    message: str
    said_at: datetime
    outdated: bool = False

    @classmethod
    def of(cls, origin: Origin) -> "Place":
        return cls(origin.thread_key, digest(origin.message_id), origin.time)

    def is_message_of(self, origin: Origin) -> bool:
        return origin.message_id is not None and self.message == digest(origin.message_id)


def places(db: Database, owner: str, memory_id: str) -> list[Place]:
    return [Place(**row) for row in db.rows(_PLACES, owner=owner, prefix=memory_prefix(owner), key=memory_id)]


def last_said(db: Database, owner: str, memory_ids: Iterable[str]) -> dict[str, datetime]:
    rows = db.rows(_LAST_SAID, prefix=memory_prefix(owner), keys=list(memory_ids))
    return {row["key"]: row["max"] for row in rows if row["max"]}


def recording(owner: str, memory: Memory, origin: Origin) -> list[Statement]:
    """Records one more place where the memory was said."""
    params = {
        **vars(origin),
        "owner": owner,
        "prefix": memory_prefix(owner),
        "key": memory.id,
        "content": memory.content,
        "message": digest(origin.message_id),
    }
    return [Statement(sql, params) for sql in ([_ADD_PLACE, _ADD_QUOTE] if origin.said_at else [_ADD_PLACE])]


def cited(db: Database, owner: str, memories: Sequence[Memory]) -> list[Memory]:
    """The memories as their owner is shown them. Never store these: their quotes must go with their threads."""
    stored = to_json([each.model_dump(mode="json") for each in memories])
    return [Memory.model_validate(row["value"]) for row in db.rows(_CITED, owner=owner, memories=stored)]


def said_at(db: Database, thread_key: str, turn_id: str, line: Line, *, latest: bool) -> datetime:
    """When a user's message that this turn can see was said. An older one that is not indexed dates from its thread."""
    params = {"message_id": line.message_id, "text": redact(line.text, *line.earlier), "latest": latest}
    said: datetime = db.rows(_SAID_AT, thread_key=thread_key, turn_id=turn_id, **params)[0]["said_at"]
    return said

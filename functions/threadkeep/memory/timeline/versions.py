"""A memory's past. Triggers keep each state that it has had, and `history` reads those as versions."""

from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import AwareDatetime, BaseModel, Field

from threadkeep.memory.facts import Kind, Memory, Source, delete_statement, now
from threadkeep.storage.database import Database, Statement, to_json
from threadkeep.storage.scoping import memory_prefix

_STORED = "FROM store WHERE prefix = %(prefix)s AND key = %(key)s"
_PAST = "FROM threadkeep.memory_versions WHERE owner = %(owner)s AND key = %(key)s"

# States in a row that say the same are one version, with the source of the first. The stored one counts twice:
# where it was first said, and last of all.
_HISTORY = f"""
WITH states AS (
    SELECT said_at, updated_at, value {_PAST}
    UNION ALL SELECT threadkeep.said_at(value), (value ->> 'updated_at')::timestamptz, value {_STORED}
    UNION ALL SELECT greatest(threadkeep.said_at(value), (
        SELECT max(said_at) FROM threadkeep.memory_sources WHERE prefix = %(prefix)s AND key = %(key)s
    )), 'infinity', value {_STORED} AND (expires_at IS NULL OR expires_at > now())
    UNION ALL SELECT expires_at, 'infinity', NULL {_STORED} AND expires_at <= now()
), compared AS (
    SELECT *, says IS DISTINCT FROM lag(says) OVER (ORDER BY said_at, updated_at) AS begins
    FROM states, LATERAL (SELECT threadkeep.wording(value ->> 'content') || coalesce(value ->> 'scope', '')) AS s (says)
), versions AS (
    SELECT value, said_at AS valid_from, lead(said_at) OVER in_order AS valid_until,
        row_number() OVER in_order AS number
    FROM compared WHERE begins WINDOW in_order AS (ORDER BY said_at, updated_at)
)
SELECT threadkeep.cited(%(owner)s, value) AS value, valid_from, valid_until, number FROM (
    SELECT * FROM versions WHERE value IS NOT NULL AND (%(before)s::bigint IS NULL OR number < %(before)s)
    ORDER BY number DESC LIMIT %(limit)s
) AS page ORDER BY number DESC
"""
_STATES = (
    f"SELECT value {_STORED} UNION ALL (SELECT value {_PAST} AND value IS NOT NULL ORDER BY said_at DESC)"
)
_NOTE = """
INSERT INTO threadkeep.memory_versions VALUES (%(owner)s, %(key)s, %(updated_at)s, %(said_at)s, false, %(value)s)
ON CONFLICT DO NOTHING
"""
_EXPIRE = "UPDATE store SET expires_at = least(%(at)s, now()) WHERE prefix = %(prefix)s AND key = %(key)s"
_DROP_QUOTES = "DELETE FROM threadkeep.memory_quotes WHERE owner = %(owner)s AND key = %(key)s"


class Version(BaseModel):
    content: str
    kind: Kind
    scope: str | None
    source: Source
    valid_from: AwareDatetime = Field(description="When it was said.")
    valid_until: AwareDatetime | None = Field(
        description="When it was replaced, was retired or expired. Null while it holds."
    )


@dataclass(frozen=True)
class History:
    """`next` is the `before` of the following page."""

    versions: list[Version]
    next: int | None


def history(db: Database, owner: str, memory_id: str, *, limit: int, before: int | None = None) -> History:
    """Newest first."""
    rows = db.rows(_HISTORY, **_names(owner, memory_id), limit=limit + 1, before=before)
    versions = [
        Version(
            **{name: row["value"][name] for name in ("content", "kind", "scope", "source")},
            **{name: row[name] and row[name].astimezone(UTC) for name in ("valid_from", "valid_until")},
        )
        for row in rows[:limit]
    ]
    return History(versions, rows[limit - 1]["number"] if len(rows) > limit else None)


def states(db: Database, owner: str, memory_id: str) -> list[Memory]:
    """All that is stored under this id, the latest first, even if the memory no longer holds."""
    return [Memory.model_validate(row["value"]) for row in db.rows(_STATES, **_names(owner, memory_id))]


def note(owner: str, memory_id: str, said_at: datetime, said: Memory | None) -> Statement:
    """Adds to the history what leaves the memory as it is. With None, that it did not hold from then."""
    stored_at = now()
    if said is not None:
        said = said.model_copy(update={"id": memory_id, "updated_at": stored_at})
    value = said and to_json(said.model_dump(mode="json"))
    params = {"updated_at": stored_at, "said_at": said_at, "value": value}
    return Statement(_NOTE, {**_names(owner, memory_id), **params})


def ending(owner: str, memory_id: str, at: datetime) -> list[Statement]:
    """The memory goes, and its past stays."""
    return [Statement(_EXPIRE, {**_names(owner, memory_id), "at": at}), delete_statement(owner, memory_id)]


def resuming(owner: str, memory_id: str) -> Statement:
    """For a summary that is written anew, and may be dated before the last one ended."""
    return Statement(f"DELETE {_PAST} AND value IS NULL", _names(owner, memory_id))


def erasing(owner: str, memory_id: str) -> list[Statement]:
    """The memory goes with all of its past."""
    past = (Statement(sql, _names(owner, memory_id)) for sql in (f"DELETE {_PAST}", _DROP_QUOTES))
    return [delete_statement(owner, memory_id), *past]


def _names(owner: str, memory_id: str) -> dict[str, str]:
    return {"owner": owner, "prefix": memory_prefix(owner), "key": memory_id}

"""Writes Store items together with their search terms and vectors, and keeps those up to date."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.store.base import get_text_at_path
from pydantic_core import to_jsonable_python

from threadkeep.aws.telemetry import logger
from threadkeep.errors import Invalid, Misconfigured
from threadkeep.storage.database import Database, Statement, to_json
from threadkeep.storage.store_words import words
from threadkeep.text import scrub

WHOLE_VALUE = ("$",)
LIVE = "(s.expires_at IS NULL OR s.expires_at > now())"
# A row of `store_index` that is not one of our memories. Migration 0007 has indexes with this condition.
PROJECT_ITEM = "NOT starts_with(prefix, 'memories.')"
_INDEXED_CHARACTERS = 50_000

_PUT = f"""
INSERT INTO store AS s (prefix, key, value, expires_at, ttl_minutes)
VALUES (%(prefix)s, %(key)s, %(value)s,
    coalesce(%(expires_at)s::timestamptz, now() + %(ttl)s::float8 * interval '1 minute'), %(whole_minutes)s)
ON CONFLICT (prefix, key) DO UPDATE SET value = excluded.value, updated_at = now(),
    created_at = CASE WHEN {LIVE} THEN s.created_at ELSE now() END,
    expires_at = excluded.expires_at, ttl_minutes = excluded.ttl_minutes
"""
_INDEX = """
INSERT INTO threadkeep.store_index (prefix, key, fields, terms, length, ttl, unembedded_since, embedded_by)
SELECT %(prefix)s, %(key)s, %(fields)s::text[], coalesce(jsonb_object_agg(term, times), '{}'),
    coalesce(sum(times), 0), %(ttl)s::float8 * interval '1 minute', CASE WHEN %(unembedded)s THEN now() END,
    %(index)s
FROM (SELECT term, count(*) AS times FROM threadkeep.terms(%(words)s::text[]) AS term GROUP BY term) AS t
ON CONFLICT (prefix, key) DO UPDATE SET fields = excluded.fields, terms = excluded.terms,
    length = excluded.length, ttl = excluded.ttl, unembedded_since = excluded.unembedded_since,
    embedded_by = excluded.embedded_by
"""
# `seen` is the digest of the value that was embedded. NULL: the same batch has just written the item.
_UNCHANGED = """EXISTS (
    SELECT FROM store WHERE prefix = %(prefix)s AND key = %(key)s
        AND (%(seen)s::text IS NULL OR md5(value::text) = %(seen)s) FOR NO KEY UPDATE
)"""
_DROP_VECTORS = f"DELETE FROM {{table}} WHERE prefix = %(prefix)s AND key = %(key)s AND {_UNCHANGED}"
_ADD_VECTOR = f"""
INSERT INTO {{table}} (prefix, key, field_name, embedding)
SELECT %(prefix)s, %(key)s, %(field)s, %(vector)s WHERE {_UNCHANGED}
"""
_EMBEDDED = f"""
UPDATE threadkeep.store_index SET unembedded_since = NULL, embedded_by = %(index)s
WHERE prefix = %(prefix)s AND key = %(key)s AND {_UNCHANGED}
"""
# Taking an item sends it to the back of the line, so one that always fails cannot hold up the rest.
# The time is a little ahead, so that `dev` does not ask a failing service again every few seconds.
# An item that was stored whole before the project had an index takes that index's fields.
_TAKE_UNEMBEDDED = """
UPDATE threadkeep.store_index i SET unembedded_since = now() + interval '1 minute', embedded_by = %(index)s,
    fields = CASE WHEN embedded_by = '' AND fields = '{{$}}' THEN %(fields)s::text[] ELSE fields END
FROM store s, (
    SELECT prefix, key FROM threadkeep.store_index WHERE unembedded_since IS NOT NULL AND {among}
    ORDER BY unembedded_since LIMIT %(limit)s FOR NO KEY UPDATE SKIP LOCKED
) AS due
WHERE (i.prefix, i.key) = (due.prefix, due.key) AND (s.prefix, s.key) = (due.prefix, due.key)
RETURNING i.prefix, i.key, i.fields, i.embedded_by AS index, s.value, md5(s.value::text) AS seen
"""


class BadEmbedder(Misconfigured):
    """Trying again would not help, so it is not treated as an outage."""


@dataclass(frozen=True)
class StoreIndex:
    """How items get their vectors: by a project's `store.index`, which has a `name`, or else by EMBEDDING_MODEL."""

    embedder: Embeddings | None
    name: str = ""
    fields: Sequence[str] = WHOLE_VALUE


def vector_table(index_name: str) -> str:
    """The stock table has the dimensions of EMBEDDING_MODEL, which a project's index need not share."""
    return "threadkeep.project_vectors" if index_name else "store_vectors"


def vector_text(vector: list[float], index_name: str) -> str:
    """As that table's column reads it."""
    text = json.dumps(vector)
    return f"{{{text[1:-1]}}}" if index_name else text


@dataclass
class Entry:
    """An item on its way in. `fields` are the paths to search by, `ttl` is in minutes, and `index` is a name."""

    prefix: str
    key: str
    # Any JSON. LangGraph's types ask for an object, but its server takes text too, and its own courses store that.
    value: Any
    fields: Sequence[str] = WHOLE_VALUE
    ttl: float | None = None
    expires_at: datetime | None = None
    vectors: dict[str, str] | None = None
    index: str = ""

    def __post_init__(self) -> None:
        value = dict(self.value) if isinstance(self.value, Mapping) else self.value
        try:
            self.value = json.loads(to_json(to_jsonable_python(scrub(value))))
        except (TypeError, ValueError) as error:
            raise Invalid(f"A Store value must be JSON: {error}.", code="invalid_value") from error
        self.fields = scrub(list(self.fields))

    def texts(self) -> dict[str, str]:
        """What to embed, under the stock names for fields."""
        named: dict[str, str] = {}
        for path in self.fields:
            found = get_text_at_path(self.value, path)
            named |= {f"{path}.{n}" if len(found) > 1 else path: text for n, text in enumerate(found)}
        return {name: text for name, text in named.items() if self.index or text.strip()}

    def words(self) -> list[str]:
        # The JSON text of a whole value would glue the n of an escaped line break to the next word.
        texts = _leaves(self.value) if "$" in self.fields else self.texts().values()
        return words(" ".join(texts)[:_INDEXED_CHARACTERS])


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


def embed(embedder: Embeddings | None, entries: Sequence[Entry]) -> bool:
    """Gives the entries their vectors. If the service fails they go without, until `fill_vectors` runs."""
    if embedder is None:
        return False
    texts = [entry.texts() for entry in entries]
    wanted = [text for named in texts for text in named.values()]
    try:
        vectors = iter(embedder.embed_documents(wanted) if wanted else [])
    except BadEmbedder:
        raise
    except Exception as error:
        logger.warning("Could not embed; the vectors will be filled in later", cause=type(error).__name__)
        return False
    for entry, named in zip(entries, texts, strict=True):
        entry.vectors = {name: vector_text(next(vectors), entry.index) for name in named}
    return True


def embed_what_can_be(embedder: Embeddings | None, entries: Sequence[Entry]) -> None:
    if not embed(embedder, entries):
        # One text may be at fault. A few failures more, and it is the service.
        failures = 0
        for entry in entries:
            failures += not embed(embedder, [entry])
            if failures == 3:
                break


def writing(entry: Entry) -> list[Statement]:
    params = {
        "prefix": entry.prefix,
        "key": entry.key,
        "value": to_json(entry.value),
        "ttl": entry.ttl,
        "expires_at": entry.expires_at,
        "whole_minutes": None if entry.ttl is None else math.ceil(entry.ttl),
        "fields": entry.fields,
        "index": entry.index,
        "words": entry.words(),
        "unembedded": entry.vectors is None and bool(entry.fields),
    }
    return [Statement(_PUT, params), Statement(_INDEX, params), *_replacing_vectors(entry, seen=None)]


def _replacing_vectors(entry: Entry, seen: str | None) -> list[Statement]:
    if entry.vectors is None:
        return []
    item = {"prefix": entry.prefix, "key": entry.key, "seen": seen}
    added = [{**item, "field": name, "vector": vector} for name, vector in entry.vectors.items()]
    drop, add = (sql.format(table=vector_table(entry.index)) for sql in (_DROP_VECTORS, _ADD_VECTOR))
    return [Statement(drop, item), *(Statement(add, each) for each in added)]


def fill_vectors(db: Database, embedder: Embeddings, limit: int = 32, *, only_memories: bool = False) -> int:
    """Embeds some of the items that lack vectors for EMBEDDING_MODEL, and returns how many."""
    return _fill(db, StoreIndex(embedder), f"NOT {PROJECT_ITEM}" if only_memories else "true", limit)


def fill_project_vectors(db: Database, index: StoreIndex, limit: int = 32) -> int:
    return _fill(db, index, PROJECT_ITEM, limit) if index.embedder else 0


def _fill(db: Database, index: StoreIndex, among: str, limit: int) -> int:
    embedder, take = index.embedder, _TAKE_UNEMBEDDED.format(among=among)
    rows = db.rows(take, limit=limit, index=index.name, fields=scrub(list(index.fields)))
    entries = [
        Entry(row["prefix"], row["key"], row["value"], row["fields"], index=index.name) for row in rows
    ]
    embed_what_can_be(embedder, entries)
    statements = []
    for entry, row in zip(entries, rows, strict=True):
        if entry.vectors is not None:
            statements += [*_replacing_vectors(entry, row["seen"]), Statement(_EMBEDDED, row)]
    if statements:
        db.batch(*statements)
    return sum(entry.vectors is not None for entry in entries)

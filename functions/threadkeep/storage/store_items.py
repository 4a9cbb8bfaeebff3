"""Writes Store items together with their search terms and vectors, and keeps those up to date."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from langchain_core.embeddings import Embeddings
from langgraph.store.base import get_text_at_path

from threadkeep.aws.telemetry import logger
from threadkeep.errors import Invalid
from threadkeep.storage.database import Database, Statement, to_json
from threadkeep.storage.store_words import words
from threadkeep.text import scrub

WHOLE_VALUE = ("$",)
LIVE = "(s.expires_at IS NULL OR s.expires_at > now())"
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
INSERT INTO threadkeep.store_index (prefix, key, fields, terms, length, ttl, unembedded_since)
SELECT %(prefix)s, %(key)s, %(fields)s::text[], coalesce(jsonb_object_agg(term, times), '{}'),
    coalesce(sum(times), 0), %(ttl)s::float8 * interval '1 minute', CASE WHEN %(unembedded)s THEN now() END
FROM (SELECT term, count(*) AS times FROM threadkeep.terms(%(words)s::text[]) AS term GROUP BY term) AS t
ON CONFLICT (prefix, key) DO UPDATE SET fields = excluded.fields, terms = excluded.terms,
    length = excluded.length, ttl = excluded.ttl, unembedded_since = excluded.unembedded_since
"""
# `seen` is the digest of the value that was embedded. NULL: the same batch has just written the item.
_UNCHANGED = """EXISTS (
    SELECT FROM store WHERE prefix = %(prefix)s AND key = %(key)s
        AND (%(seen)s::text IS NULL OR md5(value::text) = %(seen)s) FOR NO KEY UPDATE
)"""
_DROP_VECTORS = f"DELETE FROM store_vectors WHERE prefix = %(prefix)s AND key = %(key)s AND {_UNCHANGED}"
_ADD_VECTOR = f"""
INSERT INTO store_vectors (prefix, key, field_name, embedding)
SELECT %(prefix)s, %(key)s, %(field)s, %(vector)s WHERE {_UNCHANGED}
"""
_EMBEDDED = f"""
UPDATE threadkeep.store_index SET unembedded_since = NULL
WHERE prefix = %(prefix)s AND key = %(key)s AND {_UNCHANGED}
"""
# Taking an item sends it to the back of the line, so one that always fails cannot hold up the rest.
_TAKE_UNEMBEDDED = """
UPDATE threadkeep.store_index i SET unembedded_since = now()
FROM store s, (
    SELECT prefix, key FROM threadkeep.store_index WHERE unembedded_since IS NOT NULL
    ORDER BY unembedded_since LIMIT %(limit)s FOR NO KEY UPDATE SKIP LOCKED
) AS due
WHERE (i.prefix, i.key) = (due.prefix, due.key) AND (s.prefix, s.key) = (due.prefix, due.key)
RETURNING i.prefix, i.key, i.fields, s.value, md5(s.value::text) AS seen
"""


@dataclass
class Entry:
    """An item on its way in. `fields` are the paths to search by, and `ttl` is in minutes."""

    prefix: str
    key: str
    value: Mapping[str, Any]
    fields: Sequence[str] = WHOLE_VALUE
    ttl: float | None = None
    expires_at: datetime | None = None
    vectors: dict[str, str] | None = None

    def __post_init__(self) -> None:
        try:
            self.value = json.loads(to_json(dict(self.value)))
        except (TypeError, ValueError) as error:
            raise Invalid(f"A Store value must be a JSON object: {error}.", code="invalid_value") from error
        self.fields = scrub(list(self.fields))

    def texts(self) -> dict[str, str]:
        """What to embed, under the stock names for fields."""
        named: dict[str, str] = {}
        for path in self.fields:
            found = get_text_at_path(self.value, path)
            named |= {f"{path}.{n}" if len(found) > 1 else path: text for n, text in enumerate(found)}
        return {name: text for name, text in named.items() if text.strip()}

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
    except Exception as error:
        logger.warning("Could not embed; the vectors will be filled in later", cause=type(error).__name__)
        return False
    for entry, named in zip(entries, texts, strict=True):
        entry.vectors = {name: json.dumps(next(vectors)) for name in named}
    return True


def writing(entry: Entry) -> list[Statement]:
    params = {
        "prefix": entry.prefix,
        "key": entry.key,
        "value": to_json(entry.value),
        "ttl": entry.ttl,
        "expires_at": entry.expires_at,
        "whole_minutes": None if entry.ttl is None else math.ceil(entry.ttl),
        "fields": entry.fields,
        "words": entry.words(),
        "unembedded": entry.vectors is None and bool(entry.fields),
    }
    return [Statement(_PUT, params), Statement(_INDEX, params), *_replacing_vectors(entry, seen=None)]


def _replacing_vectors(entry: Entry, seen: str | None) -> list[Statement]:
    if entry.vectors is None:
        return []
    item = {"prefix": entry.prefix, "key": entry.key, "seen": seen}
    added = [{**item, "field": name, "vector": vector} for name, vector in entry.vectors.items()]
    return [Statement(_DROP_VECTORS, item), *(Statement(_ADD_VECTOR, each) for each in added)]


def fill_vectors(db: Database, embedder: Embeddings, limit: int = 32) -> int:
    """Embeds some of the items that lack vectors, and returns how many."""
    rows = db.rows(_TAKE_UNEMBEDDED, limit=limit)
    entries = [Entry(row["prefix"], row["key"], row["value"], row["fields"]) for row in rows]
    if not embed(embedder, entries):
        # One text may be at fault. A few failures more, and it is the service.
        failures = 0
        for entry in entries:
            failures += not embed(embedder, [entry])
            if failures == 3:
                break
    statements = []
    for entry, row in zip(entries, rows, strict=True):
        if entry.vectors is not None:
            statements += [*_replacing_vectors(entry, row["seen"]), Statement(_EMBEDDED, row)]
    if statements:
        db.batch(*statements)
    return sum(entry.vectors is not None for entry in entries)

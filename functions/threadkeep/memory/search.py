"""Lists and searches one user's memories."""

from dataclasses import dataclass
from typing import Any

from langchain_core.embeddings import Embeddings

from threadkeep.memory.facts import Kind, Memory
from threadkeep.storage.database import Database, to_json
from threadkeep.storage.scoping import memory_prefix
from threadkeep.storage.store_items import LIVE
from threadkeep.storage.store_ranking import NO_JIT, Query

# Each score is scaled to the range that it has among this user's rows, and the two count equally.
# A memory that awaits its vector is scored by keywords alone, on the same scale as the rest.
FUSED = """
, scaled AS (
    SELECT key, value, created_at, similarity IS NOT NULL OR keywords > 0 AS related,
        coalesce(keywords / nullif(max(keywords) OVER (), 0), 0) AS by_words,
        (similarity - min(similarity) OVER ())
            / nullif(max(similarity) OVER () - min(similarity) OVER (), 0) AS by_meaning
    FROM scored
), fused AS (
    SELECT key, value, created_at, related, (by_words + coalesce(by_meaning, by_words)) / 2 AS score
    FROM scaled
)
"""
BEST_FIRST = "score DESC, created_at DESC, key DESC"
MINE = "s.prefix = %(prefix)s"
PINNED = "value -> 'pinned' = 'true'"

_SEARCH = (
    f"{FUSED} SELECT value FROM fused WHERE related ORDER BY {BEST_FIRST} LIMIT %(limit)s OFFSET %(offset)s"
)
_FILTERED = f"{MINE} AND s.value @> %(wanted)s::jsonb"
_LIST = f"""
SELECT value, (extract(epoch FROM created_at) * 1000000)::bigint AS micros, key FROM store s
WHERE {_FILTERED} AND {LIVE} AND (
    %(micros)s::bigint IS NULL
    OR ((extract(epoch FROM created_at) * 1000000)::bigint, key) < (%(micros)s, %(key)s)
) ORDER BY created_at DESC, key DESC LIMIT %(limit)s
"""


@dataclass(frozen=True)
class Page:
    """`next` is the `after` of the following page."""

    memories: list[Memory]
    next: tuple[int, str] | None


def find(
    db: Database,
    owner: str,
    embedder: Embeddings | None,
    *,
    query: str = "",
    kind: Kind | None = None,
    pinned: bool | None = None,
    limit: int = 50,
    after: tuple[int, str] | None = None,
) -> Page:
    """Best first for a query; otherwise newest first, in pages that later changes do not shift."""
    wanted = {name: value for name, value in (("kind", kind), ("pinned", pinned)) if value is not None}
    params: dict[str, Any] = {"prefix": memory_prefix(owner), "wanted": to_json(wanted), "limit": limit + 1}
    position, key = after or (None, "")
    if query.strip():
        offset = position or 0
        rows = db.batch(
            NO_JIT, Query.of(query, embedder).ranking(_FILTERED, _SEARCH, {**params, "offset": offset})
        )[1]
        following = (offset + limit, "") if len(rows) > limit else None
    else:
        rows = db.rows(_LIST, **params, micros=position, key=key)
        following = (rows[limit - 1]["micros"], rows[limit - 1]["key"]) if len(rows) > limit else None
    return Page([Memory.model_validate(row["value"]) for row in rows[:limit]], following)

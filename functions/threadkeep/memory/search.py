"""Lists and searches one user's memories."""

from dataclasses import dataclass
from typing import Any

from langchain_core.embeddings import Embeddings

from threadkeep.memory.facts import Kind, Memory
from threadkeep.memory.ranking import A_MEMORY, ranking
from threadkeep.storage.database import Database, to_json
from threadkeep.storage.scoping import memory_prefix
from threadkeep.storage.shortlist import ONE_PLAN
from threadkeep.storage.store_items import LIVE
from threadkeep.storage.store_ranking import Query

PINNED = f"(value -> 'pinned' = 'true' AND {A_MEMORY})"

_WANTED = "value @> %(wanted)s::jsonb"
_SEARCH = "TABLE ranked UNION ALL TABLE others LIMIT %(limit)s OFFSET %(offset)s"
_LIST = f"""
SELECT value, (extract(epoch FROM created_at) * 1000000)::bigint AS micros, key FROM store s
WHERE prefix = %(prefix)s AND {A_MEMORY} AND {_WANTED} AND {LIVE} AND (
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
    as_typed: bool = False,
) -> Page:
    """Best first for a query; otherwise newest first, in pages that later changes do not shift.

    `as_typed`: the query's last word may be unfinished.
    """
    wanted = {name: value for name, value in (("kind", kind), ("pinned", pinned)) if value is not None}
    params: dict[str, Any] = {"prefix": memory_prefix(owner), "wanted": to_json(wanted), "limit": limit + 1}
    position, key = after or (None, "")
    if query.strip():
        offset = position or 0
        asked, typed = Query.of(query, embedder), query if as_typed else ""
        search = ranking(
            owner, asked, _WANTED, _SEARCH, {**params, "offset": offset}, typed=typed, narrow=bool(wanted)
        )
        rows = db.batch(ONE_PLAN, search)[1]
        following = (offset + limit, "") if len(rows) > limit else None
    else:
        rows = db.rows(_LIST, **params, micros=position, key=key)
        following = (rows[limit - 1]["micros"], rows[limit - 1]["key"]) if len(rows) > limit else None
    return Page([Memory.model_validate(row["value"]) for row in rows[:limit]], following)

"""Ranks one user's memories against a query. Its time follows the matches that it reads, not all that is stored."""

from functools import cache
from typing import Any

from threadkeep.storage import shortlist
from threadkeep.storage.database import Statement
from threadkeep.storage.scoping import memory_prefix
from threadkeep.storage.store_items import LIVE
from threadkeep.storage.store_ranking import Query

# The indexes of memories have one of these conditions. The keyword index's is one that no other index could serve.
A_MEMORY, _HAS_KEYWORDS = "starts_with(prefix, 'memories.')", "left(prefix, 9) = 'memories.'"
SHORTLIST = 100

# Keys are sorted as bytes, which is quicker. The tables' indexes have the default collation.
_INDEXED = shortlist.Indexed("threadkeep.store_index", scope="prefix", id='key COLLATE "C"')
_THE_ITEM = 'prefix = %(scope)s AND key = id COLLATE "default"'
# IS TRUE makes it one hashed list, and not a join.
_AMONG = "(key IN (SELECT key FROM store s WHERE prefix = %(scope)s AND {where})) IS TRUE"
# Only the primary key can serve this. With `=`, a plan made while `store` was small may read the whole prefix.
_ROW = f"""LATERAL (
    SELECT value, created_at FROM (
        SELECT * FROM store WHERE (prefix, key) >= (%(scope)s, id COLLATE "default") ORDER BY prefix, key LIMIT 1
    ) s WHERE {_THE_ITEM} AND {LIVE} AND {{where}}
) memory"""
_BY_SIGNS = f"""
SELECT key COLLATE "C" AS id, {shortlist.distance("%(vector)s::vector::real[]")} AS distance FROM store_vectors
WHERE prefix = %(scope)s AND {A_MEMORY} AND {{among}} ORDER BY distance, id"""
_NO_SIGNS = "SELECT '' AS id, 0 AS distance WHERE false"
# A memory has the similarity of its best field. A vector of zeros gives NaN.
_SIMILARITY = f"""CASE WHEN unembedded_since IS NULL THEN (
    SELECT max(nullif(1 - (embedding <=> %(vector)s::vector), 'NaN')) FROM store_vectors WHERE {_THE_ITEM}
) END"""
# BM25 with its textbook constants (k1 = 1.2, b = 0.75). `#> '{}'` unpacks long terms once, and not for each term.
# Each score is scaled to the range that it has on the shortlist, and the two count equally.
# A memory that awaits its vector is scored by keywords alone, on the same scale as the rest.
_RANKED = """
, shortlist AS MATERIALIZED (
    SELECT DISTINCT ON (id) * FROM (
        (SELECT id, begun, memory.* FROM (TABLE matches ORDER BY rough DESC, id) best, {row} LIMIT {size})
        UNION ALL
        (SELECT id, 0, memory.* FROM ({by_signs}) best, {row} LIMIT %(nearest)s)
    ) each ORDER BY id, begun DESC
), scored AS MATERIALIZED (
    SELECT id, value, created_at, {similarity} AS similarity, begun + (
        SELECT coalesce(sum(weight * 2.2 / (
            1 + (0.3 + 0.9 * length / (SELECT usual_length FROM totals)) / (terms -> term)::int
        ) ORDER BY term), 0) FROM weights WHERE terms ? term
    ) AS keywords
    FROM shortlist, LATERAL (
        SELECT terms #> '{{}}' AS terms, length, unembedded_since FROM threadkeep.store_index
        WHERE {the_item} OFFSET 0
    ) indexed
), ranked AS (
    SELECT value FROM (
        SELECT *, coalesce(keywords / nullif(max(keywords) OVER (), 0), 0) AS by_words,
            (similarity - min(similarity) OVER ())
                / nullif(max(similarity) OVER () - min(similarity) OVER (), 0) AS by_meaning
        FROM scored
    ) scaled WHERE similarity IS NOT NULL OR keywords > 0
    ORDER BY by_words + coalesce(by_meaning, by_words) DESC, created_at DESC, id DESC
), others AS (
    SELECT value FROM (
        SELECT id FROM (SELECT id, -rough FROM matches UNION ALL ({by_signs})) each (id, place)
        WHERE id NOT IN (SELECT id FROM shortlist) GROUP BY id ORDER BY min(place), id
    ) rest, {row}
)
"""


def ranking(
    owner: str,
    query: Query,
    where: str,
    select: str,
    params: dict[str, Any],
    *,
    typed: str = "",
    narrow: bool = False,
) -> Statement:
    """`where` picks rows of `store s`. `select` reads the `value`s of `ranked`, and then of `others`, best first.

    `narrow` says that `where` may pick few rows. It is then applied first, at the cost of reading through them all.
    """
    sql = _ranked(where, narrow=narrow, by_meaning=query.vector is not None) + select
    return Statement(sql, {**shortlist.parameters(memory_prefix(owner), query, typed), **params})


@cache
def _ranked(where: str, *, narrow: bool, by_meaning: bool) -> str:
    among = _AMONG.format(where=where) if narrow else "true"
    return _INDEXED.by_keywords(f"{_HAS_KEYWORDS} AND {among}") + _RANKED.format(
        row=_ROW.format(where=where),
        the_item=_THE_ITEM,
        size=SHORTLIST,
        by_signs=_BY_SIGNS.format(among=among) if by_meaning else _NO_SIGNS,
        similarity=_SIMILARITY if by_meaning else "NULL::float8",
    )

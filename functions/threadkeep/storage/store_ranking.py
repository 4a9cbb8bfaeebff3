"""Scores Store items against a query, by an exact scan of the rows in scope: no match is ever missed."""

from dataclasses import dataclass
from typing import Any

from langchain_core.embeddings import Embeddings

from threadkeep.aws.telemetry import logger
from threadkeep.storage.database import Statement
from threadkeep.storage.store_items import LIVE, BadEmbedder, vector_table, vector_text
from threadkeep.storage.store_words import words
from threadkeep.text import scrub

# Goes before a ranking in its batch. Compiling the scan would take longer than running it.
NO_JIT = Statement("SET LOCAL jit = off")
_MOST_WORDS = 200

# An item has the similarity of its best field.
_SIMILARITY = """
CASE WHEN i.unembedded_since IS NULL AND i.fields <> '{{}}' AND i.embedded_by = %(index)s THEN (
    SELECT max({cosine}) FROM {table} v
    WHERE v.prefix = s.prefix AND v.key = s.key
) END
"""
# A vector of zeros gives NaN.
_COSINE = "nullif(1 - (v.embedding <=> %(vector)s), 'NaN')"
_PROJECT_COSINE = "threadkeep.cosine(v.embedding, %(vector)s::real[])"
# BM25 with its textbook constants (k1 = 1.2, b = 0.75). Rows meet only through keys and subqueries that run
# once, so the plan stays linear whatever the planner believes about a young table. OFFSET 0 stops
# it from merging a subquery, and so computing a score once for each mention. `#> '{}'` unpacks long terms
# once, and not for each term.
_SCORED = """
WITH asked AS MATERIALIZED (
    SELECT coalesce(array_agg(DISTINCT term), '{{}}') AS terms
    FROM threadkeep.terms(%(words)s::text[]) AS term
), scope AS MATERIALIZED (
    SELECT s.prefix, s.key, s.value, s.created_at, s.updated_at, s.ttl_minutes, i.length, i.fields,
        i.unembedded_since, {similarity} AS similarity,
        CASE WHEN i.terms ?| (SELECT terms FROM asked) THEN i.terms #> '{{}}' END AS terms
    FROM store s LEFT JOIN LATERAL (
        SELECT * FROM threadkeep.store_index WHERE prefix = s.prefix AND key = s.key OFFSET 0
    ) AS i ON true
    WHERE {where} AND {live}
), totals AS MATERIALIZED (
    SELECT count(*)::float8 AS items, 0.9 / nullif(avg(length)::float8, 0) AS stretch FROM scope
), rarity AS MATERIALIZED (
    SELECT term, ln(1 + ((SELECT items FROM totals) - count(*) + 0.5) / (count(*) + 0.5)) AS weight
    FROM (SELECT terms, unnest((SELECT terms FROM asked)) AS term FROM scope WHERE terms IS NOT NULL) AS pairs
    WHERE terms ? term GROUP BY term
), scored AS (
    SELECT scope.*, CASE WHEN terms IS NULL THEN 0 ELSE (
        SELECT sum(weight * 2.2
            / (1 + (0.3 + scope.length * (SELECT stretch FROM totals)) / (terms -> term)::int) ORDER BY term)
        FROM rarity WHERE terms ? term
    ) END AS keywords
    FROM scope OFFSET 0
)
"""


@dataclass(frozen=True)
class Query:
    words: list[str]
    vector: str | None
    index: str = ""

    @classmethod
    def of(cls, text: str, embedder: Embeddings | None, index: str = "") -> "Query":
        """Has no vector if there is no embedder, or if it fails. `index` names a project's."""
        vector = None
        if embedder is not None and text.strip():
            try:
                vector = vector_text(embedder.embed_query(scrub(text)), index)
            except BadEmbedder:
                raise
            except Exception as error:
                logger.warning("Could not embed a query; searching by keywords", cause=type(error).__name__)
        distinct = list(dict.fromkeys(words(text)))
        if len(distinct) > _MOST_WORDS:
            # What a long message asks for is at its start or its end.
            distinct = distinct[: _MOST_WORDS // 2] + distinct[-_MOST_WORDS // 2 :]
        return cls(distinct, vector, index)

    def ranking(self, where: str, select: str, params: dict[str, Any]) -> Statement:
        """`where` picks rows of `store s`. `select` reads `scored`, with `keywords` and `similarity`."""
        cosine = _PROJECT_COSINE if self.index else _COSINE
        by_vector = _SIMILARITY.format(table=vector_table(self.index), cosine=cosine)
        similarity = "NULL::float8" if self.vector is None else by_vector
        scored = _SCORED.format(similarity=similarity, where=where, live=LIVE)
        return Statement(scored + select, {**params, **vars(self)})

"""Picks the few of one user's rows that are worth scoring in full: by the keyword index, and by their vectors' signs.

Both read this user's entries alone, so what one user finds does not depend on what others store.
"""

from dataclasses import dataclass
from typing import Any

from threadkeep.storage.database import Statement
from threadkeep.storage.store_ranking import Query
from threadkeep.storage.store_words import completions, unfinished_word, without_lone_kana

# Index entries that one search may read. They are shared out evenly between its terms.
MOST_POSTINGS = 12_000
# Past this many rows, counting them costs more than it changes a term's weight.
_MOST_COUNTED = 50_000
# Numbers that one search may compare, among the vectors of its shortlist.
_MOST_NUMBERS, _FEWEST_VECTORS = 150_000, 150

# Goes before a search in its batch. There is one good plan, whatever the statistics say of a young table.
ONE_PLAN = Statement("""
SELECT set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true),
    set_config('plan_cache_mode', 'force_generic_plan', true), set_config('work_mem', '32MB', true)
""")

# `|| ''` hides the scope from the table's other indexes, which would read all of this user's rows.
_LOOK_UP = """
SELECT {id} AS id, length, {boost} AS boost FROM {table} r
WHERE threadkeep.tagged({scope}, terms) @@ query AND {scope} || '' = %(scope)s AND {where}
LIMIT (SELECT most FROM share)
"""
# The unfinished word is one more term, named '', which any of its continuations matches. It counts half.
# A term that fills its share is `common`: how many rows have it is a guess, and not all of them were read. So the
# rows that have every common term are looked up as well, unless those terms are too many for any row to.
_BY_KEYWORDS = """
WITH asked AS MATERIALIZED (
    SELECT DISTINCT term, quote_literal(threadkeep.tag(%(scope)s) || term)::tsquery AS query
    FROM threadkeep.terms(%(words)s::text[]) AS term
    UNION ALL
    SELECT '', array_to_string(quote_literal(tag || %(unfinished)s::text) || ':*' || ARRAY(
        SELECT DISTINCT quote_literal(tag || term) FROM threadkeep.terms(%(completions)s::text[]) AS term
    ), '|')::tsquery
    FROM threadkeep.tag(%(scope)s) AS tag WHERE %(unfinished)s::text <> ''
), share AS MATERIALIZED (
    SELECT %(postings)s::int / greatest(count(*), 1) AS most FROM asked
), totals AS MATERIALIZED (
    SELECT (SELECT count(*)::float8 FROM ({mine} LIMIT {counted}) counted) AS items,
        (SELECT greatest(avg(length), 1)::float8 FROM ({lengths} LIMIT 1000) sample) AS usual_length
), postings AS MATERIALIZED (
    SELECT term, query, found.* FROM asked, LATERAL (
        SELECT count(*) AS rows, array_agg(id) AS ids, array_agg(length) AS lengths, array_agg(boost) AS boosts
        FROM ({look_up}) each
    ) found WHERE rows > 0
), weights AS MATERIALIZED (
    SELECT postings.*, rows = most AS common, CASE WHEN term = '' THEN 0.5::float8 ELSE 1 END
        * ln(1 + (greatest(items - guess, 0) + 0.5) / (guess + 0.5)) AS weight
    FROM postings, share, totals, LATERAL (SELECT CASE WHEN rows = most THEN sqrt(rows * items) ELSE rows END) g (guess)
), matches AS MATERIALIZED (
    SELECT id, coalesce(max(weight) FILTER (WHERE term = ''), 0) AS begun,
        sum(weight * boost / (1.3 + 0.9 * length / (SELECT usual_length FROM totals))) AS rough
    FROM (
        SELECT term, weight, unnest(ids) AS id, unnest(lengths) AS length, unnest(boosts) AS boost FROM weights
        UNION ALL
        SELECT NULL, weight, found.* FROM (
            SELECT sum(weight) AS weight, string_agg('(' || query::text || ')', '&')::tsquery AS query
            FROM weights WHERE common HAVING count(*) BETWEEN 2 AND 8
        ) together, LATERAL ({look_up}) found
    ) each GROUP BY id
)"""


@dataclass(frozen=True)
class Indexed:
    """A table with `terms` and `length`, and the index on them. `scope` is the column that names the user."""

    table: str
    scope: str
    id: str

    def by_keywords(self, where: str, boost: str = "1") -> str:
        """Starts a statement. `where` and `boost` read the table as `r`. What follows may read these:

        `weights`: each `term` that some row has, and its BM25 `weight`.
        `totals`: the `usual_length` of a row.
        `matches`: each `id` that has a term, its `rough` score, and the weight of the word that it has only `begun`.
        """
        mine = f"FROM {self.table} WHERE {self.scope} = %(scope)s"
        return _BY_KEYWORDS.format(
            look_up=_LOOK_UP.format(**vars(self), where=where, boost=f"({boost})::float8"),
            mine=f"SELECT {mine}",
            lengths=f"SELECT length {mine}",
            counted=_MOST_COUNTED,
        )


def distance(vector: str) -> str:
    """How far a row's `signs` are from those of a `real[]`."""
    return f"bit_count(signs # (SELECT threadkeep.signs({vector})))"


def parameters(scope: str, query: Query, typed: str = "") -> dict[str, Any]:
    """The last word of `typed` may be unfinished. `nearest` is how many vectors to compare exactly."""
    unfinished = unfinished_word(typed)
    dimensions = (query.vector or "").count(",") + 1
    return {
        "scope": scope,
        "words": without_lone_kana(query.words),
        "vector": query.vector,
        "unfinished": unfinished,
        "completions": completions(unfinished),
        "postings": MOST_POSTINGS,
        "nearest": max(_FEWEST_VECTORS, _MOST_NUMBERS // dimensions),
    }

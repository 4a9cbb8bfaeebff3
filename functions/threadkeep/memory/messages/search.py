"""Searches what one user and their agents have said."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from langchain_core.embeddings import Embeddings

from threadkeep.memory.messages.index import NOT_A_COPY
from threadkeep.memory.messages.periods import periods
from threadkeep.memory.messages.scoring import NEARBY, Candidate, Scorer
from threadkeep.storage import shortlist
from threadkeep.storage.database import Database, Statement
from threadkeep.storage.store_ranking import Query

SHORTLIST = 100
# Whoever types a word or two wants the messages that have them, and not their neighbours. A word of Chinese or
# Japanese has several terms, so its single characters are not counted, and its pairs count half.
_FEW_TERMS = 2

_INDEXED = shortlist.Indexed("threadkeep.messages", scope="owner", id="id")
_WITHIN = f"""coalesce(r.thread_key = %(thread_key)s::text, {NOT_A_COPY})
    AND r.thread_key NOT IN (SELECT unnest(%(hidden)s::text[]))
    AND r.said_at >= coalesce(%(since)s::timestamptz, '-infinity')
    AND r.said_at < coalesce(%(until)s::timestamptz, 'infinity')"""
_IN_PERIOD = "r.said_at <@ %(periods)s::tstzmultirange"
_MATCHES = _INDEXED.by_keywords(_WITHIN, boost=f"1 + 0.5 * ({_IN_PERIOD})::int")
_BY_SIGNS = f"""
SELECT id, {shortlist.distance("%(vector)s::real[]")} AS distance FROM threadkeep.message_vectors
WHERE owner = %(scope)s AND signs IS NOT NULL AND %(vector)s::real[] IS NOT NULL AND {{within}}
ORDER BY distance, id DESC"""
_ANY_WITHIN = f"(id IN (SELECT id FROM threadkeep.messages r WHERE owner = %(scope)s AND {_WITHIN})) IS TRUE"
_REACH = max(NEARBY)
# The best matches, the messages that they lend their words to, and all whose words those borrow.
_CANDIDATES = f"""{_MATCHES}
, lending AS MATERIALIZED (
    SELECT CASE WHEN sum(CASE WHEN length(term) = 2 AND octet_length(term) > 4 THEN 0.5 ELSE 1 END) > {_FEW_TERMS}
        THEN {_REACH} ELSE 0 END AS reach FROM asked WHERE length(term) > 1
), best AS (
    SELECT id, (TABLE lending) FROM matches ORDER BY rough DESC, id DESC LIMIT {SHORTLIST}
), nearest AS (
    {{by_signs}} LIMIT %(nearest)s
), around AS (
    SELECT r.id, bool_or(abs(r.position - seed.position) <= reach) AS wanted
    FROM (TABLE best UNION ALL SELECT id, 0 FROM nearest) chosen,
        LATERAL (SELECT * FROM threadkeep.messages WHERE id = chosen.id OFFSET 0) seed,
        LATERAL (
            SELECT id, position FROM threadkeep.messages WHERE thread_key = seed.thread_key
                AND position BETWEEN seed.position - 2 * reach AND seed.position + 2 * reach OFFSET 0
        ) r
    GROUP BY r.id
)
SELECT (TABLE lending), (SELECT usual_length FROM totals),
    (SELECT json_object_agg(term, weight) FROM weights) AS weights,
    (SELECT json_agg(id) FROM matches WHERE begun > 0 AND id IN (SELECT id FROM around)) AS begun,
    json_agg(json_build_array(
        around.id,
        ARRAY(
            SELECT term FROM (SELECT unnest(string_to_array(terms, ' ')) AS term) each
            WHERE (term IN (SELECT term FROM weights)) IS TRUE
        ),
        hashtextextended(thread_key, 0), position, length, role, speaker, is_question, {_IN_PERIOD},
        CASE WHEN wanted AND %(vector)s::real[] IS NOT NULL THEN (
            SELECT threadkeep.cosine(embedding, (SELECT %(vector)s::real[])) FROM threadkeep.message_vectors
            WHERE id = around.id AND signs IS NOT NULL
        ) END,
        wanted AND {_WITHIN}
    )) AS candidates
FROM around, LATERAL (SELECT * FROM threadkeep.messages WHERE id = around.id OFFSET 0) r
"""
_OTHERS = f"""{_MATCHES}
SELECT id FROM (SELECT id, -rough FROM matches UNION ALL ({{by_signs}})) each (id, place)
WHERE id NOT IN (SELECT unnest(%(ranked)s::bigint[])) GROUP BY id ORDER BY min(place), id DESC
LIMIT %(limit)s OFFSET %(offset)s
"""
_HITS = """
SELECT m.thread_key, thread_id, message_id, role, speaker, content, said_at, position
FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY found (id, place)
    JOIN threadkeep.messages m USING (id) JOIN threadkeep.threads USING (thread_key)
ORDER BY place
"""


@dataclass(frozen=True)
class Hit:
    thread_key: str
    thread_id: str
    message_id: str | None
    role: str
    speaker: str | None
    content: str
    said_at: datetime
    position: int = 0


def search(
    db: Database,
    owner: str,
    embedder: Embeddings | None,
    query: str,
    *,
    thread_key: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    hidden: Collection[str] = (),
    limit: int,
    offset: int = 0,
    as_typed: bool = False,
) -> list[Hit]:
    """Best first, of those said at or after `since` and before `until`. `as_typed`: the last word may be unfinished."""
    asked = Query.of(query, embedder)
    if asked.vector:
        asked = replace(asked, vector=f"{{{asked.vector[1:-1]}}}")
    named = ",".join(f"[{each.start},{each.end})" for each in periods(query, datetime.now(UTC)))
    params = shortlist.parameters(owner, asked, query if as_typed else "")
    params |= {"thread_key": thread_key, "since": since, "until": until, "periods": f"{{{named}}}"}
    params["hidden"] = list(hidden)
    by_signs = _BY_SIGNS.format(within=_ANY_WITHIN if hidden or thread_key or since or until else "true")
    ranked = _ranked(db, Statement(_CANDIDATES.format(by_signs=by_signs), params, "search_messages"), asked)
    ids = ranked[offset : offset + limit]
    if len(ids) < limit and len(ranked) >= SHORTLIST:
        page = {"ranked": ranked, "limit": limit - len(ids), "offset": max(0, offset - len(ranked))}
        # Few page this far, and they would rather wait than miss a match.
        page["postings"] = 10**9
        others = Statement(_OTHERS.format(by_signs=_BY_SIGNS.format(within=_ANY_WITHIN)), params | page)
        ids += [row["id"] for row in db.batch(shortlist.ONE_PLAN, others)[1]]
    return [Hit(**row) for row in db.rows(_HITS, ids=ids)] if ids else []


def _ranked(db: Database, candidates: Statement, query: Query) -> list[int]:
    [found] = db.batch(shortlist.ONE_PLAN, candidates)[1]
    begun = set(found["begun"] or ())
    rows: list[list[Any]] = found["candidates"] or []
    # Sorted, so that two messages with the same words add up their scores alike, and tie.
    messages = [
        Candidate(key, Counter([*sorted(terms), *[""] * (key in begun)]), *rest) for key, terms, *rest in rows
    ]
    scorer = Scorer(frozenset(query.words), found["weights"] or {}, found["usual_length"], found["reach"] > 0)
    return [each.id for each in scorer.best_first(messages)]

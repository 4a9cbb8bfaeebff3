"""Takes a fact out of the other texts that repeat it: summaries, their earlier versions, and quotes."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from threadkeep.memory.facts import Memory, Origin, now, summary_id
from threadkeep.memory.ranking import A_MEMORY
from threadkeep.memory.similarity import key_terms, same_words, sentences
from threadkeep.memory.timeline import quotes, sources, versions
from threadkeep.memory.tombstones import Tombstones
from threadkeep.storage.database import Database, Row, Statement, to_json
from threadkeep.storage.scoping import memory_prefix
from threadkeep.text import digest

_STATEMENT_ENDS = re.compile(r"，|,? (?:and|but) ")

# A key term is the start of a folded word, so this finds every text that could repeat a fact, and few others.
# `lower` knows only the letters of the database's locale.
_REPEATS = r"""(
    SELECT count(*) >= %(least)s FROM unnest(%(terms)s::text[]) AS term, (
        SELECT CASE WHEN octet_length({text}) = length({text}) THEN lower({text}) ELSE translate(
            lower(replace(regexp_replace(normalize({text}, NFKD), '[\u0300-\u036f]', '', 'g'), 'ß', 'ss')),
            %(capitals)s, %(small)s
        ) END OFFSET 0
    ) AS f (folded) WHERE strpos(folded, term) > 0
)"""
_IN_CONTENT = _REPEATS.format(text="value ->> 'content'")
_SUMMARIES = f"""
SELECT value FROM store s
WHERE prefix = %(prefix)s AND {A_MEMORY} AND value ->> 'kind' = 'summary'
    AND (key = ANY(%(tainted)s) OR {_IN_CONTENT})
"""
_VERSIONS = f"""
SELECT key, updated_at, value FROM threadkeep.memory_versions
WHERE owner = %(owner)s AND key <> %(key)s AND value IS NOT NULL AND (key = ANY(%(tainted)s) OR {_IN_CONTENT})
"""
_QUOTES = f"""
SELECT * FROM threadkeep.memory_quotes
WHERE owner = %(owner)s AND (key = %(key)s OR message = ANY(%(messages)s) OR {_REPEATS.format(text="quote")})
"""
_THREAD_KEYS = "SELECT threadkeep.thread_key(%(owner)s, unnest(%(names)s::text[])) AS thread_key"
_VERSION = "(owner, key, updated_at) = (%(owner)s, %(key)s, %(updated_at)s)"
_CUT_VERSION = f"UPDATE threadkeep.memory_versions SET value = %(value)s WHERE {_VERSION}"
_DROP_VERSION = f"DELETE FROM threadkeep.memory_versions WHERE {_VERSION}"
_QUOTE = "(owner, key, said_at, content) = (%(owner)s, %(key)s, %(said_at)s, %(content)s)"
_CUT_QUOTE = f"UPDATE threadkeep.memory_quotes SET quote = %(quote)s WHERE {_QUOTE}"


def after_replacing(db: Database, stones: Tombstones, facts: Sequence[str]) -> Iterator[Memory | Statement]:
    """Summaries lose the replaced facts from now on. What earlier turns were given stays as it was."""
    yield from stones.insert_statements()
    tainted = {summary_id(key): key for stone in stones.stones for key in stone.threads}
    for summary in _summaries(db, _wanted(stones.owner, facts, tainted)):
        content = without_replaced(summary.content, stones.in_summary_of(tainted.get(summary.id, "")))
        # If the thread that stated the fact has none of its words, it may have it in others.
        if not content or (summary.id in tainted and content == summary.content):
            yield from versions.ending(stones.owner, summary.id, now())
        elif content != summary.content:
            yield summary.changed(content=content)


def after_deleting(
    db: Database, owner: str, states: Sequence[Memory], asked_in: Origin | None
) -> Iterator[Memory | Statement]:
    """No copy of any version stays, not even in what earlier turns were given."""
    key, facts = states[0].id, list(dict.fromkeys(each.content for each in states))
    threads, messages, deleted_at = _said_in(db, owner, states, asked_in)
    stones = Tombstones.of_deleted(owner, facts, messages, deleted_at)
    # A thread where the fact was said may have it in any words, so its summary goes whole.
    tainted = set(map(summary_id, threads))
    wanted = {**_wanted(owner, facts, tainted), "key": key, "messages": list(messages)}
    yield from stones.insert_statements()
    for summary in _summaries(db, wanted):
        content = "" if summary.id in tainted else stones.without(summary.content)
        if not content:
            yield from versions.ending(owner, summary.id, now())
            yield Statement(
                _DROP_VERSION, {"owner": owner, "key": summary.id, "updated_at": summary.updated_at}
            )
        elif content != summary.content:
            # With the same `updated_at`, the text that it had is not kept as a version.
            yield summary.model_copy(update={"content": content})
    past, quoted = db.batch(Statement(_VERSIONS, wanted), Statement(_QUOTES, wanted))
    yield from _cutting_versions(past, stones, facts, tainted)
    yield from _cutting_quotes(quoted, stones, key, messages)


def without_replaced(summary: str, stones: Tombstones) -> str:
    """A sentence that joins the fact to other statements keeps those."""

    def rest_of(sentence: str) -> str:
        others = [part for part in _STATEMENT_ENDS.split(sentence) if not stones.mention(part)]
        rest = "; ".join(part.strip() for part in others if len(key_terms(part)) > 1).rstrip(".。;；")
        return rest and rest + ("。" if sentence.rstrip().endswith("。") else ". ")

    return "".join(rest_of(each) if stones.match(each) else each for each in sentences(summary)).strip()


def _said_in(
    db: Database, owner: str, states: Sequence[Memory], asked_in: Origin | None
) -> tuple[set[str], set[str], datetime | None]:
    """The threads and messages that spoke of a fact, and the time of its deletion if that is not now."""
    places = sources.places(db, owner, states[0].id) + ([sources.Place.of(asked_in)] if asked_in else [])
    # A fact that no longer holds has only its versions to tell.
    names = list({each.source.thread_id for each in states if each.source.thread_id})
    threads = {row["thread_key"] for row in db.rows(_THREAD_KEYS, owner=owner, names=names)}
    messages = {digest(each.source.message_id) for each in states if each.source.message_id}
    return (
        threads | {each.thread_key for each in places if each.thread_key},
        messages | {each.message for each in places if each.thread_key},
        max(each.said_at for each in places) if asked_in and asked_in.said_at else None,
    )


def _cutting_versions(
    rows: Iterable[Row], stones: Tombstones, facts: Sequence[str], tainted: set[str]
) -> Iterator[Statement]:
    for row in rows:
        content = had = row["value"]["content"]
        if row["key"] in tainted or any(same_words(had, fact) for fact in facts):
            content = ""
        elif row["value"]["kind"] == "summary":
            content = stones.without(had)
        if content != had:
            params = {**row, "owner": stones.owner, "value": to_json({**row["value"], "content": content})}
            yield Statement(_CUT_VERSION if content else _DROP_VERSION, params)


def _cutting_quotes(
    rows: Sequence[Row], stones: Tombstones, key: str, messages: set[str]
) -> Iterator[Statement]:
    """In a message that stated the fact, one word of it is enough, or one of the words that it was said in."""
    its_words = key_terms("\n".join(row["quote"] for row in rows if row["key"] == key))

    def tells(text: str) -> bool:
        return stones.mention(text) or not its_words.isdisjoint(key_terms(text))

    for row in rows:
        unwanted = tells if row["message"] in messages else stones.match
        if row["key"] != key and unwanted(row["quote"]):
            quote = quotes.without(row["quote"], unwanted)
            yield Statement(_CUT_QUOTE, {**row, "quote": quote})


def _summaries(db: Database, wanted: dict[str, Any]) -> list[Memory]:
    """Those that have expired too, since they are kept as versions."""
    return [Memory.model_validate(row["value"]) for row in db.rows(_SUMMARIES, **wanted)]


def _wanted(owner: str, facts: Sequence[str], tainted: Iterable[str]) -> dict[str, Any]:
    """The parameters of `_REPEATS`."""
    gists = [gist for gist in map(key_terms, facts) if gist]
    terms = [unicodedata.normalize("NFKD", term) for term in frozenset[str]().union(*gists)]
    cased = [each for each in set("".join(terms)) if each.upper() != each and len(each.upper()) == 1]
    return {
        "owner": owner,
        "prefix": memory_prefix(owner),
        "tainted": list(tainted),
        "terms": terms,
        "least": min([2, *map(len, gists)]),
        "capitals": "ς" + "".join(cased).upper(),
        "small": "σ" + "".join(cased),
    }

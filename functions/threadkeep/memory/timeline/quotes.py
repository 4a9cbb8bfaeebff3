"""Finds the message that states a fact, and the few words of it that do."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from threadkeep.memory.dialogue import Line
from threadkeep.memory.facts import Origin
from threadkeep.memory.grounding import said_or_confirmed
from threadkeep.memory.redaction import redact
from threadkeep.memory.similarity import (
    clauses,
    is_question,
    key_terms,
    letters_and_digits,
    repeats,
    sentences,
)
from threadkeep.memory.tombstones import Tombstones

MAX_QUOTE = 200

# After a comma, or before the word that joins two statements.
_JOINT = re.compile(r"(?<=[，、])|(?<=,)(?=\s)|(?<=\S)(?=\s(?:and|but)\s)", re.IGNORECASE)
_LOOSE_ENDS = re.compile(r"^\s*(?:and|but)\s|[\s,，、;；]+$", re.IGNORECASE)


def asserted(text: str) -> str:
    """A message without its questions and its requests to forget."""
    return "\n".join(clause for clause in clauses(text) if not is_question(clause))


def statements_in(text: str) -> list[str]:
    return [part for clause in asserted(text).splitlines() for part in _JOINT.split(clause)]


def exchange(lines: Sequence[Line], line: Line) -> list[str]:
    """A user's message, and the answer before it if the message agrees to that."""
    spoken = [each for each in lines if each.role != "tool" and (each.text or each is line)]
    place = next(index for index, each in enumerate(spoken) if each is line)
    return said_or_confirmed([each for each in spoken[:place][-1:] if each.role != "user"] + [line])


def speaks_of(fact: str, lines: Sequence[Line], line: Line) -> bool:
    return not key_terms(fact).isdisjoint(key_terms(asserted("\n".join(exchange(lines, line)))))


def stated_in(fact: str, lines: Sequence[Line], claimed: Line) -> Line:
    """The claimed message, unless it says nothing of the fact and an earlier one states it."""
    if speaks_of(fact, lines, claimed):
        return claimed
    place = next(index for index, each in enumerate(lines) if each is claimed)
    return next((each for each in reversed(lines[:place]) if _states(fact, each)), claimed)


def quoted_lines(quote: str, fact: str, lines: Sequence[Line]) -> list[Line]:
    """Each message with these words that states the fact. If none does, the likeliest one with these words."""
    words = letters_and_digits(quote)
    found = [
        line for line in lines if line.role == "user" and words and words in letters_and_digits(line.text)
    ]
    if not (found and fact):
        return found[:1]
    likeliest = next((line for line in found if speaks_of(fact, lines, line)), found[0])
    return [line for line in found if _states(fact, line)] or [stated_in(fact, lines, likeliest)]


def quote_of(fact: str, message: str, cited: str = "") -> str:
    """The part of a message that states a fact, without secrets. `cited` is what a model quoted for it."""
    terms, words = key_terms(fact), letters_and_digits(cited)

    def bearing(text: str) -> tuple[int, bool]:
        return len(terms & key_terms(text)), bool(words) and words in letters_and_digits(text)

    parts = _JOINT.split(max(sentences(redact(message)), key=bearing, default=""))
    telling = [place for place, part in enumerate(parts) if any(bearing(part))] or [0, len(parts) - 1]
    return _shortened(_LOOSE_ENDS.sub("", "".join(parts[telling[0] : telling[-1] + 1])).strip(), terms)


def without_deleted(origin: Origin, fact: str, stones: Tombstones) -> Origin:
    """The quote for one fact must not tell of another that the user has deleted."""
    others = stones.deleted().other_than(fact)
    its_own = others.of_message(origin.message_id)
    return replace(
        origin, quote=without(origin.quote, lambda text: others.match(text) or its_own.mention(text))
    )


def without(quote: str, unwanted: Callable[[str], bool]) -> str:
    """The longest stretch of the quote that has no unwanted clause."""
    stretches = ("".join(parts) for bad, parts in groupby(_JOINT.split(quote), unwanted) if not bad)
    kept = _LOOSE_ENDS.sub("", max(stretches, key=len, default="")).strip()
    return "" if unwanted(kept) else kept


def _states(fact: str, line: Line) -> bool:
    return line.role == "user" and repeats(key_terms(fact), key_terms(asserted(line.text)))


def _shortened(quote: str, terms: frozenset[str]) -> str:
    if len(quote) <= MAX_QUOTE:
        return quote
    room = MAX_QUOTE - 2
    starts = range(0, len(quote) - room // 2, room // 2)
    start = max(starts, key=lambda at: len(terms & key_terms(quote[at : at + room])))
    return "…" * (start > 0) + quote[start : start + room].strip() + "…" * (start + room < len(quote))

"""Keeps what a model claims, a fact or a summary, only as far as the conversation bears it out."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import TYPE_CHECKING

from threadkeep.errors import Invalid
from threadkeep.memory.dialogue import Line
from threadkeep.memory.evidence import Evidence, Term, claims, language_of, retells, weight
from threadkeep.memory.facts import Kind, Memory, now
from threadkeep.memory.paraphrase import may_reword, only_names_a_topic
from threadkeep.memory.similarity import (
    clauses,
    comes_from_tools,
    is_assent,
    is_question,
    letters_and_digits,
    sentences,
)

if TYPE_CHECKING:
    from threadkeep.memory.extraction import Change

_ALLERGY = re.compile(r"all?[eé]rg|anaphyla|coeliac|celiac|аллерг|过敏|過敏|アレルギ", re.IGNORECASE)
_ABBREVIATED = re.compile(r"\b(?:[A-Z]|Dr|Mrs?|Ms|St|Sra?|Prof|vs|e\.g|i\.e|(?:am|den|zum|vom) \d\d?)\. $")
_CLAUSE_END = re.compile(r"[,:]\s|[，、：]|\s(?:and|but|who|while|y|et|und|e|и)\s")


def said_or_confirmed(lines: Sequence[Line]) -> list[str]:
    """What the user said, and each assistant message that the user then agreed to."""
    spoken = [line for line in lines if line.role != "tool" and line.text]
    agreed = [
        before.text
        for before, after in pairwise(spoken)
        if before.role == "assistant" and after.role == "user" and is_assent(after.text)
    ]
    return [line.text for line in spoken if line.role == "user"] + agreed


def grounded_memory(
    lines: Sequence[Line],
    content: str,
    kind: Kind,
    *,
    pinned: bool,
    scope: str | None,
    expires_on: str | None,
) -> Memory:
    """Raises `Invalid`, with a reason that a model can act on, for what may not be kept."""
    memory = Memory(
        content=content,
        kind=kind,
        # Missing an allergy is too costly to leave to a model's judgement.
        pinned=pinned or _ALLERGY.search(content) is not None,
        scope=scope,
        expires_at=_end_of(expires_on),
    ).checked()
    tool_output = (line.text for line in lines if line.role == "tool")
    if comes_from_tools(f"{content} {scope or ''}", said=said_or_confirmed(lines), tool_output=tool_output):
        raise Invalid("This came from a tool, not from the user. Ask the user to confirm it first.")
    return memory


def is_supported(change: "Change", source: Line, lines: Sequence[Line], old: Memory | None) -> bool:
    """Whether the message that a change quotes is about it. A true quote may stand beside any invention."""
    known = old.content if old else ""
    if change.action == "retire":
        # "I sold the Volvo" ends "Owns a car" in other words, but a question about something else ends nothing.
        asks = all(is_question(each.strip()) for each in sentences(source.text))
        return not asks or Evidence([source.text]).share_of(claims(known)) > 0
    if change.action == "leave":
        return follows_from(known, source, lines, known)
    return follows_from(change.content or "", source, lines, known) or rewords(change, source, lines)


def rewords(change: "Change", source: Line, lines: Sequence[Line]) -> bool:
    fact = change.content or ""
    # A small model may give the assistant's answer as the fact.
    answers = (line.text for line in lines if line.role == "assistant")
    if letters_and_digits(fact) in {
        letters_and_digits(each) for text in answers for each in (text, *sentences(text))
    }:
        return False
    return may_reword(fact, change.quote, source.text, _answer_before(source, lines))


def follows_from(fact: str, source: Line, lines: Sequence[Line], replaced: str = "") -> bool:
    """Whether a fact says what the user's message `source` does.

    The user's other messages, and the fact that it replaces, may say who "she" or where "there" is.
    """
    # A small model may give the user's whole message as the fact.
    if all(each.rstrip().endswith(("?", "？", "؟")) for each in sentences(fact)):
        return False
    terms = claims(fact)
    if not terms:
        return bool(letters_and_digits(fact)) and letters_and_digits(fact) in letters_and_digits(source.text)
    answered = _answer_before(source, lines)
    statements = [each for each in clauses(source.text) if not is_question(each)]
    # A bare "yes" or "no", in any language, states what it replies to.
    if is_assent(source.text) or (is_question(answered.strip()) and weight(claims(source.text)) <= 1):
        statements.append(answered)
    context = Evidence([source.text, answered, *said_or_confirmed(lines), replaced])
    if _invents_a_name(terms, context):
        return False
    if Evidence(statements).share_of(terms):
        return context.share_of(terms) >= 1 / 3
    # A question can state a fact in passing, but "What is the capital of Australia?" has half of "Lives in Australia".
    return Evidence([source.text]).share_of(terms) > 1 / 2


def grounded_summary(
    summary: str, lines: Sequence[Line], so_far: str, known: Sequence[Memory], found: Sequence[str] = ()
) -> str:
    """The sentences that the conversation or the summary so far bears out.

    `known` are the facts that the model was shown, which it may have copied. Those that were `found` in these
    lines count as the user's words.
    """
    spoken = Evidence([so_far, *found, *(line.text for line in lines if line.role != "tool")])
    own = Evidence([so_far, *said_or_confirmed(lines)])
    tool_output = Evidence(line.text for line in lines if line.role == "tool")
    facts = [claims(fact.content) for fact in known]
    asked = "\n".join(line.text for line in lines if line.role == "user")
    stated = Evidence(
        each
        for text in (*said_or_confirmed(lines), *found)
        for each in clauses(text)
        if not is_question(each)
    )

    def is_borne_out(sentence: str) -> bool:
        language = language_of(sentence)
        terms = claims(sentence, language)
        if only_names_a_topic(sentence, asked):
            return not _owed_to_tools(terms, own, tool_output)
        # A retelling is freely worded. A claim needs most of its words, or half if the user stated those.
        if retells(sentence, language):
            enough = spoken.share_of(terms) >= 1 / 3
        else:
            enough = spoken.share_of(terms) > 1 / 2 or stated.share_of(terms) >= 1 / 2
        # An invention may be one clause of an honest sentence.
        asides = (
            claims(each, language) for each in _CLAUSE_END.split(sentence) if not retells(each, language)
        )
        return enough and not (
            _invents_a_name(terms, spoken)
            or any(weight(aside) >= 1 and spoken.share_of(aside) < 1 / 3 for aside in asides)
            or _owed_to_tools(terms, own, tool_output)
            or _copies(Evidence([sentence]), facts, spoken)
        )

    return "".join(filter(is_borne_out, _whole_sentences(summary))).strip()


def _answer_before(source: Line, lines: Sequence[Line]) -> str:
    spoken = (line for line in lines if line.role != "tool" and line.text)
    before = (one for one, other in pairwise(spoken) if other == source and one.role == "assistant")
    return next((line.text for line in before), "")


def _whole_sentences(text: str) -> Iterator[str]:
    begun = ""
    for piece in sentences(text):
        begun += piece
        if not _ABBREVIATED.search(piece):
            yield begun
            begun = ""
    yield begun


def _invents_a_name(terms: list[Term], evidence: Evidence) -> bool:
    return any(term.exact and term not in evidence for term in terms)


def _owed_to_tools(terms: list[Term], own: Evidence, tool_output: Evidence) -> bool:
    """Stricter than for a fact, since an order from a tool can hide in a long sentence about the user's request."""
    borrowed = [term for term in terms if term in tool_output and term not in own]
    enough = min(2, max(1, weight(term for term in terms if term in own)))
    return weight(borrowed) >= enough or any(term.exact for term in borrowed)


def _copies(sentence: Evidence, facts: list[list[Term]], spoken: Evidence) -> bool:
    """Whether it repeats a known fact, of which the conversation has half at most."""
    return any(sentence.share_of(fact) > 2 / 3 and spoken.share_of(fact) <= 1 / 2 for fact in facts)


def _end_of(day: str | None) -> datetime | None:
    """A day late, so that the day is over in every time zone."""
    try:
        last = date.fromisoformat((day or "")[:10])
    except ValueError:
        return None
    return datetime.combine(min(last, now().date() + timedelta(days=3650)) + timedelta(days=2), time(), UTC)

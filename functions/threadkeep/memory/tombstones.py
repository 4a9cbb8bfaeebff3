"""Keeps a deleted or replaced fact from coming back, and takes it out of summaries, without keeping its text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import uuid4

from threadkeep.memory.similarity import (
    clauses,
    is_question,
    key_terms,
    negates,
    other_subject,
    repeats,
    sentences,
)
from threadkeep.storage.database import Row, Statement
from threadkeep.text import digest

_SETS = ("gist", "telling", "messages", "threads")
_LOAD = """
SELECT gist, telling, messages, threads, deleted_at, replaced_in FROM threadkeep.memory_tombstones
WHERE owner = %(owner)s
"""
_ABOUT = f"{_LOAD} AND (telling && %(terms)s::text[] OR messages && %(messages)s::text[])"
# A fact that was gone before a thread began is there only if the user said it again. Every turn loads these,
# so their number is bounded.
_WITHIN = """
SELECT gist, telling, deleted_at, replaced_in, %(thread_key)s::text = ANY(threads) AS strict
FROM threadkeep.memory_tombstones WHERE owner = %(owner)s AND coalesce(noted_at, deleted_at) > (
    SELECT CASE WHEN copied_from = '{}' THEN created_at ELSE '-infinity' END
    FROM threadkeep.threads WHERE thread_key = %(thread_key)s
) ORDER BY coalesce(noted_at, deleted_at) DESC LIMIT 200
"""
_INSERT = """
INSERT INTO threadkeep.memory_tombstones
    (owner, id, gist, telling, messages, threads, deleted_at, replaced_in, noted_at)
VALUES (%(owner)s, %(id)s, %(gist)s::text[], %(telling)s::text[], %(messages)s::text[], %(threads)s::text[],
    coalesce(%(deleted_at)s::timestamptz, now()), %(replaced_in)s, now())
ON CONFLICT DO NOTHING
"""
_DROP_REPLACED = """
DELETE FROM threadkeep.memory_tombstones WHERE owner = %(owner)s AND replaced_in = %(key)s
    AND gist @> %(gist)s::text[] AND gist <@ %(gist)s::text[]
"""


@dataclass(frozen=True)
class Tombstone:
    """Digests of a fact's key terms (`gist`), of those that no longer apply (`telling`), and of its messages' ids.

    `deleted_at` is when the fact stopped holding; None is now. A fact that was replaced or retired, and not deleted,
    has the id of its memory in `replaced_in`, and the keys of the threads that stated it.
    """

    gist: frozenset[str]
    telling: frozenset[str]
    messages: frozenset[str] = frozenset()
    deleted_at: datetime | None = None
    replaced_in: str | None = None
    threads: frozenset[str] = frozenset()
    # One telling word is a match.
    strict: bool = False

    @classmethod
    def of(cls, owner: str, fact: str, successor: str = "") -> "Tombstone":
        """What the fact's successor still says is not held against a text."""
        gist = Tombstones.gist_of(owner, fact)
        return cls(gist, gist - Tombstones.gist_of(owner, successor))

    def matches(self, terms: frozenset[str]) -> bool:
        return (self.strict or repeats(self.gist, terms)) and not self.telling.isdisjoint(terms)

    def overrules(self, said_at: datetime | None, message_id: str | None) -> bool:
        """Whether the fact has ended since this message. It has, if the message's time is not known."""
        if said_at is None or self.deleted_at is None or self.deleted_at > said_at:
            return True
        stated_it = message_id is not None and digest(message_id) in self.messages
        return stated_it and (self.replaced_in is None or self.deleted_at == said_at)


@dataclass(frozen=True)
class Tombstones:
    """Some or all of one user's facts that no longer hold."""

    owner: str
    stones: Sequence[Tombstone] = ()

    @staticmethod
    def select_all(owner: str) -> Statement:
        return Statement(_LOAD, {"owner": owner})

    @staticmethod
    def select_about(owner: str, texts: Iterable[str], message_ids: Iterable[str | None]) -> Statement:
        """Those that could match one of the texts, or came from one of the messages."""
        terms, messages = Tombstones.gist_of(owner, "\n".join(texts)), filter(None, message_ids)
        return Statement(
            _ABOUT, {"owner": owner, "terms": list(terms), "messages": list(map(digest, messages))}
        )

    @staticmethod
    def select_for_thread(owner: str, thread_key: str) -> Statement:
        """For a summary of this thread."""
        return Statement(_WITHIN, {"owner": owner, "thread_key": thread_key})

    @staticmethod
    def drop_replaced(owner: str, memory_id: str, gist: frozenset[str]) -> Statement:
        """For an earlier version of a memory that holds again."""
        return Statement(_DROP_REPLACED, {"owner": owner, "key": memory_id, "gist": list(gist)})

    @staticmethod
    def gist_of(owner: str, text: str) -> frozenset[str]:
        return frozenset(digest(owner, term)[:8] for term in key_terms(text))

    @classmethod
    def from_rows(cls, owner: str, rows: Iterable[Row]) -> "Tombstones":
        stones = [
            Tombstone(**{**row, **{name: frozenset(row.get(name, ())) for name in _SETS}}) for row in rows
        ]
        return cls(owner, stones)

    @classmethod
    def of_deleted(
        cls, owner: str, versions: Iterable[str], messages: Iterable[str], at: datetime | None
    ) -> "Tombstones":
        said_in, stones = frozenset(messages), {Tombstone.of(owner, each) for each in versions}
        return cls(owner, [replace(each, messages=said_in, deleted_at=at) for each in stones])

    def insert_statements(self) -> list[Statement]:
        rows = (
            {**vars(stone), **{name: list(getattr(stone, name)) for name in _SETS}} for stone in self.stones
        )
        return [Statement(_INSERT, {"owner": self.owner, "id": uuid4(), **row}) for row in rows]

    def __add__(self, other: "Tombstones") -> "Tombstones":
        return self._only([*self.stones, *other.stones])

    def deleted(self) -> "Tombstones":
        """Without those of facts that were only replaced or retired."""
        return self._only(stone for stone in self.stones if stone.replaced_in is None)

    def replaced(self) -> "Tombstones":
        return self._only(stone for stone in self.stones if stone.replaced_in is not None)

    def deleted_after(self, moment: datetime | None, message_id: str | None = None) -> "Tombstones":
        """Those that overrule what was said at that moment. All of them, if it is not known."""
        return self._only(stone for stone in self.stones if stone.overrules(moment, message_id))

    def not_restated(
        self, said: Iterable[str], since: datetime | None, message_id: str | None = None
    ) -> "Tombstones":
        """Without those whose fact the user has stated again, in words said no earlier than `since`."""
        statements = [self.terms(text) for text in said]

        def stays(stone: Tombstone) -> bool:
            # "I no longer live in Paris" has the words of the fact that it ends.
            ends_it = stone.replaced_in is not None and stone.deleted_at == since
            return ends_it or stone.overrules(since, message_id) or not any(map(stone.matches, statements))

        return self._only(filter(stays, self.stones))

    def in_summary_of(self, thread_key: str) -> "Tombstones":
        """A thread that stated a replaced fact may have it in other words, so there one word of it is enough."""
        return self._only(replace(stone, strict=thread_key in stone.threads) for stone in self.stones)

    def said_in(self, thread_key: str) -> "Tombstones":
        return self._only(stone for stone in self.stones if thread_key in stone.threads)

    def of_message(self, message_id: str | None) -> "Tombstones":
        message = digest(message_id)
        return self._only(
            stone for stone in self.stones if message_id is not None and message in stone.messages
        )

    def came_from(self, message_id: str | None) -> bool:
        return bool(self.of_message(message_id).stones)

    def match(self, text: str) -> bool:
        terms, subject = self.terms(text), self.terms(other_subject(text))
        # The user's move does not end "Their sister lives in Paris".
        return any(
            stone.matches(terms) and (subject <= stone.gist or not stone.replaced_in) for stone in self.stones
        )

    def mention(self, text: str) -> bool:
        """Whether the text has any telling word of one of the facts."""
        terms = self.terms(text)
        return any(not stone.telling.isdisjoint(terms) for stone in self.stones)

    def replaced_in(self, fact: str) -> str | None:
        """The id of the memory that has this fact as an earlier version."""
        terms = self.terms(fact)
        return next((stone.replaced_in for stone in self.replaced().stones if stone.gist == terms), None)

    def other_than(self, fact: str) -> "Tombstones":
        terms = self.terms(fact)
        return self._only(stone for stone in self.stones if not stone.matches(terms))

    def forbid(self, fact: str, just_said: Iterable[str], message_id: str | None) -> bool:
        """Whether this is a fact that has ended, and that the user's message does not bring back."""
        terms, message = self.terms(fact), digest(message_id)
        said = [each for text in just_said for each in clauses(text)]
        # "What am I allergic to?" shares a word with the fact, but states nothing.
        stated = terms & self.terms("\n".join(each for each in said if not is_question(each)))
        fresh = stated | terms & self.terms("\n".join(filter(self.match, said)))

        # "Does not drink coffee" differs from its successor by one word, which "I don't drink coffee" lacks.
        denied = negates(fact) and any(negates(each) and stated & self.terms(each) for each in said)

        def brought_back(stone: Tombstone) -> bool:
            if stone.replaced_in:
                return bool(denied or stated & stone.telling or stated - stone.gist)
            # The message that stated the old fact, or asked to forget it, counts only for what else it says.
            return bool(fresh - stone.gist if message in stone.messages else fresh)

        return any(stone.matches(terms) and not brought_back(stone) for stone in self.stones)

    def without(self, text: str) -> str:
        """The text less each sentence that repeats one of the facts."""
        if not self.stones:
            return text
        return "".join(sentence for sentence in sentences(text) if not self.match(sentence)).strip()

    def terms(self, text: str) -> frozenset[str]:
        return self.gist_of(self.owner, text) if self.stones else frozenset()

    def _only(self, stones: Iterable[Tombstone]) -> "Tombstones":
        return replace(self, stones=list(stones))

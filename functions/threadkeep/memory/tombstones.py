"""Keeps a deleted fact from coming back, and takes it out of summaries, without keeping its text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import uuid4

from threadkeep.memory.similarity import clauses, is_question, key_terms, repeats, sentences
from threadkeep.storage.database import Row, Statement
from threadkeep.text import digest

_SETS = ("gist", "telling", "messages")
_LOAD = """
SELECT gist, telling, messages, deleted_at FROM threadkeep.memory_tombstones WHERE owner = %(owner)s
"""
# A fact that was deleted before a thread began is there only if the user said it again. Every turn loads these,
# so their number is bounded.
_WITHIN = f"""{_LOAD} AND deleted_at > (
    SELECT CASE WHEN copied_from = '{{}}' THEN created_at ELSE '-infinity' END
    FROM threadkeep.threads WHERE thread_key = %(thread_key)s
) ORDER BY deleted_at DESC LIMIT 200
"""
_INSERT = """
INSERT INTO threadkeep.memory_tombstones (owner, id, gist, telling, messages)
VALUES (%(owner)s, %(id)s, %(gist)s::text[], %(telling)s::text[], %(messages)s::text[]) ON CONFLICT DO NOTHING
"""


@dataclass(frozen=True)
class Tombstone:
    """Digests of a fact's key terms (`gist`), of those that no longer apply (`telling`), and of its messages' ids."""

    gist: frozenset[str]
    telling: frozenset[str]
    messages: frozenset[str]
    deleted_at: datetime | None = None

    def matches(self, terms: frozenset[str]) -> bool:
        return repeats(self.gist, terms) and not self.telling.isdisjoint(terms)


@dataclass(frozen=True)
class Tombstones:
    """Some or all of one user's deleted facts."""

    owner: str
    stones: Sequence[Tombstone] = ()

    @staticmethod
    def select_all(owner: str) -> Statement:
        return Statement(_LOAD, {"owner": owner})

    @staticmethod
    def select_for_thread(owner: str, thread_key: str) -> Statement:
        return Statement(_WITHIN, {"owner": owner, "thread_key": thread_key})

    @classmethod
    def from_rows(cls, owner: str, rows: Iterable[Row]) -> "Tombstones":
        return cls(
            owner, [Tombstone(**{**row, **{name: frozenset(row[name]) for name in _SETS}}) for row in rows]
        )

    @classmethod
    def of(cls, owner: str, fact: str, correction: str, messages: Iterable[str]) -> "Tombstones":
        """For one fact that is deleted now. What its correction still says is not held against a text."""
        terms, kept = _hashed(owner, key_terms(fact)), _hashed(owner, key_terms(correction))
        return cls(owner, [Tombstone(terms, terms - kept, frozenset(messages))])

    def insert_statements(self) -> list[Statement]:
        rows = ({name: list(getattr(stone, name)) for name in _SETS} for stone in self.stones)
        return [Statement(_INSERT, {"owner": self.owner, "id": uuid4(), **row}) for row in rows]

    def deleted_after(self, moment: datetime | None) -> "Tombstones":
        """Those that overrule what was said at that moment. All of them, if it is not known."""
        return self._only(
            s for s in self.stones if moment is None or s.deleted_at is None or s.deleted_at > moment
        )

    def not_restated(self, said: Iterable[str], since: datetime | None) -> "Tombstones":
        """Without those whose fact the user has stated again, in words said no earlier than `since`."""
        statements, later = [self._terms(text) for text in said], set(self.deleted_after(since).stones)
        return self._only(
            stone for stone in self.stones if stone in later or not any(map(stone.matches, statements))
        )

    def came_from(self, message_id: str | None) -> bool:
        message = digest(message_id)
        return message_id is not None and any(message in stone.messages for stone in self.stones)

    def match(self, text: str) -> bool:
        terms = self._terms(text)
        return any(stone.matches(terms) for stone in self.stones)

    def forbid(self, fact: str, just_said: Iterable[str], message_id: str | None) -> bool:
        """Whether this is a deleted fact that the user's latest message does not bring back."""
        terms = self._terms(fact)
        # "What am I allergic to?" shares a word with the fact, but states nothing.
        said = [
            each for text in just_said for each in clauses(text) if not is_question(each) or self.match(each)
        ]
        fresh, message = terms & self._terms("\n".join(said)), digest(message_id)
        # The message that stated the old fact, or asked to forget it, counts only for what else it says.
        return any(
            stone.matches(terms) and not (fresh - stone.gist if message in stone.messages else fresh)
            for stone in self.stones
        )

    def without(self, text: str) -> str:
        """The text less each sentence that repeats a deleted fact."""
        if not self.stones:
            return text
        return "".join(sentence for sentence in sentences(text) if not self.match(sentence)).strip()

    def _only(self, stones: Iterable[Tombstone]) -> "Tombstones":
        return replace(self, stones=list(stones))

    def _terms(self, text: str) -> frozenset[str]:
        return _hashed(self.owner, key_terms(text)) if self.stones else frozenset()


def _hashed(owner: str, terms: Iterable[str]) -> frozenset[str]:
    return frozenset(digest(owner, term)[:8] for term in terms)

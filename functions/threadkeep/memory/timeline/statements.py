"""Applies what the user said to their facts. The later statement wins, whichever is read first."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime

from threadkeep.memory.facts import Memory, Origin
from threadkeep.memory.similarity import key_terms, still_holding
from threadkeep.memory.timeline import forgetting, sources, versions
from threadkeep.memory.timeline.sources import Place
from threadkeep.memory.tombstones import Tombstone, Tombstones
from threadkeep.storage.database import Database, Statement

_ADDS = re.compile(r"\b(?:also|too|as well|both|auch|aussi|también)\b|[也还還]", re.IGNORECASE)


@dataclass
class Timeline:
    """Gathers the writes of one transaction, in order. A `Memory` among them is to be stored."""

    db: Database
    owner: str
    retired: set[str] = field(default_factory=set)
    _writes: list[Memory | Statement] = field(default_factory=list)
    _places: dict[str, list[Place]] = field(default_factory=dict)
    _revived: set[tuple[str, frozenset[str]]] = field(default_factory=set)
    # Each with the text of its fact.
    _stones: list[tuple[Tombstone, str]] = field(default_factory=list)

    def tombstones(self, stored: Tombstones) -> Tombstones:
        """As they will be once this is written."""
        kept = (stone for stone in stored.stones if (stone.replaced_in, stone.gist) not in self._revived)
        return Tombstones(self.owner, [*kept, *(stone for stone, _ in self._stones)])

    def is_late(self, old: Memory, origin: Origin) -> bool:
        """Whether the user has spoken of this fact since."""
        return origin.said_at is not None and any(each.said_at > origin.said_at for each in self._said(old))

    def goes_back(self, current: Memory, origin: Origin) -> bool:
        """Whether stating an earlier version of this fact is about this fact, though no model has said so.

        The two have excluded each other before. A pinned or edited fact is too costly to lose to that guess.
        """
        guarded = current.pinned or current.source.via == "api" or _ADDS.search(origin.quote)
        return self.is_late(current, origin) or not guarded

    def add(self, new: Memory, origin: Origin) -> None:
        self._places[new.id] = []
        self._writes.append(new)
        self._record(new, origin)

    def repeat(self, old: Memory, origin: Origin) -> None:
        """It is kept, since a statement that is read later may turn out to lie between the two."""
        if not any(each.is_message_of(origin) for each in self._said(old)):
            said = old.model_copy(update={"source": origin.source})
            self._writes.append(versions.note(self.owner, old.id, origin.time, said))
            self._record(old, origin)

    def amend(self, new: Memory) -> None:
        """A change to how a memory is kept, and not to what it says."""
        self._writes.append(new)

    def supersede(self, old: Memory, new: Memory, origin: Origin) -> None:
        self._bury(old, new.content, self._of_current(old, origin), origin.said_at)
        gist = Tombstones.gist_of(self.owner, new.content)
        # An earlier version may hold again.
        self._revived.add((new.id, gist))
        self._stones = [
            each for each in self._stones if (each[0].replaced_in, each[0].gist) != (new.id, gist)
        ]
        self._writes += [Tombstones.drop_replaced(self.owner, new.id, gist), new]
        self._record(new, origin)

    def backdate(self, current: Memory, earlier: Memory, origin: Origin) -> None:
        """Puts a late statement into the history, as a version that the next statement replaced."""
        if any(each.is_message_of(origin) for each in self._said(current)):
            return
        earlier = earlier.model_copy(update={"id": current.id, "source": origin.source})
        until = min(each.said_at for each in self._said(current) if each.said_at > origin.time)
        self._writes.append(versions.note(self.owner, current.id, origin.time, earlier))
        self._record(earlier, origin)
        self._bury(earlier, current.content, [Place.of(origin)], until)

    def retire(self, old: Memory, origin: Origin) -> None:
        """If the user has stated the fact again since, its history only gets a gap."""
        if self.is_late(old, origin):
            self._writes.append(versions.note(self.owner, old.id, origin.time, None))
            return
        self._bury(old, "", self._of_current(old, origin), origin.said_at)
        self._writes += versions.ending(self.owner, old.id, origin.time)
        self.retired.add(old.id)

    def writes(self) -> list[Memory | Statement]:
        if not self._stones:
            return self._writes
        stones, facts = zip(*self._stones, strict=True)
        return [*self._writes, *forgetting.after_replacing(self.db, Tombstones(self.owner, stones), facts)]

    def _said(self, memory: Memory) -> list[Place]:
        if memory.id not in self._places:
            self._places[memory.id] = sources.places(self.db, self.owner, memory.id)
        return self._places[memory.id]

    def _record(self, memory: Memory, origin: Origin) -> None:
        self._said(memory).append(Place.of(origin))
        self._writes += sources.recording(self.owner, memory, origin)

    def _of_current(self, old: Memory, origin: Origin) -> list[Place]:
        """Where the version that holds was said, but for the message that ends it."""
        said = self._said(old)
        return [
            each for each in said if each.thread_key and not (each.outdated or each.is_message_of(origin))
        ]

    def _bury(self, old: Memory, successor: str, said_in: list[Place], until: datetime | None) -> None:
        """Leaves a tombstone for what the successor removes or denies."""
        kept = still_holding(successor, old.content)
        if old.kind != "summary" and key_terms(old.content) - key_terms(kept):
            stone = replace(
                Tombstone.of(self.owner, old.content, kept),
                messages=frozenset(each.message for each in said_in),
                threads=frozenset(each.thread_key for each in said_in),
                deleted_at=until,
                replaced_in=old.id,
            )
            self._stones.append((stone, old.content))

"""Adding, correcting and deleting memories, for the API and for the agent's tools."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.embeddings import Embeddings

from threadkeep.errors import Invalid, NotFound
from threadkeep.memory import revisions
from threadkeep.memory.facts import FROM_API, Memory, Origin
from threadkeep.memory.ranking import A_MEMORY
from threadkeep.memory.recall import pinned_allowance, prompt_tokens
from threadkeep.memory.revisions import retry_on_conflict
from threadkeep.memory.search import PINNED
from threadkeep.memory.timeline import forgetting, quotes, sources, versions
from threadkeep.memory.timeline.statements import Timeline
from threadkeep.memory.tombstones import Tombstones
from threadkeep.models.embeddings import embedder
from threadkeep.settings import Settings
from threadkeep.storage.database import Database, Row, Statement
from threadkeep.storage.scoping import memory_prefix
from threadkeep.storage.store_items import LIVE, embed, writing
from threadkeep.text import scrub

# Conditions for `snapshot`. An index answers each, so none takes longer for a user with many memories.
BY_ID = "key = %(key)s"
SAME_WORDING = """value ->> 'kind' <> 'summary'
    AND threadkeep.wording(value ->> 'content') = threadkeep.wording(%(content)s)"""
LATEST_FACTS = "value ->> 'kind' <> 'summary' ORDER BY updated_at DESC LIMIT %(limit)s"

_SELECT = f"SELECT value FROM store s WHERE prefix = %(prefix)s AND {A_MEMORY} AND {LIVE}"


def missing() -> NotFound:
    return NotFound("You have no memory with this id.", code="memory_not_found")


@dataclass(frozen=True)
class Snapshot:
    """Some of a user's memories, as they stood at one revision."""

    revision: list[Row]
    memories: dict[str, Memory]

    def get(self, memory_id: str) -> Memory:
        if memory_id not in self.memories:
            raise missing()
        return self.memories[memory_id]

    def facts(self) -> "Snapshot":
        """A copy without the summaries."""
        return Snapshot(
            self.revision, {key: each for key, each in self.memories.items() if each.kind != "summary"}
        )

    def can_pin(self, memory: Memory, settings: Settings) -> bool:
        others = [each for each in self.memories.values() if each.pinned and each.id != memory.id]
        return sum(map(prompt_tokens, [*others, memory])) <= pinned_allowance(settings)


@dataclass(frozen=True)
class Memories:
    """One user's memories. `guard` starts every batch that writes: a run's fence, or a job's claim."""

    db: Database
    settings: Settings
    owner: str
    guard: Sequence[Statement] = ()

    @property
    def prefix(self) -> str:
        return memory_prefix(self.owner)

    @property
    def embedder(self) -> Embeddings | None:
        return embedder(self.settings)

    def snapshot(self, *conditions: str, **params: Any) -> Snapshot:
        """Those that meet any of the conditions. With no condition, all."""
        conditions = conditions or ("true",)
        chosen = (
            Statement(f"{_SELECT} AND {each}", {"prefix": self.prefix, **params}) for each in conditions
        )
        revision, *found = self.db.batch(revisions.select(self.owner), *chosen)
        values = (row["value"] for rows in found for row in rows)
        return Snapshot(revision, {value["id"]: Memory.model_validate(value) for value in values})

    def get(self, memory_id: str) -> Memory:
        return self.snapshot(BY_ID, key=scrub(memory_id)).get(memory_id)

    def history(self, memory_id: str, *, limit: int = 50, before: int | None = None) -> versions.History:
        """Also of a memory that was retired or has expired."""
        found = versions.history(self.db, self.owner, scrub(memory_id), limit=limit, before=before)
        if not found.versions:
            raise missing()
        return found

    def cited(self, *memories: Memory) -> list[Memory]:
        return sources.cited(self.db, self.owner, memories)

    def tombstones(self) -> Tombstones:
        return Tombstones.from_rows(self.owner, self.db.batch(Tombstones.select_all(self.owner))[0])

    def tombstones_about(self, texts: Iterable[str], message_ids: Iterable[str | None] = ()) -> Tombstones:
        [rows] = self.db.batch(Tombstones.select_about(self.owner, texts, message_ids))
        return Tombstones.from_rows(self.owner, rows)

    def add(self, memory: Memory) -> Memory:
        """Stores what the user gave, as it is."""
        memory = memory.checked()
        statements = self.write_statements([memory, *sources.recording(self.owner, memory, FROM_API)])
        if memory.pinned:
            self._add_pinned(memory, statements)
        else:
            self.db.batch(*self.guard, *statements)
        return memory

    @retry_on_conflict()
    def _add_pinned(self, memory: Memory, statements: Sequence[Statement]) -> None:
        known = self.snapshot(PINNED)
        self._check_pin(known, memory)
        self.commit(known, statements)

    @retry_on_conflict()
    def learn(self, memory: Memory, origin: Origin, *, replaces: str | None = None) -> Memory:
        """Stores what a model heard, and gives what now holds. Saying it twice stores it once."""
        memory = memory.checked()
        known, timeline = self.snapshot(PINNED, BY_ID, key=scrub(replaces)), Timeline(self.db, self.owner)
        stones = self.tombstones_about([memory.content, origin.quote])
        origin = quotes.without_deleted(origin, memory.content, stones)
        old = (
            known.facts().get(replaces)
            if replaces
            else self.about_the_same(timeline, known, memory, origin, stones)
        )
        new = self.apply(timeline, known, memory, old, origin)
        self.commit(known, self.write_statements(timeline.writes()))
        return new

    def about_the_same(
        self, timeline: Timeline, known: Snapshot, heard: Memory, origin: Origin, stones: Tombstones
    ) -> Memory | None:
        """The fact that has these words, or once had them. `known` may be ahead of what is stored."""
        earlier = timeline.tombstones(stones).replaced_in(heard.content)
        stored = self.snapshot(SAME_WORDING, BY_ID, content=heard.content, key=earlier).memories
        facts = {
            key: each
            for key, each in (stored | known.facts().memories).items()
            if key not in timeline.retired
        }
        if duplicate := next((each for each in facts.values() if each.says_the_same_as(heard)), None):
            return duplicate
        current = facts.get(earlier or "")
        return (
            current
            if current and current.scope == heard.scope and timeline.goes_back(current, origin)
            else None
        )

    def apply(
        self, timeline: Timeline, known: Snapshot, heard: Memory, old: Memory | None, origin: Origin
    ) -> Memory:
        """What holds after a model has heard this of `old`. It never unpins, and pins only while there is room."""
        new = heard.model_copy(update={"source": origin.source})
        if old is not None:
            said = new.model_dump(include={"content", "scope", "kind", "expires_at"})
            new = old.changed(**said, source=new.source, pinned=old.pinned or heard.pinned)
        if new.pinned and not (old and old.pinned) and not known.can_pin(new, self.settings):
            new = new.model_copy(update={"pinned": False})
        if old is None:
            timeline.add(new, origin)
        elif new.says_the_same_as(old):
            amends = (new.pinned != old.pinned or new.expires_at) and not timeline.is_late(old, origin)
            timeline.repeat(old, origin)
            if not amends:
                return old
            new = old.changed(pinned=new.pinned, kind=new.kind, expires_at=new.expires_at)
            timeline.amend(new)
        elif timeline.is_late(old, origin):
            timeline.backdate(old, new, origin)
            return old
        else:
            timeline.supersede(old, new, origin)
        return new

    @retry_on_conflict()
    def correct(self, memory_id: str, changes: Mapping[str, Any]) -> Memory:
        """Other words, or another scope, are a new version."""
        known = self.snapshot(PINNED, BY_ID, key=scrub(memory_id))
        old = known.get(memory_id)
        of_thread = old.kind == "summary" and old.source.thread_id
        if of_thread and changes.get("kind", "summary") != "summary":
            raise Invalid(
                "A thread's summary is rewritten as the thread goes on, so its kind cannot change. "
                "Add a new memory instead."
            )
        if old.kind == "plan" and changes.get("kind", "plan") != "plan":
            changes = {"expires_at": None, **changes}
        new = old.changed(**changes).checked()
        if new.pinned and not (old.pinned and prompt_tokens(new) <= prompt_tokens(old)):
            self._check_pin(known, new)
        timeline = Timeline(self.db, self.owner)
        if of_thread or new.says_the_same_as(old):
            timeline.amend(new)
        else:
            new = new.changed(source=FROM_API.source)
            timeline.supersede(old, new, FROM_API)
        self.commit(known, self.write_statements(timeline.writes()))
        return new

    @retry_on_conflict()
    def delete(self, memory_id: str, asked_in: Origin | None = None) -> Memory:
        """With all its versions. Also deletes what is kept of a memory that was retired or has expired."""
        known = self.snapshot(BY_ID, key=scrub(memory_id))
        states = versions.states(self.db, self.owner, scrub(memory_id))
        if not states:
            raise missing()
        writes: list[Memory | Statement] = []
        if facts := [each for each in states if each.kind != "summary"]:
            writes += forgetting.after_deleting(self.db, self.owner, facts, asked_in)
        self.commit(known, self.write_statements([*writes, *versions.erasing(self.owner, memory_id)]))
        return states[0]

    def write_statements(self, writes: Sequence[Memory | Statement]) -> list[Statement]:
        """In the same order. Calls the embedding model, if there is one, once for all the memories."""
        entries = {id(each): each.entry(self.owner) for each in writes if isinstance(each, Memory)}
        embed(self.embedder, list(entries.values()))
        parts = (writing(entries[id(each)]) if isinstance(each, Memory) else [each] for each in writes)
        return [statement for part in parts for statement in part]

    def commit(self, known: Snapshot, statements: Sequence[Statement], *, advance: bool = True) -> None:
        self.db.batch(
            *self.guard, *revisions.compare_and_swap(self.owner, known.revision, advance=advance), *statements
        )

    def _check_pin(self, known: Snapshot, memory: Memory) -> None:
        if not known.can_pin(memory, self.settings):
            raise Invalid(
                "Pinned memories are in every prompt, and this one would not fit. Unpin or shorten one.",
                code="too_many_pinned",
            )

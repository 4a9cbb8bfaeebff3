"""Adding, correcting and deleting memories, for the API and for the agent's tools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.embeddings import Embeddings

from threadkeep.errors import Invalid, NotFound
from threadkeep.memory import revisions
from threadkeep.memory.facts import (
    FROM_API,
    Memory,
    Origin,
    delete_statement,
    now,
    source_statement,
    summary_id,
)
from threadkeep.memory.recall import pinned_allowance, prompt_tokens
from threadkeep.memory.revisions import retry_on_conflict
from threadkeep.memory.search import PINNED
from threadkeep.memory.similarity import denies, key_terms
from threadkeep.memory.tombstones import Tombstones
from threadkeep.models.embeddings import embedder
from threadkeep.settings import Settings
from threadkeep.storage.database import Database, Row, Statement
from threadkeep.storage.scoping import memory_prefix
from threadkeep.storage.store_items import LIVE, embed, writing
from threadkeep.text import digest, scrub

_ALL = f"SELECT value FROM store s WHERE prefix = %(prefix)s AND {LIVE}"
_SOURCES = """
SELECT thread_key, message FROM threadkeep.memory_sources
WHERE prefix = %(prefix)s AND key = %(key)s AND thread_key <> ''
"""


@dataclass(frozen=True)
class Snapshot:
    """A user's memories as they stood at one revision."""

    revision: list[Row]
    memories: dict[str, Memory]

    def get(self, memory_id: str) -> Memory:
        if memory_id not in self.memories:
            raise NotFound("You have no memory with this id.", code="memory_not_found")
        return self.memories[memory_id]

    def facts(self) -> "Snapshot":
        """A copy without the summaries."""
        facts = {each.id: each for each in self.memories.values() if each.kind != "summary"}
        return replace(self, memories=facts)

    def duplicate_of(self, memory: Memory) -> Memory | None:
        """One in the same words, for the same scope."""
        return next((each for each in self.memories.values() if each.says_the_same_as(memory)), None)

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

    def snapshot(self, where: str = "true", **params: Any) -> Snapshot:
        chosen = Statement(f"{_ALL} AND ({where})", {"prefix": self.prefix, **params})
        revision, rows = self.db.batch(revisions.select(self.owner), chosen)
        return Snapshot(revision, {row["value"]["id"]: Memory.model_validate(row["value"]) for row in rows})

    def get(self, memory_id: str) -> Memory:
        return self.snapshot("key = %(key)s", key=scrub(memory_id)).get(memory_id)

    def tombstones(self) -> Tombstones:
        return Tombstones.from_rows(self.owner, self.db.batch(Tombstones.select_all(self.owner))[0])

    def add(self, memory: Memory) -> Memory:
        """Stores what the user gave, as it is."""
        memory = memory.checked()
        statements = self.save_statements([(memory, None, FROM_API)])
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
        """Stores what a model heard. Saying it twice stores it once, so a tool call can be repeated."""
        memory = memory.model_copy(update={"source": origin.source}).checked()
        known = self.snapshot()
        old = known.facts().get(replaces) if replaces else known.facts().duplicate_of(memory)
        new = self.merged(known, memory, old)
        forgetting = self._forget_removed(known, old, new) if old else []
        self.commit(known, [*self.save_statements([(new, old, origin)]), *forgetting])
        return new

    def merged(self, known: Snapshot, heard: Memory, old: Memory | None) -> Memory:
        """What to store for a fact that a model heard. It never unpins, and pins only while there is room."""
        if old is not None:
            kept = {"id": old.id, "created_at": old.created_at, "pinned": old.pinned or heard.pinned}
            heard = heard.model_copy(update=kept)
            if heard.says_the_same_as(old) and heard.pinned == old.pinned and not heard.expires_at:
                return old
        if heard.pinned and not (old and old.pinned) and not known.can_pin(heard, self.settings):
            return heard.model_copy(update={"pinned": False})
        return heard

    @retry_on_conflict()
    def correct(self, memory_id: str, changes: Mapping[str, Any]) -> Memory:
        """What a correction removes is forgotten, as if it had been deleted."""
        known = self._with_summaries(memory_id)
        old = known.get(memory_id)
        if old.kind == "summary" and old.source.thread_id and changes.get("kind", "summary") != "summary":
            raise Invalid(
                "A thread's summary is rewritten as the thread goes on, so its kind cannot change. "
                "Add a new memory instead."
            )
        update = {**changes, "updated_at": now()}
        if old.kind == "plan" and changes.get("kind", "plan") != "plan":
            update.setdefault("expires_at", None)
        new = old.model_copy(update=update).checked()
        if new.pinned and not (old.pinned and prompt_tokens(new) <= prompt_tokens(old)):
            self._check_pin(known, new)
        saving = self.save_statements([(new, old, FROM_API)])
        self.commit(known, [*saving, *self._forget_removed(known, old, new)])
        return new

    @retry_on_conflict()
    def delete(self, memory_id: str, asked_in: Origin | None = None) -> Memory:
        known = self._with_summaries(memory_id)
        old = known.get(memory_id)
        forgetting = self._forget(known, old, asked_in=asked_in) if old.kind != "summary" else []
        self.commit(known, [*forgetting, delete_statement(self.owner, old.id)])
        return old

    def write_statements(self, memories: Sequence[Memory]) -> list[Statement]:
        """Calls the embedding model, if there is one."""
        entries = [memory.entry(self.owner) for memory in memories]
        embed(self.embedder, entries)
        return [statement for entry in entries for statement in writing(entry)]

    def save_statements(self, changes: Sequence[tuple[Memory, Memory | None, Origin]]) -> list[Statement]:
        """For each new memory, the one that it replaces and where it was said."""
        written = self.write_statements([new for new, old, _ in changes if new is not old])
        return written + [source_statement(self.prefix, new.id, origin) for new, _, origin in changes]

    def commit(self, known: Snapshot, statements: Sequence[Statement], *, advance: bool = True) -> None:
        self.db.batch(
            *self.guard, *revisions.compare_and_swap(self.owner, known.revision, advance=advance), *statements
        )

    def _with_summaries(self, memory_id: str) -> Snapshot:
        where = f"key = %(key)s OR value ->> 'kind' = 'summary' OR {PINNED}"
        return self.snapshot(where, key=scrub(memory_id))

    def _check_pin(self, known: Snapshot, memory: Memory) -> None:
        if not known.can_pin(memory, self.settings):
            raise Invalid(
                "Pinned memories are in every prompt, and this one would not fit. Unpin or shorten one.",
                code="too_many_pinned",
            )

    def _forget_removed(self, known: Snapshot, old: Memory, new: Memory) -> list[Statement]:
        """Forgets what a correction removes or denies."""
        if old.kind == "summary":
            return []
        if denies(new.content, old.content):
            return self._forget(known, old)
        removed = key_terms(old.content) - key_terms(new.content)
        return self._forget(known, old, correction=new.content) if removed else []

    def _forget(
        self, known: Snapshot, old: Memory, *, correction: str = "", asked_in: Origin | None = None
    ) -> list[Statement]:
        sources = self.db.rows(_SOURCES, prefix=self.prefix, key=old.id)
        if asked_in is not None:
            sources.append({"thread_key": asked_in.thread_key, "message": digest(asked_in.message_id)})
        tombstone = Tombstones.of(self.owner, old.content, correction, (row["message"] for row in sources))
        # A thread where the fact was said may have it in any words, so its summary goes whole.
        tainted = {summary_id(row["thread_key"]) for row in sources}
        statements, shortened = tombstone.insert_statements(), []
        for summary in known.memories.values():
            if summary.kind != "summary":
                continue
            content = "" if summary.id in tainted else tombstone.without(summary.content)
            if not content:
                statements.append(delete_statement(self.owner, summary.id))
            elif content != summary.content:
                shortened.append(summary.model_copy(update={"content": content, "updated_at": now()}))
        return statements + self.write_statements(shortened)

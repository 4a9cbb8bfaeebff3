"""Reads the new messages of one thread into its summary and the user's facts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from langchain_core.language_models import BaseChatModel

from threadkeep.aws.telemetry import logger
from threadkeep.errors import Invalid
from threadkeep.memory.dialogue import Line
from threadkeep.memory.editing import Memories, Snapshot
from threadkeep.memory.extraction import Change, extract
from threadkeep.memory.facts import MAX_CONTENT, Memory, Origin, delete_statement, now, summary_id
from threadkeep.memory.grounding import grounded_memory, grounded_summary, is_supported
from threadkeep.memory.recall import prompt_tokens
from threadkeep.memory.redaction import redact, without_secrets
from threadkeep.memory.revisions import retry_on_conflict
from threadkeep.memory.search import find
from threadkeep.memory.similarity import is_assent, letters_and_digits
from threadkeep.memory.tombstones import Tombstones
from threadkeep.models.tokens import estimate
from threadkeep.storage.database import Statement

PASSAGE_TOKENS = 6000
KNOWN_TOKENS = 6000
# An answer is context for what the user says next, and its end is what the user replies to.
_ANSWER_ENDS = 1000

_MARKED = """
SELECT replace(mark::text, '-', '') AS mark FROM threadkeep.memory_marks
WHERE owner = %(owner)s AND mark = ANY(%(marks)s::uuid[])
"""
_MARK = """
INSERT INTO threadkeep.memory_marks SELECT %(owner)s, unnest(%(marks)s::uuid[]), %(thread_key)s
ON CONFLICT DO NOTHING
"""
_SAID_LATER = "SELECT key FROM threadkeep.memory_sources WHERE prefix = %(prefix)s AND said_at > %(until)s"


@dataclass(frozen=True)
class Passage:
    """Messages for one call to the model, and the answer just before them."""

    lines: list[Line]
    preceding: Line | None


@dataclass(frozen=True)
class Reader:
    """The thread's unread messages were said between `since`, if that is known, and `until`."""

    memories: Memories
    model: BaseChatModel
    thread_key: str
    thread_id: str
    since: datetime | None
    until: datetime

    def unread(self, pages: Iterable[Sequence[Line]]) -> list[Passage]:
        """`pages` run from the newest to the oldest, and are fetched only as far as the last message read."""
        lines: list[Line] = []
        read: set[str] = set()
        for page in pages:
            lines[:0] = page
            rows = self.memories.db.rows(
                _MARKED, owner=self.memories.owner, marks=[line.mark for line in page]
            )
            read.update(row["mark"] for row in rows)
            if page and page[0].mark in read:
                break
        return list(_passages(lines, read))

    @retry_on_conflict(tries=3)
    def read(self, passage: Passage) -> None:
        """What is learned and the marks of what was read commit together, so a crash repeats neither."""
        memories = self.memories
        known = memories.snapshot()
        deleted = memories.tombstones()
        overruling = deleted.deleted_after(self.since)
        said = [line.text for line in passage.lines if line.role == "user"]
        deleted = deleted.not_restated(said, self.since)
        lines = list(_redacted(passage, overruling, deleted))
        spoken = [line for line in lines if line.role != "tool" and line.text]
        facts: list[Statement] = []
        summary: list[Statement] = []
        if spoken:
            old = known.memories.get(summary_id(self.thread_key))
            shown = self._relevant(known, spoken)
            findings = extract(self.model, spoken, shown, old.content if old else "", self.until.date())
            facts = self._fact_statements(known, findings.changes, lines, overruling)
            borne_out = grounded_summary(findings.summary, lines, old.content if old else "", shown)
            content = deleted.without(without_secrets(borne_out))
            summary = self._summary_statements(known, content, old, spoken[-1])
        marks = [line.mark for line in passage.lines]
        mark = Statement(_MARK, {"owner": memories.owner, "thread_key": self.thread_key, "marks": marks})
        # A delete that has read the summaries must not miss this one, so any write advances the revision.
        memories.commit(known, [*facts, *summary, mark], advance=bool(facts or summary))

    def _relevant(self, known: Snapshot, spoken: Sequence[Line]) -> list[Memory]:
        """All facts if they fit, since "I moved to Berlin" shares no word with "Lives in Paris"."""
        facts = list(known.facts().memories.values())
        facts.sort(key=lambda memory: (memory.pinned, memory.updated_at), reverse=True)
        if sum(map(prompt_tokens, facts)) > KNOWN_TOKENS:
            said = "\n".join(line.text for line in spoken if line.role == "user")
            found = find(self.memories.db, self.memories.owner, self.memories.embedder, query=said, limit=80)
            ranks = {memory.id: rank for rank, memory in enumerate(found.memories)}
            facts.sort(key=lambda memory: ranks.get(memory.id, len(ranks)))
        left = KNOWN_TOKENS
        return [memory for memory in facts if left > 0 and (left := left - prompt_tokens(memory)) >= 0]

    def _fact_statements(
        self, known: Snapshot, changes: Sequence[Change], lines: Sequence[Line], overruling: Tombstones
    ) -> list[Statement]:
        memories = self.memories
        # Threads are read in any order, and an old one must not undo what the user said since.
        newer = {
            row["key"] for row in memories.db.rows(_SAID_LATER, prefix=memories.prefix, until=self.until)
        }
        working = known.facts()
        saved: list[tuple[Memory, Memory | None, Origin]] = []
        retired: list[Statement] = []
        for change in changes:
            source = _quoted(change.quote, lines)
            old = None if change.action == "add" else working.memories.get(change.id or "")
            if source is None or (old and old.id in newer and change.action != "leave"):
                continue
            if not is_supported(change, source, lines, old):
                logger.info("Left out a change that its quote does not support")
                continue
            origin = self._origin(source)
            if change.action in ("retire", "leave"):
                if old and change.action == "leave":
                    saved.append((old, old, origin))
                elif old:
                    retired.append(delete_statement(memories.owner, working.memories.pop(old.id).id))
            elif (fact := _fact(change, lines)) and not overruling.match(fact.content):
                old = old or working.duplicate_of(fact)
                new = memories.merged(working, fact.model_copy(update={"source": origin.source}), old)
                working.memories[new.id] = new
                saved.append((new, old, origin))
        return memories.save_statements(saved) + retired

    def _summary_statements(
        self, known: Snapshot, content: str, old: Memory | None, last: Line
    ) -> list[Statement]:
        origin = self._origin(last)
        blank = Memory(id=summary_id(self.thread_key), content="", kind="summary")
        update = {"content": content[:MAX_CONTENT], "source": origin.source, "updated_at": now()}
        try:
            summary = (old or blank).model_copy(update=update).checked()
        except Invalid:
            return []
        if summary.pinned and not known.can_pin(summary, self.memories.settings):
            summary = summary.model_copy(update={"pinned": False})
        return self.memories.write_statements([summary])

    def _origin(self, line: Line) -> Origin:
        return Origin("schedule", self.thread_key, self.thread_id, line.message_id, self.until)


def _passages(lines: Sequence[Line], read: set[str]) -> Iterator[Passage]:
    """Cut only before a user's message, so that an answer stays with the tool results that it drew on."""
    passage, size, answer = Passage([], None), 0, None
    for line in lines:
        if line.mark not in read:
            cost = 0 if line.role == "tool" else estimate(_shortened(line))
            if passage.lines and size + cost > PASSAGE_TOKENS * (1 if line.role == "user" else 3):
                yield passage
                passage, size = Passage([], None), 0
            if not passage.lines:
                passage = Passage([], answer if line.role == "user" and is_assent(line.text) else None)
            passage.lines.append(line)
            size += cost
        if line.role == "assistant" and line.text:
            answer = line
    if passage.lines:
        yield passage


def _shortened(line: Line) -> str:
    if line.role == "user" or len(line.text) <= 2 * _ANSWER_ENDS:
        return line.text
    return f"{line.text[:_ANSWER_ENDS]} … {line.text[-_ANSWER_ENDS:]}"


def _redacted(passage: Passage, overruling: Tombstones, deleted: Tombstones) -> Iterator[Line]:
    """Without secrets, and without the exchanges and sentences that speak of a deleted fact."""
    withheld = False
    for line in [passage.preceding, *passage.lines] if passage.preceding else passage.lines:
        if line.role == "user":
            withheld = overruling.came_from(line.message_id)
        if line.role == "tool":
            yield line
        elif not withheld:
            text = _shortened(replace(line, text=redact(line.text)))
            yield replace(line, text=(overruling if line.role == "user" else deleted).without(text))


def _quoted(quote: str, lines: Sequence[Line]) -> Line | None:
    words = letters_and_digits(quote)
    said = (line for line in lines if line.role == "user")
    return next((line for line in said if words and words in letters_and_digits(line.text)), None)


def _fact(change: Change, lines: Sequence[Line]) -> Memory | None:
    try:
        options = change.model_dump(include={"pinned", "scope", "expires_on"})
        return grounded_memory(lines, change.content or "", change.kind, **options)
    except Invalid as refusal:
        logger.info("Left out a fact", code=refusal.code)
        return None

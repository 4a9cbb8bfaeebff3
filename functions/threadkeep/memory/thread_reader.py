"""Reads the new messages of one thread into its summary and the user's facts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from langchain_core.language_models import BaseChatModel

from threadkeep.aws.telemetry import logger
from threadkeep.errors import Invalid
from threadkeep.memory.dialogue import Line
from threadkeep.memory.editing import BY_ID, LATEST_FACTS, Memories, Snapshot
from threadkeep.memory.extraction import Change, extract
from threadkeep.memory.facts import MAX_CONTENT, Memory, Origin, summary_id
from threadkeep.memory.grounding import grounded_memory, grounded_summary, is_supported, rewords
from threadkeep.memory.passages import Passage, passages, redacted
from threadkeep.memory.recall import prompt_tokens
from threadkeep.memory.redaction import without_secrets
from threadkeep.memory.revisions import retry_on_conflict
from threadkeep.memory.search import PINNED, find
from threadkeep.memory.similarity import key_terms, other_subject
from threadkeep.memory.timeline import forgetting, quotes, sources, versions
from threadkeep.memory.timeline.statements import Timeline
from threadkeep.memory.tombstones import Tombstone, Tombstones
from threadkeep.storage.database import Statement

KNOWN_TOKENS = 6000
# More than fit in those tokens.
_MOST_KNOWN = 500

_MARKED = """
SELECT replace(mark::text, '-', '') AS mark FROM threadkeep.memory_marks
WHERE owner = %(owner)s AND mark = ANY(%(marks)s::uuid[])
"""
_MARK = """
INSERT INTO threadkeep.memory_marks SELECT %(owner)s, unnest(%(marks)s::uuid[]), %(thread_key)s
ON CONFLICT DO NOTHING
"""
_BEGUN = "SELECT created_at FROM threadkeep.threads WHERE thread_key = %(thread_key)s"


@dataclass(frozen=True)
class Claim:
    """A change that the model proposed, and a message that it rests on. It has a `fact` if it adds or updates."""

    change: Change
    fact: Memory | None
    line: Line
    origin: Origin


@dataclass(frozen=True)
class Reader:
    """The thread's unread messages were said between `since`, if that is known, and `until`."""

    memories: Memories
    model: BaseChatModel
    thread_key: str
    thread_id: str
    since: datetime | None
    until: datetime

    def unread(self, lines: Sequence[Line]) -> list[Passage]:
        rows = self.memories.db.rows(_MARKED, owner=self.memories.owner, marks=[line.mark for line in lines])
        return list(passages(lines, {row["mark"] for row in rows}))

    @retry_on_conflict(tries=3)
    def read(self, passage: Passage) -> None:
        """What is learned and the marks of what was read commit together, so a crash repeats neither."""
        memories = self.memories
        known = memories.snapshot(
            PINNED, BY_ID, LATEST_FACTS, key=summary_id(self.thread_key), limit=_MOST_KNOWN
        )
        learned = memories.write_statements(list(self._learn(known, passage)))
        marks = [line.mark for line in passage.lines]
        mark = Statement(_MARK, {"owner": memories.owner, "thread_key": self.thread_key, "marks": marks})
        # A delete that has read the summaries must not miss this one, so any write advances the revision.
        memories.commit(known, [*learned, mark], advance=bool(learned))

    def _learn(self, known: Snapshot, passage: Passage) -> Iterator[Memory | Statement]:
        memories, old = self.memories, known.memories.get(summary_id(self.thread_key))
        so_far = old.content if old else ""
        told = [line for line in (passage.preceding, *passage.lines) if line and line.role != "tool"]
        stones = memories.tombstones_about(
            [so_far, *(line.text for line in told)], (line.message_id for line in told)
        )
        ended = self._not_restated(stones, passage)
        lines = list(redacted(passage, stones, ended, self.since))
        spoken = [line for line in lines if line.role != "tool" and line.text]
        if not spoken:
            return
        so_far, times = ended.in_summary_of(self.thread_key).without(so_far), self._times(lines)
        shown = self._relevant(known, spoken)
        stated = {each.id: each.said_at for each in shown}
        stated |= sources.last_said(memories.db, memories.owner, stated)
        last = self._origin(spoken[-1], times)
        findings = extract(self.model, spoken, shown, so_far, last.time.astimezone(UTC).date(), stated)

        # The model may have used other words than the messages.
        stones += memories.tombstones_about(
            [findings.summary, *(each.content or "" for each in findings.changes)]
        )
        timeline, working = Timeline(memories.db, memories.owner), known.facts()
        working.memories.update({each.id: each for each in shown})
        claims = self._claims(findings.changes, working, lines, times)
        for claim in claims:
            self._apply(claim, timeline, working, lines, stones)
        yield from timeline.writes()

        ended = self._not_restated(timeline.tombstones(stones), passage).in_summary_of(self.thread_key)
        ended += Tombstones(memories.owner, list(self._perhaps_replaced(spoken, times, shown, stated)))
        found = [claim.fact.content for claim in claims if claim.fact]
        content = without_secrets(grounded_summary(findings.summary, lines, so_far, shown, found))
        content = forgetting.without_replaced(ended.deleted().without(content), ended.replaced())
        yield from self._summary(known, content, old, last)

    def _not_restated(self, stones: Tombstones, passage: Passage) -> Tombstones:
        for line in passage.lines:
            if line.role == "user":
                stones = stones.not_restated(
                    [quotes.asserted(line.text)], line.said_at or self.since, line.message_id
                )
        return stones

    def _perhaps_replaced(
        self,
        lines: Sequence[Line],
        times: dict[str, datetime],
        facts: Sequence[Memory],
        stated: dict[str, datetime],
    ) -> Iterator[Tombstone]:
        """Each clause that begins as a newer fact does, and ends otherwise.

        A model that sees "I live in Paris" dated before "Lives in Berlin" may propose nothing, and still summarise it.
        """
        for line in (line for line in lines if line.role == "user"):
            newer = [
                (each.content, key_terms(each.content))
                for each in facts
                if stated[each.id] > times[line.mark]
            ]
            for clause in quotes.statements_in(line.text) if newer else ():
                said = key_terms(clause)
                for fact, terms in newer:
                    alike = len(terms) <= 2 * len(terms & said) < 2 * min(len(terms), len(said))
                    if alike and other_subject(clause) == other_subject(fact):
                        yield Tombstone.of(self.memories.owner, clause, fact)

    def _times(self, lines: Sequence[Line]) -> dict[str, datetime]:
        """By mark. A message with no date gets the earliest that it can have, so that it undoes nothing newer."""
        earliest = self.since or self.memories.db.rows(_BEGUN, thread_key=self.thread_key)[0]["created_at"]
        times = {}
        for line in lines:
            times[line.mark] = line.said_at or earliest
            earliest = max(earliest, times[line.mark])
        return times

    def _relevant(self, known: Snapshot, spoken: Sequence[Line]) -> list[Memory]:
        """All facts if they fit, since "I moved to Berlin" shares no word with "Lives in Paris"."""
        facts = list(known.facts().memories.values())
        facts.sort(key=lambda memory: (memory.pinned, memory.updated_at), reverse=True)
        if sum(map(prompt_tokens, facts)) > KNOWN_TOKENS:
            said = "\n".join(line.text for line in spoken if line.role == "user")
            found = find(self.memories.db, self.memories.owner, self.memories.embedder, query=said, limit=80)
            facts = list(
                {each.id: each for each in (*found.memories, *facts) if each.kind != "summary"}.values()
            )
        left = KNOWN_TOKENS
        return [memory for memory in facts if left > 0 and (left := left - prompt_tokens(memory)) >= 0]

    def _claims(
        self, changes: Sequence[Change], known: Snapshot, lines: Sequence[Line], times: dict[str, datetime]
    ) -> list[Claim]:
        """Those that the conversation bears out, in the order in which they were said."""
        claims = []
        for change in changes:
            old = None if change.action == "add" else known.memories.get(change.id or "")
            fact = _fact(change, lines) if change.action in ("add", "update") else None
            if not (stated := fact or (old if change.action in ("retire", "leave") else None)):
                continue
            content = "" if change.action == "retire" else stated.content
            for line in quotes.quoted_lines(change.quote, content, lines):
                if is_supported(change, line, lines, old):
                    quote = quotes.quote_of(content, line.text, change.quote)
                    claims.append(Claim(change, fact, line, replace(self._origin(line, times), quote=quote)))
                else:
                    logger.info("Left out a change that its quote does not support")
        return sorted(claims, key=lambda claim: (claim.origin.time, lines.index(claim.line)))

    def _apply(
        self, claim: Claim, timeline: Timeline, working: Snapshot, lines: Sequence[Line], stones: Tombstones
    ) -> None:
        change, line = claim.change, claim.line
        old = None if change.action == "add" else working.memories.get(change.id or "")
        if (fact := claim.fact or old) is None:
            return
        origin = quotes.without_deleted(claim.origin, fact.content, stones)
        if change.action == "retire":
            timeline.retire(fact, origin)
            if fact.id in timeline.retired:
                del working.memories[fact.id]
        elif change.action == "leave":
            timeline.repeat(fact, origin)
        else:
            old = old or self.memories.about_the_same(timeline, working, fact, origin, stones)
            # What was replaced may still take its place in the history.
            against = stones.deleted() if old and timeline.is_late(old, origin) else stones
            overruled = against.deleted_after(line.said_at or self.since, line.message_id).match(fact.content)
            # It may also hold again, in whatever words the user says so.
            barred = stones.deleted() if rewords(change, line, lines) else stones
            if not overruled and not barred.forbid(
                fact.content, quotes.exchange(lines, line), line.message_id
            ):
                new = self.memories.apply(timeline, working, fact, old, origin)
                working.memories[new.id] = new

    def _summary(
        self, known: Snapshot, content: str, old: Memory | None, origin: Origin
    ) -> list[Memory | Statement]:
        blank = Memory(id=summary_id(self.thread_key), content="", kind="summary")
        try:
            summary = (old or blank).changed(content=content[:MAX_CONTENT], source=origin.source).checked()
        except Invalid:
            return []
        if summary.pinned and not known.can_pin(summary, self.memories.settings):
            summary = summary.model_copy(update={"pinned": False})
        return [versions.resuming(self.memories.owner, summary.id), summary]

    def _origin(self, line: Line, times: dict[str, datetime]) -> Origin:
        return Origin("schedule", self.thread_key, self.thread_id, line.message_id, times[line.mark])


def _fact(change: Change, lines: Sequence[Line]) -> Memory | None:
    try:
        options = change.model_dump(include={"pinned", "scope", "expires_on"})
        return grounded_memory(lines, change.content or "", change.kind, **options)
    except Invalid as refusal:
        logger.info("Left out a fact", code=refusal.code)
        return None

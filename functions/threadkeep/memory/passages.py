"""Cuts a thread's unread messages into passages for the memory model, and takes out what it may not see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from threadkeep.memory.dialogue import Line
from threadkeep.memory.redaction import redact
from threadkeep.memory.similarity import is_assent
from threadkeep.memory.tombstones import Tombstones
from threadkeep.models.tokens import estimate

PASSAGE_TOKENS = 6000
# An answer is context for what the user says next, and its end is what the user replies to.
_ANSWER_ENDS = 1000


@dataclass(frozen=True)
class Passage:
    """Messages for one call to the model, and the answer just before them."""

    lines: list[Line]
    preceding: Line | None


def passages(lines: Sequence[Line], read: set[str]) -> Iterator[Passage]:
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


def redacted(
    passage: Passage, stones: Tombstones, ended: Tombstones, since: datetime | None
) -> Iterator[Line]:
    """Without secrets, and without the exchanges and sentences that speak of a deleted fact.

    The user's own words about a replaced fact stay: they have their date, and may hold other facts. Answers lose
    every fact that has `ended`.
    """
    withheld = False
    for line in [passage.preceding, *passage.lines] if passage.preceding else passage.lines:
        unwanted = ended
        if line.role == "user":
            unwanted = stones.deleted().deleted_after(line.said_at or since, line.message_id)
            withheld = unwanted.came_from(line.message_id)
        if line.role == "tool":
            yield line
        elif not withheld:
            yield replace(
                line, text=unwanted.without(_shortened(replace(line, text=redact(line.text, *line.earlier))))
            )

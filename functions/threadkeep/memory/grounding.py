"""Turns a model's claim into a memory, if the conversation bears it out. For the tools and the job alike."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise

from threadkeep.errors import Invalid
from threadkeep.memory.dialogue import Line
from threadkeep.memory.facts import Kind, Memory, now
from threadkeep.memory.similarity import comes_from_tools, is_assent

_ALLERGY = re.compile(r"allerg|anaphyla|coeliac|celiac|过敏|過敏", re.IGNORECASE)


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


def _end_of(day: str | None) -> datetime | None:
    """A day late, so that the day is over in every time zone."""
    try:
        last = date.fromisoformat((day or "")[:10])
    except ValueError:
        return None
    return datetime.combine(min(last, now().date() + timedelta(days=3650)) + timedelta(days=2), time(), UTC)

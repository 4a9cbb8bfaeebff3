"""A conversation as memory reads it: who said what."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from langchain_core.messages import BaseMessage

from threadkeep.models.replies import visible_text
from threadkeep.text import digest, scrub

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant", "tool": "tool"}
_OWN_TOOLS = ("remember", "forget")


@dataclass(frozen=True)
class Line:
    """`mark` is recorded once the message has been read. `earlier` is what `redact` needs of the two before it."""

    role: str
    text: str
    message_id: str | None = None
    mark: str = ""
    said_at: datetime | None = None
    earlier: tuple[str, ...] = field(default=(), compare=False, repr=False)


def lines_of(messages: Iterable[BaseMessage], thread_key: str = "") -> list[Line]:
    """Leaves out system messages, reasoning, and the replies of the memory tools.

    A message with no id is known by its thread and by how often its text came before, so give all or none.
    """
    lines = []
    earlier: tuple[str, ...] = ()
    repeats: Counter[str] = Counter()
    for message in messages:
        if role := role_of(message):
            repeats[text := scrub(str(message.text))] += 1
            lines.append(line := replace(line_of(message, role, thread_key, repeats[text]), earlier=earlier))
            if role != "tool" and line.text:
                earlier = (line.text, *earlier[:1])
    return lines


def line_of(message: BaseMessage, role: str, thread_key: str, repeats: int) -> Line:
    """`repeats` counts the messages with this text, up to and including this one."""
    mark = digest(message.id or [thread_key, repeats], role, scrub(str(message.text)))
    return Line(role, scrub(visible_text(message)), message.id, mark)


def role_of(message: BaseMessage) -> str | None:
    """None for a message that is no part of the conversation."""
    role = _ROLES.get(message.type)
    return None if role == "tool" and message.name in _OWN_TOOLS else role

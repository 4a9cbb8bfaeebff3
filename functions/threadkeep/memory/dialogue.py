"""A conversation as memory reads it: who said what."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from langchain_core.messages import BaseMessage

from threadkeep.models.replies import visible_text
from threadkeep.text import digest, scrub

_ROLES = {"human": "user", "ai": "assistant", "tool": "tool"}
_OWN_TOOLS = ("remember", "forget")


@dataclass(frozen=True)
class Line:
    """`mark` is recorded once the message has been read."""

    role: str
    text: str
    message_id: str | None = None
    mark: str = ""
    said_at: datetime | None = None


def lines_of(messages: Iterable[BaseMessage], thread_key: str = "") -> list[Line]:
    """Leaves out system messages, reasoning, and the replies of the memory tools.

    A message with no id is known by its thread and by how often its text came before, so give all or none.
    """
    lines = []
    repeats: Counter[str] = Counter()
    for message in messages:
        role, text = _ROLES.get(message.type), scrub(str(message.text))
        if role and not (role == "tool" and message.name in _OWN_TOOLS):
            repeats[text] += 1
            mark = digest(message.id or [thread_key, repeats[text]], role, text)
            lines.append(Line(role, scrub(visible_text(message)), message.id, mark))
    return lines

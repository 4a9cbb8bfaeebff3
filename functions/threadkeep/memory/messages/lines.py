"""The lines that the memory job is to read: those of every branch, oldest first, each with its own date."""

from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import BaseMessage

from threadkeep.memory.dialogue import Line, line_of
from threadkeep.memory.messages.changes import Conversation, Said, spoken_before
from threadkeep.memory.messages.state import as_message, content_of
from threadkeep.memory.messages.stored import Walk
from threadkeep.memory.similarity import is_assent
from threadkeep.storage.database import Database


@dataclass
class _Dialogue(Conversation):
    """Also keeps what a line needs to know of the messages around it."""

    thread_key: str = ""
    lines: dict[tuple[str, str], Line] = field(default_factory=dict)
    # The answer that a "yes" agrees to, on its own branch.
    agreed: dict[tuple[str, str], Line] = field(default_factory=dict)

    def note(self, said: Said, messages: list[Any], place: int) -> None:
        super().note(said, messages, place)
        self.lines.setdefault((said.key, said.text), self._line(said.message, said.role, messages, place))
        if said.role == "user" and is_assent(said.text):
            for before in range(place - 1, -1, -1):
                message = as_message(messages[before])
                if message is not None and message.type == "human":
                    break
                if message is not None and message.type == "ai" and message.text:
                    self.agreed[said.key, said.text] = self._line(message, "assistant", messages, before)
                    break

    def _line(self, message: BaseMessage, role: str, messages: list[Any], place: int) -> Line:
        same = () if message.id else (content_of(each) == message.content for each in messages[:place])
        line = line_of(message, role, self.thread_key, 1 + sum(same))
        return line if role == "tool" else replace(line, earlier=spoken_before(messages, place))


def lines_after(db: Database, thread_key: str, checkpoint_id: str | None) -> tuple[list[Line], str]:
    """Those that are newer than this checkpoint, with their tool results, and the newest checkpoint."""
    dialogue, newest = _walked(db, thread_key, checkpoint_id)
    if checkpoint_id and any(map(_needs_the_past, dialogue.said)):
        dialogue, newest = _walked(db, thread_key, None)
    lines: list[Line] = []
    dates = {dialogue.lines[each.key, each.text].mark: each.said_at for each in dialogue.said}
    last_answer = None
    for said in dialogue.said:
        answer = dialogue.agreed.get((said.key, said.text))
        if answer and answer.mark != last_answer:
            lines.append(replace(answer, said_at=dates.get(answer.mark, said.said_at)))
        lines.append(replace(dialogue.lines[said.key, said.text], said_at=said.said_at))
        if said.role == "assistant" and said.text:
            last_answer = lines[-1].mark
    return lines, newest


def _walked(db: Database, thread_key: str, after: str | None) -> tuple[_Dialogue, str]:
    dialogue, walk = _Dialogue(thread_key=thread_key), Walk(db, thread_key, after)
    walk.add_all(dialogue)
    return dialogue, walk.place


def _needs_the_past(said: Said) -> bool:
    """Whether only the earlier checkpoints can tell when the user first said this."""
    return said.role == "user" and (said.may_be_repeat or (said.keeps_date and bool(said.replaces)))

"""The stream mode `messages`, in which each event holds all of a message so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from langchain_core.messages import AIMessageChunk, BaseMessage, BaseMessageChunk, message_chunk_to_message

from threadkeep.runs.events import Event, Outbox

# A message is sent again once it has grown by this share, so its events come to about 50 times its size at most.
_GROWTH = 0.02

AsEvent = Callable[[str, Any], Event]


@dataclass
class _Growing:
    sent: BaseMessageChunk | None = None
    chunks_sent: int = 0
    unsent: list[BaseMessageChunk] = field(default_factory=list)


@dataclass
class _Partial:
    """A draft, which a later state of the same message replaces."""

    message: BaseMessageChunk
    as_event: AsEvent

    def absorb(self, later: Self) -> bool:
        self.message = later.message
        return True

    def event(self) -> Event:
        return self.as_event("messages/partial", [message_chunk_to_message(self.message)])


class WholeMessages:
    def __init__(self, outbox: Outbox, as_event: AsEvent) -> None:
        self._outbox, self._as_event = outbox, as_event
        self._announced: set[str | None] = set()
        self._growing: dict[str | None, _Growing] = {}

    def add(self, message: BaseMessage, metadata: Any) -> None:
        if message.id not in self._announced:
            self._announced.add(message.id)
            self._outbox.add(self._as_event("messages/metadata", {message.id: {"metadata": metadata}}))
        if not isinstance(message, BaseMessageChunk):
            self._growing.pop(message.id, None)
            self._outbox.add(self._as_event("messages/complete", [message]))
            return
        growing = self._growing.setdefault(message.id, _Growing())
        growing.unsent.append(message)
        is_last = isinstance(message, AIMessageChunk) and message.chunk_position == "last"
        if is_last or len(growing.unsent) >= growing.chunks_sent * _GROWTH:
            self._send(message.id, growing)

    def catch_up(self) -> None:
        """Sends what was held back, since a node may end a message without saying so."""
        for message_id, growing in self._growing.items():
            if growing.unsent:
                self._send(message_id, growing)

    def _send(self, message_id: str | None, growing: _Growing) -> None:
        first, *rest = [growing.sent, *growing.unsent] if growing.sent else growing.unsent
        growing.sent = first + rest if rest else first
        growing.chunks_sent += len(growing.unsent)
        growing.unsent = []
        self._outbox.add_draft(message_id, _Partial(growing.sent, self._as_event))

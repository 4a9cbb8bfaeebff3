"""Joins neighbouring chunks of a streamed message, so that one event holds many tokens.

Clients add chunks up themselves, by rules that differ between Python and JavaScript. So chunks are joined only
if they differ in nothing but their text, and all else in them means the same when it is said once.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

from langchain_core.messages import AIMessageChunk

from threadkeep.runs.events import Event, Outbox

# Keeps an event far below the limit on its size.
MAX_CHARACTERS = 50_000

_FIELDS = ("content", "additional_kwargs", "tool_call_chunks")
# Where providers put the text that grows.
_TEXTS = {
    "content",
    "text",
    "reasoning_content",
    "reasoning",
    "thinking",
    "args",
    "arguments",
    "partial_json",
}
# What tells the items of a list apart, and so is not added up.
_LABELS = {"index", "type", "id"}
_SAID_ONCE = {"model_provider", "output_version"}
# Stands in a chunk's shape for one of its texts.
_TEXT = object()


class _NotJoinable(Exception):
    pass


class Joiner:
    """Puts message chunks in an outbox. `as_event` takes a name, and a chunk with its metadata."""

    def __init__(self, outbox: Outbox, as_event: Callable[[str, Any], Event]) -> None:
        self._outbox, self._as_event = outbox, as_event
        # The ids of messages whose content has been a list.
        self._in_blocks: set[str | None] = set()

    def add(self, name: str, message: Any, metadata: Any) -> bool:
        """False, and nothing is added, unless it is a chunk that can share an event with its neighbours."""
        if not isinstance(message, AIMessageChunk):
            return False
        if isinstance(message.content, list):
            self._in_blocks.add(message.id)
        elif message.content and message.id in self._in_blocks:
            # JavaScript makes a block of each such string.
            return False
        if chunks := Chunks.of(message, metadata, partial(self._as_event, name)):
            self._outbox.add_draft((name, message.id), chunks)
        return chunks is not None


class Chunks:
    """One chunk or more, as the shape that they share and the pieces of each text in it."""

    def __init__(self, shape: Any, texts: list[str], metadata: Any, as_event: Callable[[Any], Event]) -> None:
        self.shape, self.metadata, self._as_event = shape, metadata, as_event
        self.pieces, self.size = [texts], sum(map(len, texts))

    @classmethod
    def of(cls, message: Any, metadata: Any, as_event: Callable[[Any], Event]) -> Self | None:
        """None for a message that must be sent as it is."""
        if type(message) is not AIMessageChunk or not message.id or message.model_extra:
            return None
        if message.name or message.usage_metadata or message.chunk_position:
            return None
        if not _SAID_ONCE.issuperset(message.response_metadata):
            return None
        texts: list[str] = []
        try:
            shape = {name: _shape(name, getattr(message, name), texts) for name in _FIELDS}
        except _NotJoinable:
            return None
        shape |= {"id": message.id, "response_metadata": dict(message.response_metadata)}
        return cls(shape, texts, metadata, as_event) if texts else None

    def absorb(self, later: Self) -> bool:
        if later.metadata is not self.metadata or later.shape != self.shape:
            return False
        if self.size + later.size > MAX_CHARACTERS:
            return False
        self.pieces += later.pieces
        self.size += later.size
        return True

    def event(self) -> Event:
        texts = map("".join, zip(*self.pieces, strict=True))
        return self._as_event((AIMessageChunk(**_filled(self.shape, texts)), self.metadata))


def _shape(name: str, value: Any, texts: list[str]) -> Any:
    """A copy of the value, less the texts that it adds to `texts`."""
    kind = type(value)
    if kind is dict:
        return {key: _shape(key, item, texts) for key, item in value.items()}
    if kind is list:
        return [_item_shape(item, texts) for item in value] if len(value) < 2 else _refuse()
    if value is None or (kind is str and not value):
        return value
    if kind is not str or name not in _TEXTS:
        _refuse()
    texts.append(value)
    return _TEXT


def _item_shape(item: Any, texts: list[str]) -> dict[str, Any]:
    """An item with no index is appended to its list, where one with an index is added to the item before it."""
    index = item.get("index") if type(item) is dict else None
    if not (type(index) is int or (type(index) is str and index.startswith("lc_"))):
        _refuse()
    return {key: value if key in _LABELS else _shape(key, value, texts) for key, value in item.items()}


def _refuse() -> Any:
    raise _NotJoinable


def _filled(shape: Any, texts: Iterator[str]) -> Any:
    if type(shape) is dict:
        return {key: _filled(item, texts) for key, item in shape.items()}
    if type(shape) is list:
        return [_filled(item, texts) for item in shape]
    return next(texts) if shape is _TEXT else shape

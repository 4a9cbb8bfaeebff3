"""Turns a model's chunks into the protocol's message events: a start, blocks that grow by deltas, and a finish."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks

Json = dict[str, Any]

# For each kind of block that grows: the field that does, and the type of its deltas.
GROWING = {
    "text": ("text", "text-delta"),
    "reasoning": ("reasoning", "reasoning-delta"),
    "tool_call_chunk": ("args", "tool-call-delta"),
}
# A message's content may list these too. They are read from its tool calls instead.
_CALLS = ("tool_call", "tool_call_chunk", "invalid_tool_call")


@dataclass
class _Block:
    index: int
    start: Json
    pieces: list[str] = field(default_factory=list)

    def finished(self, whole: list[Json]) -> Json:
        """`whole` are the blocks of the finished message, which may have gained citations or a signature."""
        kind, text = self.start["type"], "".join(self.pieces)
        if kind != "tool_call_chunk":
            same = (each for each in whole if each["type"] == kind and each.get(kind) == text)
            return next(same, {"type": kind, kind: text})
        call = {"id": self.start["id"], "name": self.start["name"]}
        try:
            return {"type": "tool_call", **call, "args": json.loads(text or "{}")}
        except ValueError:
            return {"type": "invalid_tool_call", **call, "args": text, "error": "The arguments are not JSON."}


class StreamedMessage:
    """Every event names the message, since that is how the Python SDK tells parallel ones apart."""

    def __init__(self, message_id: str) -> None:
        self.id, self.ended = message_id, False
        self._chunks: list[AIMessageChunk] = []
        self._blocks: list[_Block] = []
        # The blocks that a chunk can still add to, by type and by the provider's own index.
        self._growing: dict[Hashable, _Block] = {}

    def start(self, node: str | None) -> Json:
        return self._event("message-start", role="ai", metadata={"langgraph_node": node})

    def add(self, message: AIMessage) -> Iterator[Json]:
        """Takes a chunk, or the whole message."""
        for content in _growing_blocks(message):
            yield from self._grow(content)
        if not isinstance(message, AIMessageChunk):
            yield from self._finish(message)
            return
        self._chunks.append(message)
        if message.chunk_position == "last":
            yield from self._finish(add_ai_message_chunks(*self._chunks))

    def cut_off(self) -> Json:
        self.ended = True
        return self._event("error", message="The message was cut off.", code="cut_off")

    def _grow(self, content: Json) -> Iterator[Json]:
        kind, key = content["type"], (content["type"], content.get("index"))
        name, delta = GROWING[kind]
        piece, block, is_call = content.get(name) or "", self._growing.get(key), kind == "tool_call_chunk"
        if is_call and block and content["id"] and block.start["id"] not in (None, content["id"]):
            block = None
        if block is None:
            if not (piece or is_call):
                return
            call = {"id": content["id"], "name": content["name"]} if is_call else {}
            block = self._growing[key] = _Block(len(self._blocks), {"type": kind, **call, name: ""})
            self._blocks.append(block)
            yield self._event("content-block-start", index=block.index, content=dict(block.start))
        elif is_call:
            block.start |= {part: block.start[part] or content[part] for part in ("id", "name")}
        if piece:
            block.pieces.append(piece)
            yield self._event("content-block-delta", index=block.index, delta={"type": delta, name: piece})

    def _finish(self, message: AIMessage) -> Iterator[Json]:
        self.ended, self._chunks = True, []
        whole = [dict(each) for each in message.content_blocks]
        for block in self._blocks:
            yield self._event("content-block-finish", index=block.index, content=block.finished(whole))
        # Images and the like come whole.
        others = [each for each in whole if each["type"] not in (*GROWING, *_CALLS)]
        for index, content in enumerate(others, len(self._blocks)):
            yield self._event("content-block-start", index=index, content=content)
            yield self._event("content-block-finish", index=index, content=content)
        usage = {"usage": message.usage_metadata} if message.usage_metadata else {}
        yield self._event("message-finish", **usage, metadata=message.response_metadata)

    def _event(self, event: str, **fields: Any) -> Json:
        return {"event": event, "id": self.id, **fields}


def _growing_blocks(message: AIMessage) -> list[Json]:
    blocks = [dict(each) for each in message.content_blocks if each["type"] in ("text", "reasoning")]
    # LangChain overlooks this in the messages of OpenAI's client.
    reasoning = message.additional_kwargs.get("reasoning_content")
    if isinstance(reasoning, str) and all(each["type"] != "reasoning" for each in blocks):
        blocks.insert(0, {"type": "reasoning", "reasoning": reasoning})
    calls: list[Any]
    if isinstance(message, AIMessageChunk):
        calls = message.tool_call_chunks
    else:
        valid = [{**each, "args": json.dumps(each["args"], default=str)} for each in message.tool_calls]
        calls = [{**each, "index": index} for index, each in enumerate([*valid, *message.invalid_tool_calls])]
        blocks = [{**each, "index": index} for index, each in enumerate(blocks)]
    return blocks + [{"id": None, "name": None, **each, "type": "tool_call_chunk"} for each in calls]

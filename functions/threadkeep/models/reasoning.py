"""Keeps what a Chat Completions server wants back with each reply, and `ChatOpenAI` drops.

DeepSeek and Kimi want `reasoning_content`; Gemini wants each tool call's `extra_content`. They ride in the
message's `additional_kwargs`, so they are stored with the thread and outlast a pause.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from threadkeep.models.call_ids import StreamedCalls
from threadkeep.models.tokens import estimate

_REASONING, _EXTRA = "reasoning_content", "extra_content"
# By the call's id, which an approver's edit does not change.
_CALL_EXTRAS = "tool_call_extra_content"
_PIECE_EXTRAS = "_piece_extra_content"
# Another server may refuse these fields, so they go back only to the one that gave them.
SERVER = "reasoning_server"
# What the Responses API wants back: see `response_items`.
ITEMS = "response_items"


def keep(raw: dict[str, Any], reply: BaseMessage, server: str) -> None:
    kept = _fields(raw)
    if extras := {call["id"]: call[_EXTRA] for call in raw.get("tool_calls") or [] if call.get(_EXTRA)}:
        kept[_CALL_EXTRAS] = extras
    if kept:
        reply.additional_kwargs.update(kept)
        reply.response_metadata[SERVER] = server


def keep_from_delta(delta: dict[str, Any], chunk: BaseMessage) -> None:
    """Pass the chunk through a `Stream` next: only that knows which call a piece belongs to."""
    chunk.additional_kwargs.update(_fields(delta))
    if any(extras := [piece.get(_EXTRA) for piece in delta.get("tool_calls") or []]):
        chunk.additional_kwargs[_PIECE_EXTRAS] = extras


def _fields(raw: dict[str, Any]) -> dict[str, Any]:
    kinds = {_REASONING: str, _EXTRA: dict}
    return {name: raw[name] for name, kind in kinds.items() if isinstance(raw.get(name), kind)}


class Stream:
    """One streamed reply. Adding chunks up joins their strings, so all but the reasoning must be said only once."""

    def __init__(self, server: str) -> None:
        self._server, self._calls, self._said = server, StreamedCalls(), set[str]()

    def mend(self, chunk: BaseMessage) -> None:
        if not isinstance(chunk, AIMessageChunk):
            return
        kept = chunk.additional_kwargs
        pieces = zip(self._calls.mend(chunk), kept.pop(_PIECE_EXTRAS, ()), strict=False)
        if extras := {call_id: extra for call_id, extra in pieces if extra and self._is_new(call_id)}:
            kept[_CALL_EXTRAS] = extras
        if _EXTRA in kept and not self._is_new(_EXTRA):
            del kept[_EXTRA]
        if kept.keys() & {_REASONING, _EXTRA, _CALL_EXTRAS} and self._is_new(SERVER):
            chunk.response_metadata[SERVER] = self._server

    def _is_new(self, name: str) -> bool:
        new = name not in self._said
        self._said.add(name)
        return new


def send_back(messages: Sequence[BaseMessage], sent: Sequence[dict[str, Any]], server: str) -> None:
    """`sent` is `messages` as the request has them."""
    replies = [pair for pair in zip(messages, sent, strict=True) if isinstance(pair[0], AIMessage)]
    for reply, raw in replies:
        if reply.response_metadata.get(SERVER, server) == server:
            raw.update(_fields(reply.additional_kwargs))
            extras = reply.additional_kwargs.get(_CALL_EXTRAS) or {}
            for call in raw.get("tool_calls") or []:
                if call.get("id") in extras:
                    call[_EXTRA] = extras[call["id"]]
    # A server that wants the field wants it on every reply, also those that code or another model wrote.
    if any(_REASONING in raw for _, raw in replies):
        for _, raw in replies:
            raw.setdefault(_REASONING, "")


def reasoning_tokens(message: BaseMessage) -> int:
    """What a reply's reasoning adds to later prompts. Of an encrypted block, only its usage tells the size."""
    if not isinstance(message, AIMessage):
        return 0
    if (ITEMS in message.additional_kwargs or reasoning_blocks(message)) and message.usage_metadata:
        return message.usage_metadata.get("output_token_details", {}).get("reasoning") or 0
    return estimate(_fields(message.additional_kwargs).get(_REASONING, ""))


def reasoning_blocks(message: BaseMessage) -> list[dict[str, Any]]:
    """The same, from the APIs that put it in the content."""
    blocks = message.content if isinstance(message.content, list) else []
    kinds = ("reasoning", "reasoning_content", "thinking", "redacted_thinking")
    return [each for each in blocks if isinstance(each, dict) and each.get("type") in kinds]

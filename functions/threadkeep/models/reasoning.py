"""Keeps what a Chat Completions server wants back with each reply, and `ChatOpenAI` drops.

DeepSeek and Kimi want `reasoning_content`; Gemini wants each tool call's `extra_content`. They ride in the
message's `additional_kwargs`, so they are stored with the thread and outlast a pause.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from threadkeep.compat.chat_models import OpenAIHooks
from threadkeep.errors import Unavailable
from threadkeep.models.call_ids import StreamedCalls, own_id
from threadkeep.models.tokens import estimate
from threadkeep.text import digest

_REASONING, _EXTRA = "reasoning_content", "extra_content"
# By the call's id, which an approver's edit does not change.
_CALL_EXTRAS = "tool_call_extra_content"
_PIECE_EXTRAS = "_piece_extra_content"
# Another server may refuse these fields, so they go back only to the one that gave them.
SERVER = "reasoning_server"
# What the Responses API wants back: see `response_items`.
ITEMS = "response_items"


class KeepsReasoning(OpenAIHooks):
    """Goes before `ChatOpenAI` among the bases, or before a provider's class that shares its base."""

    @property
    def _server(self) -> str:
        """A digest, since a thread's owner can read its messages' metadata."""
        return digest((self.root_client or self.root_async_client).base_url.host)[:8]

    def build_request(self, messages: list[BaseMessage], **options: Any) -> dict[str, Any]:
        payload = super().build_request(messages, **options)
        if "messages" not in payload:
            return payload
        server, pairs = self._server, zip(messages, payload["messages"], strict=True)
        replies = [(reply, raw) for reply, raw in pairs if isinstance(reply, AIMessage)]
        for reply, raw in replies:
            if reply.response_metadata.get(SERVER, server) == server:
                raw.update(_kept_fields(reply.additional_kwargs))
                extras = reply.additional_kwargs.get(_CALL_EXTRAS) or {}
                for call in raw.get("tool_calls") or []:
                    if call.get("id") in extras:
                        call[_EXTRA] = extras[call["id"]]
        # A server that wants the field wants it on every reply, also those that code or another model wrote.
        if any(_REASONING in raw for _, raw in replies):
            for _, raw in replies:
                raw.setdefault(_REASONING, "")
        return payload

    def parse_reply(self, response: Any, *args: Any, **options: Any) -> ChatResult:
        # Some gateways report an overloaded provider with status 200.
        if not (choices := _as_dict(response).get("choices")):
            raise Unavailable("The model's reply was not a chat completion.", code="model_bad_reply")
        replies = [_as_dict(choice)["message"] for choice in choices]
        for reply in replies:
            # A call's `extra_content` is kept under its id.
            taken: set[str] = set()
            for call in map(_as_dict, _as_dict(reply).get("tool_calls") or []):
                call["id"] = own_id(call.get("id"), taken)
        result: ChatResult = super().parse_reply(response, *args, **options)
        for reply, generation in zip(replies, result.generations, strict=True):
            raw = reply if isinstance(reply, dict) else reply.model_dump(warnings=False)
            kept, calls = _kept_fields(raw), raw.get("tool_calls") or []
            if extras := {call["id"]: call[_EXTRA] for call in calls if call.get(_EXTRA)}:
                kept[_CALL_EXTRAS] = extras
            if kept:
                generation.message.additional_kwargs.update(kept)
                generation.message.response_metadata[SERVER] = self._server
        return result

    def parse_chunk(self, chunk: dict[str, Any], *args: Any, **options: Any) -> Any:
        choices = chunk.get("choices") or chunk.get("chunk", {}).get("choices")
        delta = (choices[0].get("delta") if choices else None) or {}
        pieces = delta.get("tool_calls") or []
        for piece in pieces:
            # A signature may come in a piece of its own.
            piece["function"] = piece.get("function") or {}
        if made := super().parse_chunk(chunk, *args, **options):
            made.message.additional_kwargs.update(_kept_fields(delta))
            # For the `_Stream`: only that knows which call a piece belongs to.
            if any(extras := [piece.get(_EXTRA) for piece in pieces]):
                made.message.additional_kwargs[_PIECE_EXTRAS] = extras
        return made

    @contextmanager
    def streaming_reply(self) -> Iterator[Callable[[BaseMessage], None]]:
        """Surrounds one stream, sync or async, and gives the function that mends each of its chunks."""
        yield _Stream(self._server).mend

    def _stream(self, *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        with self.streaming_reply() as mend:
            for chunk in super()._stream(*args, **options):
                mend(chunk.message)
                yield chunk

    async def _astream(self, *args: Any, **options: Any) -> AsyncIterator[ChatGenerationChunk]:
        with self.streaming_reply() as mend:
            async for chunk in super()._astream(*args, **options):
                mend(chunk.message)
                yield chunk


def _as_dict(part: Any) -> dict[str, Any]:
    """The SDK gives a reply as objects, and a raw request as dicts."""
    return part if isinstance(part, dict) else getattr(part, "__dict__", {})


def _kept_fields(raw: dict[str, Any]) -> dict[str, Any]:
    kinds = {_REASONING: str, _EXTRA: dict}
    return {name: raw[name] for name, kind in kinds.items() if isinstance(raw.get(name), kind)}


class _Stream:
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


def reasoning_tokens(message: BaseMessage) -> int:
    """What a reply's reasoning adds to later prompts. Of an encrypted block, only its usage tells the size."""
    if not isinstance(message, AIMessage):
        return 0
    if (ITEMS in message.additional_kwargs or reasoning_blocks(message)) and message.usage_metadata:
        return message.usage_metadata.get("output_token_details", {}).get("reasoning") or 0
    return estimate(_kept_fields(message.additional_kwargs).get(_REASONING, ""))


def reasoning_blocks(message: BaseMessage) -> list[dict[str, Any]]:
    """The same, from the APIs that put it in the content."""
    blocks = message.content if isinstance(message.content, list) else []
    kinds = ("reasoning", "reasoning_content", "thinking", "redacted_thinking")
    return [each for each in blocks if isinstance(each, dict) and each.get("type") in kinds]

"""Gives each tool call of a reply an id of its own. Some servers give none, or one id to several calls.

An id that comes again in a later reply is left alone: a result answers the reply just before it.
"""

import json
import secrets
import string
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk
from langchain_core.outputs import LLMResult

from threadkeep.errors import Unavailable

# Content blocks that repeat a call, and the key of its id there.
_ID_KEYS = {
    "function_call": "call_id",
    "custom_tool_call": "call_id",
    "tool_use": "id",
    "tool_call": "id",
    "tool_call_chunk": "id",
    "invalid_tool_call": "id",
}


def own_id(given: object, taken: set[str]) -> str:
    """`given` if it will do. Adds the id to `taken`."""
    if not (isinstance(given, str) and given.strip()) or given in taken:
        # Nine letters and digits is the strictest form that a server asks for.
        given = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
    taken.add(given)
    return given


def give_ids(reply: AIMessage) -> None:
    taken: set[str] = set()
    blocks = _call_blocks(reply)
    calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
    for call in calls:
        given = call.get("id")
        call["id"] = own_id(given, taken)
        _rename_first(blocks, given, call["id"])


def _call_blocks(message: AIMessage) -> list[dict[str, Any]]:
    blocks = message.content if isinstance(message.content, list) else []
    return [each for each in blocks if isinstance(each, dict) and each.get("type") in _ID_KEYS]


def _rename_first(blocks: list[dict[str, Any]], old: str | None, new: str) -> None:
    """Takes the block off the list, so that the next call with that id finds the next one."""
    for place, block in enumerate(blocks):
        if (block.get(key := _ID_KEYS[block["type"]]) or None) == (old or None):
            blocks.pop(place)[key] = new
            return


@dataclass
class _Call:
    id: str
    index: int
    given_id: str | None
    name: str | None
    arguments: str = ""
    named_again: bool = False

    @property
    def is_whole(self) -> bool:
        try:
            return isinstance(json.JSONDecoder(strict=False).raw_decode(self.arguments.lstrip())[0], dict)
        except ValueError:
            return False

    def settle_name(self, piece: ToolCallChunk) -> None:
        """The same name and id again may start the next call or close this one. Only more arguments tell."""
        if (piece["args"] or "").strip():
            if self.named_again and not piece["name"]:
                piece["name"], piece["id"] = self.name, self.given_id
        elif piece["name"] == self.name and (not piece["id"] or piece["id"] == self.given_id):
            piece["name"], self.named_again = None, self.is_whole

    def ends_before(self, piece: ToolCallChunk) -> bool:
        """Some servers give every call the same index, or none."""
        if not piece["name"]:
            return False
        return bool(piece["id"] and self.given_id and piece["id"] != self.given_id) or self.is_whole


class StreamedCalls:
    """The calls of one streamed reply. Its chunks are mended as they pass, so all who add them up agree."""

    def __init__(self) -> None:
        self._open: dict[int | None, _Call] = {}
        self._all: list[_Call] = []
        self._ids: set[str] = set()
        self._indexes: set[int] = set()

    def mend(self, chunk: AIMessageChunk) -> list[str]:
        """Returns the id of the call that each of the chunk's pieces belongs to."""
        before, blocks = [dict(piece) for piece in chunk.tool_call_chunks], _call_blocks(chunk)
        ids = [self._mend(piece, blocks) for piece in chunk.tool_call_chunks]
        if before != chunk.tool_call_chunks:
            parsed = AIMessageChunk(content="", tool_call_chunks=chunk.tool_call_chunks)
            chunk.tool_calls, chunk.invalid_tool_calls = parsed.tool_calls, parsed.invalid_tool_calls
        return ids

    def cut_off(self) -> set[str]:
        """The ids of calls whose arguments began and did not end."""
        return {call.id for call in self._all if call.arguments.strip() and not call.is_whole}

    def _mend(self, piece: ToolCallChunk, blocks: list[dict[str, Any]]) -> str:
        index = piece.get("index")
        if known := self._open.get(index):
            known.settle_name(piece)
        given = piece.get("id")
        if known is None or known.ends_before(piece):
            place = max(self._indexes, default=-1) + 1 if index is None or index in self._indexes else index
            self._indexes.add(place)
            known = self._open[index] = _Call(own_id(given, self._ids), place, given, piece["name"])
            self._all.append(known)
            piece["id"] = known.id
            _rename_first(blocks, given, known.id)
        elif given and given != known.id:
            piece["id"] = known.id
        piece["index"] = known.index
        known.arguments += piece.get("args") or ""
        return known.id


class CallIds(BaseCallbackHandler):
    """Mends the replies of any model in a run, before the graph or a streaming client sees them."""

    run_inline = raise_error = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_chat_model = True

    def __init__(self) -> None:
        self._streams: dict[UUID, StreamedCalls] = {}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **details: Any) -> None:
        message = getattr(chunk, "message", None)
        if isinstance(message, AIMessageChunk) and message.tool_call_chunks:
            self._streams.setdefault(run_id, StreamedCalls()).mend(message)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        stream = self._streams.pop(run_id, None)
        cut_off = stream.cut_off() if stream else set()
        for choices in response.generations:
            for choice in choices:
                if isinstance(reply := getattr(choice, "message", None), AIMessage):
                    # LangChain completes such a call, so an amount of 300 could come out as 3.
                    if any(call["id"] in cut_off for call in reply.tool_calls):
                        raise Unavailable("The model's tool call was cut off.", code="model_bad_reply")
                    give_ids(reply)

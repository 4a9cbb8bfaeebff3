"""Joins the neighbouring text deltas of an OpenAI stream, as if the server had sent larger pieces."""

import json
from typing import Any, NamedTuple

_CHAT_TEXTS = ("content", "reasoning_content", "reasoning")
_RESPONSES_DELTAS = {
    "response.output_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning_summary_text.delta",
    "response.function_call_arguments.delta",
}
# These differ from one event to the next, and add nothing to the reply.
_PER_EVENT = ("created", "obfuscation", "sequence_number")


class _Delta(NamedTuple):
    """An event that only adds text. That has been taken out of `holder`, a part of `body`, where it was `key`."""

    head: bytes
    body: dict[str, Any]
    holder: dict[str, Any]
    key: str
    texts: list[str]
    own_fields: dict[str, Any]

    def frame(self) -> bytes:
        self.holder[self.key] = "".join(self.texts)
        return self.head + b"data: " + json.dumps(self.body | self.own_fields).encode()


def join(received: bytes) -> bytes:
    """Any stretch of a stream of server-sent events. What is not understood, or is cut off, stays as it is."""
    *frames, rest = received.split(b"\n\n")
    if len(frames) < 2:
        return received
    joined: list[bytes | _Delta] = []
    last = None
    for frame in frames:
        delta = _delta(frame)
        if delta and last and (delta.head, delta.key, delta.body) == (last.head, last.key, last.body):
            last.texts.extend(delta.texts)
        else:
            joined.append(delta or frame)
            last = delta
    return b"\n\n".join([*(each if isinstance(each, bytes) else each.frame() for each in joined), rest])


def _delta(frame: bytes) -> _Delta | None:
    head, _, data = frame.partition(b"data: ")
    if head and not (head.startswith(b"event: ") and head.find(b"\n") == len(head) - 1):
        return None
    try:
        body = json.loads(data.decode())
        if not (place := _place_of_text(body)):
            return None
        holder, key = place
        text = holder.pop(key)
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    own_fields = {name: body.pop(name) for name in _PER_EVENT if name in body}
    return _Delta(head, body, holder, key, [text], own_fields) if isinstance(text, str) else None


def _place_of_text(body: Any) -> tuple[dict[str, Any], str] | None:
    """None, or an error, unless the text is all that the event adds."""
    if body.get("type") in _RESPONSES_DELTAS:
        return None if body.get("logprobs") else (body, "delta")
    [choice] = body["choices"]
    if body.get("usage") or choice.get("finish_reason") or choice.get("logprobs"):
        return None
    delta = choice["delta"]
    [key] = [name for name, value in delta.items() if value and name != "role"]
    if key != "tool_calls":
        return (delta, key) if key in _CHAT_TEXTS else None
    [call] = delta[key]
    more = any(value for name, value in call.items() if name not in ("index", "type", "function"))
    if more or call["function"].get("name") or not isinstance(call["index"], int):
        return None
    return call["function"], "arguments"

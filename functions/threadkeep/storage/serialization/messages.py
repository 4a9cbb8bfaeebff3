"""A short way in and out for the messages that conversations are made of. It gives what the general way gives.

Each function gives None for a message that is in any way unusual, and the general way then takes it.
"""

from typing import Any

import ormsgpack
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2

from threadkeep.compat.json_values import packed_if_json

VALIDATE = "model_validate_json"
CLASSES = (AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage)

_FIELDS: dict[type, list[str]] = {cls: list(cls.model_fields) for cls in CLASSES}
_TYPES: dict[type, str] = {cls: cls.model_fields["type"].default for cls in CLASSES}
# What comes before and after the fields: a msgpack list of four, in which they are the third.
_START = {cls: ormsgpack.packb([cls.__module__, cls.__name__, None, None])[:-2] for cls in CLASSES}
_STARTS = tuple(_START.values())
_END = ormsgpack.packb(VALIDATE)
_BY_NAME = {cls.__name__: cls for cls in CLASSES}
_TEXT_OR_NONE = (str, type(None))
_CALL_KEYS = {"name", "args", "id", "type"}
_COUNTS = {"input_tokens", "output_tokens", "total_tokens"}
_set = object.__setattr__


def encoded(message: Any) -> ormsgpack.Ext | None:
    """For an instance of exactly one of `CLASSES`."""
    cls, fields = type(message), message.__dict__
    if [*fields] != _FIELDS[cls] or message.__pydantic_extra__ or not (packed := packed_if_json(fields)):
        return None
    return ormsgpack.Ext(EXT_PYDANTIC_V2, _START[cls] + packed + _END)


def rebuilt(data: bytes) -> BaseMessage | None:
    """From an extension's data. Without validation, where that would change nothing."""
    if not data.startswith(_STARTS):
        return None
    try:
        # Told that all keys are text, ormsgpack reuses them. It raises for any other key, and for an object.
        _, name, fields, _ = ormsgpack.unpackb(data)
    except ValueError:
        return None
    cls = _BY_NAME[name]
    if not (type(fields) is dict and [*fields] == _FIELDS[cls] and _is_valid(cls, fields)):
        return None
    message = object.__new__(cls)
    _set(message, "__dict__", fields)
    _set(message, "__pydantic_fields_set__", {*fields})
    _set(message, "__pydantic_extra__", {})
    _set(message, "__pydantic_private__", None)
    return message


def _is_valid(cls: type, fields: dict[str, Any]) -> bool:
    content = fields["content"]
    if not (
        (type(content) is str or (type(content) is list and {str, dict}.issuperset(map(type, content))))
        and type(fields["additional_kwargs"]) is type(fields["response_metadata"]) is dict
        and type(fields["type"]) is str
        and fields["type"] == _TYPES[cls]
        and type(fields["name"]) in _TEXT_OR_NONE
        and type(fields["id"]) in _TEXT_OR_NONE
    ):
        return False
    if cls is AIMessage:
        return _is_valid_reply(fields)
    if cls is RemoveMessage:
        return type(content) is str and not content
    return cls is not ToolMessage or (
        type(fields["tool_call_id"]) is type(fields["status"]) is str
        and fields["status"] in ("success", "error")
    )


def _is_valid_reply(fields: dict[str, Any]) -> bool:
    calls, invalid, usage = fields["tool_calls"], fields["invalid_tool_calls"], fields["usage_metadata"]
    return (
        type(calls) is type(invalid) is list
        and not invalid
        # With none of its own, LangChain would make calls of the provider's.
        and (all(map(_is_call, calls)) if calls else "tool_calls" not in fields["additional_kwargs"])
        and (usage is None or _is_usage(usage))
    )


def _is_call(call: Any) -> bool:
    return (
        type(call) is dict
        and call.keys() == _CALL_KEYS
        and type(call["name"]) is type(call["type"]) is str
        and call["type"] == "tool_call"
        and type(call["id"]) in _TEXT_OR_NONE
        and type(call["args"]) is dict
        and {str}.issuperset(map(type, call["args"]))
    )


def _is_usage(usage: Any) -> bool:
    if type(usage) is not dict or not usage.keys() >= _COUNTS:
        return False
    for key, value in usage.items():
        if key in _COUNTS:
            if type(value) is not int:
                return False
        elif type(value) is not dict or any(
            type(k) is not str or type(n) is not int for k, n in value.items()
        ):
            return False
    return True

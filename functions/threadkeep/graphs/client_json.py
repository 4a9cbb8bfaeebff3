"""A graph's values in the JSON form that LangGraph's clients read."""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Mapping
from typing import Any

from langgraph.types import Interrupt, Send
from pydantic import BaseModel

from threadkeep.storage.serialization.plain_data import numpy_data, plain
from threadkeep.text import scrub

_COORDINATES = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


def as_json(value: Any) -> Any:
    """Never fails: what JSON has no form for becomes text."""
    kind = type(value)
    # By far the most common, and asked first since the tests below are slow.
    if kind is str:
        return value if value.isascii() and "\0" not in value else scrub(value)
    if value is None or kind is int or kind is bool:
        return value
    if kind is dict:
        return {_key(key): as_json(item) for key, item in value.items()}
    if isinstance(value, int | str):
        return scrub(value)
    value = numpy_data(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_key(key): as_json(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return _in_order([as_json(item) for item in value])
    if isinstance(value, list | tuple | deque):
        return [as_json(item) for item in value]
    if isinstance(value, BaseModel):
        return as_json(value.model_dump(warnings=False))
    if isinstance(value, Interrupt):
        schema = {"response_schema": value.response_schema} if value.response_schema else {}
        return as_json({"id": value.id, "value": value.value, **schema})
    if isinstance(value, Send):
        return {"node": value.node, "input": as_json(value.arg)}
    if isinstance(value, BaseException):
        return {"error": type(value).__name__}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: as_json(getattr(value, each.name)) for each in dataclasses.fields(value)}
    try:
        return scrub(plain(value))
    except ValueError:
        return scrub(str(value))


def _in_order(items: list[Any]) -> list[Any]:
    """A set's own order differs between processes, and each part of a large reply may come from another."""
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=as_text)


def _key(key: Any) -> str:
    shown = as_json(key)
    return shown if isinstance(shown, str) else as_text(shown)


def as_text(data: Any) -> str:
    """One line. `data` is what `as_json` gives."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def checkpoint_of(config: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Where a config points, without whatever else it holds."""
    place = (config or {}).get("configurable", {})
    return {name: place[name] for name in _COORDINATES if name in place} or None

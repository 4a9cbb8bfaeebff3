"""Any value of a graph as JSON data."""

import base64
import json
import sys
from collections import deque
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic_core import to_jsonable_python


def plain(value: Any) -> Any:
    """Any value as JSON data, for showing to a person."""
    return _json_data(_spelt_out(value), _unknown)


def plain_as_first_released(value: Any) -> Any:
    """What version 0.1.0 made of bytes, sets and numpy values. The ids of its approvals depend on that."""
    try:
        return _json_data(value, str)
    except ValueError:
        return None


def _json_data(value: Any, fallback: Callable[[Any], Any]) -> Any:
    data = to_jsonable_python(value, fallback=fallback, bytes_mode="base64")
    # That leaves NaN and the infinities as floats, which jsonb refuses.
    return json.loads(json.dumps(data), parse_constant=str)


def _spelt_out(value: Any) -> Any:
    """Pydantic would give bytes in the alphabet of URLs, and a set in an order that differs between processes."""
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, dict):
        return {
            _spelt_out(key) if type(key) is bytes else key: _spelt_out(each) for key, each in value.items()
        }
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=json.dumps)
    if isinstance(value, list | tuple | deque):
        return [_spelt_out(each) for each in value]
    if (serializer := getattr(type(value), "__pydantic_serializer__", None)) is not None:
        # Its own JSON form hides what it should. But that takes bytes for UTF-8, and leaves sets unsorted.
        dumped = serializer.to_python(value, by_alias=True, warnings=False)
        return _spelt_out(dumped) if _holds(dumped, (bytes, bytearray, set, frozenset)) else value
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: _spelt_out(getattr(value, each.name)) for each in fields(value)}
    return value


def _holds(data: Any, kinds: tuple[type, ...]) -> bool:
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list | tuple) else ()
    return isinstance(data, kinds) or any(_holds(each, kinds) for each in parts)


def _unknown(value: Any) -> Any:
    """The text of a long numpy array leaves out its middle."""
    data = numpy_data(value)
    return str(value) if type(data) is type(value) else _spelt_out(data)


def numpy_data(value: Any) -> Any:
    """A numpy array or scalar in Python's own types; any other value as it is."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.ndarray | numpy.generic):
        return value
    # Python's dates have no nanoseconds, so those would come as integers.
    return (value.astype(str) if value.dtype.kind in "mM" else value).tolist()

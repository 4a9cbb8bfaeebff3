"""Turns a value that was edited as JSON back into the graph's own objects: the way back from `client_json`."""

import contextlib
import dataclasses
from collections import deque
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages, messages_from_dict
from pydantic import BaseModel, TypeAdapter, ValidationError

from threadkeep.graphs.client_json import as_json, as_text

Path = tuple[str | int, ...]
_COLLECTIONS = (list, tuple, set, frozenset, deque)


class Unfit(ValueError):
    """The part of a value at `path` cannot be held as it was written."""

    def __init__(self, path: Path, why: str) -> None:
        super().__init__(why)
        self.path, self.why = path, why


def same(one: Any, other: Any) -> bool:
    """For JSON. A browser writes 1.0 as 1, but true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def restored(given: Any, old: Any, path: Path, declared: Any = Any) -> Any:
    """What is unchanged stays the object that it was. What has changed takes the class of what it replaces.

    A new item of a list takes the class of its neighbours. With nothing to go by, `declared` is tried.
    """
    if old is None or (isinstance(old, (*_COLLECTIONS, Mapping)) and not old):
        # LangGraph does not enforce the declared type, and a state may be declared with any.
        with contextlib.suppress(Exception):
            return _checked(given, TypeAdapter(declared).validate_python(given), path)
    if same(as_json(old), given):
        return old
    if isinstance(old, BaseMessage):
        return as_message(given, path)
    if isinstance(old, _COLLECTIONS) and isinstance(given, list):
        items = _items(given, list(old), path)
        return items if type(old) is list else _built(type(old), items, given, path)
    if isinstance(old, Mapping) and isinstance(given, dict):
        return _entries(given, old, path)
    if (isinstance(old, BaseModel) or dataclasses.is_dataclass(old)) and isinstance(given, dict):
        fields = {
            name: restored(each, getattr(old, name, None), (*path, name)) for name, each in given.items()
        }
        return _built(type(old), fields, given, path)
    if type(old) is float and type(given) is int and abs(given) < 2**53:
        return float(given)
    if given is None or old is None or type(old) in (str, int, float, bool, list, dict):
        return given
    return _built(type(old), given, given, path)


def as_message(given: Any, path: Path) -> BaseMessage:
    try:
        if isinstance(given, dict) and "type" in given and "role" not in given and "content" in given:
            # This keeps every field in its place, as `convert_to_messages` does not.
            kind = {"user": "human", "assistant": "ai"}.get(given["type"], given["type"])
            [message] = messages_from_dict([{"type": kind, "data": {**given, "type": kind}}])
        else:
            [message] = convert_to_messages([given])
    except Exception:
        raise Unfit(path, 'is not a message, such as {"type": "human", "content": "Hello"}') from None
    if isinstance(message, RemoveMessage):
        raise Unfit(path, "is a removal. To remove a message, leave it out")
    message.id = message.id or str(uuid4())
    return message


def _items(given: list[Any], old: list[Any], path: Path) -> list[Any]:
    unchanged = {as_text(as_json(each)): each for each in old}
    return [
        unchanged[text]
        if (text := as_text(each)) in unchanged
        else restored(each, old[min(place, len(old) - 1)] if old else None, (*path, place))
        for place, each in enumerate(given)
    ]


def _entries(given: dict[str, Any], old: Mapping[Any, Any], path: Path) -> dict[Any, Any]:
    keys = {name: key for key in old for name in as_json({key: None})}
    alike = len({type(each) for each in old.values()}) == 1
    neighbour = next(iter(old.values())) if alike else None
    # Only a class is copied from a neighbour: a new number need not be a float because the others are.
    model = neighbour if isinstance(neighbour, BaseModel) or dataclasses.is_dataclass(neighbour) else None
    numbered = bool(old) and all(type(key) is int for key in old)
    return {
        keys.get(name, int(name) if numbered and name.isdecimal() else name): restored(
            each, old[keys[name]] if name in keys else model, (*path, name)
        )
        for name, each in given.items()
    }


def _built(kind: type, value: Any, given: Any, path: Path) -> Any:
    try:
        built: Any = TypeAdapter(kind).validate_python(value, by_name=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise Unfit((*path, *first["loc"]), f"does not fit {kind.__name__}: {first['msg']}") from None
    except Exception:
        raise Unfit(path, f"is a {kind.__name__}, which cannot be edited as JSON") from None
    return _checked(given, built, path)


def _checked(given: Any, built: Any, path: Path) -> Any:
    """A class may fill in its defaults, but not drop or change what was written."""
    shown = as_json(built)
    if isinstance(built, set | frozenset) and isinstance(given, list):
        given, shown = sorted(given, key=as_text), sorted(shown, key=as_text)
    _require_kept(given, shown, path)
    return built


def _require_kept(given: Any, held: Any, path: Path) -> None:
    if isinstance(given, dict) and isinstance(held, dict):
        for name, each in given.items():
            if name not in held:
                raise Unfit((*path, name), f"is not a field there. The fields are {', '.join(held)}")
            _require_kept(each, held[name], (*path, name))
    elif isinstance(given, list) and isinstance(held, list) and len(given) == len(held):
        for place, pair in enumerate(zip(given, held, strict=True)):
            _require_kept(*pair, (*path, place))
    elif not same(given, held):
        raise Unfit(path, f"would become {as_text(held)[:200]}. Write it that way, if that is what you mean")

"""Finds the `Decision`s that version 0.1.0 stored as plain dicts. As a dict, a rejection would be true.

A graph may also make such a dict on purpose, so whatever is written now says that it is not one of those.
"""

from typing import Any

from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_SINGLE_ARG

from threadkeep.storage.serialization import classes, encoding

NOT_FLATTENED = ("threadkeep", "exact")

_FIELDS = {"type", "args", "message", "value", "decided_by", "approval_id"}
_SIGN = encoding.pack("decided_by")
_MARK = encoding.pack([*NOT_FLATTENED])[1:]
# The longest header of a msgpack extension, and that of the list in it.
_HEADERS = 7


def marked(data: bytes, encoded: Any) -> bytes:
    """`data` is `encoded`, packed."""
    if _SIGN not in data:
        return data
    return encoding.pack(encoding.envelope(EXT_CONSTRUCTOR_SINGLE_ARG, NOT_FLATTENED, encoded))


def may_be_in(data: bytes) -> bool:
    return _SIGN in data and _MARK not in data[: _HEADERS + len(_MARK)]


def revived(value: Any) -> Any:
    if type(value) is dict and value.keys() == _FIELDS:
        return classes.find(frozenset(), ("threadkeep.authoring.gate", "DecisionDict"))(value)
    return revived_within(value)


def revived_within(value: Any) -> Any:
    if type(value) is dict:
        return {key: revived(each) for key, each in value.items()}
    return [revived(each) for each in value] if type(value) is list else value

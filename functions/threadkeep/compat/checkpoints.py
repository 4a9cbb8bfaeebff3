"""The private parts of LangGraph's stored format, and two patches to its checkpoint ids."""

import random
from typing import Any, cast

from langgraph._internal import _constants
from langgraph.checkpoint.base import id as ids
from langgraph.checkpoint.serde import _msgpack, jsonplus, types

# The task of a write that no task made, and the write that hands a task's error to a handler.
NULL_TASK_ID, ERROR_SOURCE_NODE = _constants.NULL_TASK_ID, _constants.ERROR_SOURCE_NODE
# How a `DeltaChannel` hands over its whole value, and wants it back.
DeltaSnapshot: Any = types._DeltaSnapshot
# What the stock serializer rebuilds even when strict, and how it encodes one object. Ours extends both.
SAFE_TYPES, encode_as_stock = _msgpack.SAFE_MSGPACK_TYPES, jsonplus._msgpack_default


def allowed_by(serializer: Any) -> set[Any]:
    """The `allowed_msgpack_modules` that a stock serializer was given."""
    listed = getattr(serializer, "_allowed_msgpack_modules", None)
    return listed if isinstance(listed, set) else set()


def use_system_random_for_ids() -> None:
    """A node may seed `random`, and a snapshot restores one state of it into many sandboxes."""
    cast(Any, ids).random = random.SystemRandom()


def sort_new_ids_after(checkpoint_id: str) -> None:
    """LangGraph's ids follow the clock, but never fall below the last that it made. Raise that floor."""
    cast(Any, ids)._last_v6_timestamp = max(ids._last_v6_timestamp or 0, ids.UUID(checkpoint_id).time)

"""Prepares a channel's value for Postgres, and decides whether it goes in the checkpoint's row or in a blob."""

import math
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic_core import to_json

from threadkeep.compat.json_values import is_json
from threadkeep.storage.serialization.encoding import FEW
from threadkeep.text import scrub

# A longer string is stored once as a blob, not copied into every checkpoint. Part of the stored format.
_INLINE_CHARACTERS = 64


def mended(value: Any) -> Any:
    """Messages are mended in place, so that the next model call sees what a later turn will."""
    if isinstance(value, BaseMessage):
        content = value.content
        if (scrubbed := scrub(content)) != content:
            value.content = scrubbed
        return value
    if type(value) in (list, dict) and len(value) > FEW and _needs_no_mending(value):
        return value
    if type(value) in (list, tuple):
        return type(value)(map(mended, value))
    if type(value) is dict:
        return {scrub(key): mended(item) for key, item in value.items()}
    return scrub(value)


def _needs_no_mending(value: Any) -> bool:
    return is_json(value) and b"\\u0000" not in to_json(value)


def fits_inline(value: Any) -> bool:
    if type(value) is str:
        return len(value) <= _INLINE_CHARACTERS
    if type(value) is float:
        # jsonb has no NaN, and gives 1e20 back as an integer.
        return math.isfinite(value) and abs(value) < 1e15
    return value is None or type(value) in (int, bool)

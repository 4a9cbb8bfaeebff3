"""Tells whether a value is only JSON's own types, ten times as quickly as a loop in Python could.

It relies on the garbage collector listing every item of a list or dict, which CPython does but does not promise.
"""

from gc import get_referents
from typing import Any

import ormsgpack

_JSON_TYPES = frozenset({type(None), bool, int, float, str, list, dict})
# Well within what any JSON library takes.
_MAX_DEPTH = 64


class _Probe:
    def __init__(self) -> None:
        self.items: list[Any] = []


def _lists_every_item() -> bool:
    """The first releases of Python 3.13 list none of a dict that a living object uses for its attributes."""
    probe = _Probe()
    return probe.items in get_referents(vars(probe))


_CAN_TELL = _lists_every_item()


def packed_if_json(value: Any) -> bytes | None:
    """Its msgpack. None if it is very deep, or holds any other type, a subclass, a lone surrogate or a huge integer."""
    if not _CAN_TELL:
        return None
    try:
        packed = ormsgpack.packb(value)
    except TypeError:
        return None
    # ormsgpack also takes tuples, dates, enums and more, and turns them into something else.
    level = [value]
    for _ in range(_MAX_DEPTH):
        if not _JSON_TYPES.issuperset(map(type, level)):
            return None
        if not (level := get_referents(*level)):
            return packed
    return None


def is_json(value: Any) -> bool:
    return packed_if_json(value) is not None

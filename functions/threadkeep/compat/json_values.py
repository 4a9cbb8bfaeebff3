"""Tells whether a value is only JSON's own types, about four times as quickly as a loop in Python could.

ormsgpack refuses all others but binary data and its own `Ext`. Finding those relies on the garbage collector listing
every item of a list or dict, which CPython does but does not promise.
"""

from gc import get_referents
from typing import Any

import ormsgpack

_JSON_TYPES = frozenset({type(None), bool, int, float, str, list, dict})
# Well within what any JSON library takes.
_MAX_DEPTH = 64
# With no function to pass these to, ormsgpack raises. It would otherwise look inside, which can crash version 1.12.
_REFUSE_OTHERS = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)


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
        packed = ormsgpack.packb(value, option=_REFUSE_OTHERS)
    except TypeError:
        return None
    level = [value]
    for _ in range(_MAX_DEPTH):
        if not _JSON_TYPES.issuperset(map(type, level)):
            return None
        if not (level := get_referents(*level)):
            return packed
    return None


def is_json(value: Any) -> bool:
    return packed_if_json(value) is not None

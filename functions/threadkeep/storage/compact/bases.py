"""Chooses the pack that a new one is made from, so that reading any takes bounded work.

Most are made from their parent. Every 16th is made from the one 16 before it, every 256th from the one 256 before, and
so on. A reader then needs at most 15 packs for each of four digits, and a value that only grows is stored four times.
"""

from threadkeep.storage.compact.packs import Pack

_RADIX = 16
_START_AGAIN = _RADIX**4
# Values that are replaced or removed would otherwise be read long after they have left the state.
_MOST_TIMES_THE_STATE, _LEEWAY_BYTES = 3, 256 * 1024


def base_for(parent: Pack | None, enclosing: Pack | None, state_bytes: int) -> tuple[Pack | None, int]:
    """With the new pack's number. A subgraph's first checkpoint has no parent, and is made from the `enclosing` one."""
    base, number = (parent, (parent.number + 1) % _START_AGAIN) if parent else (enclosing, 0)
    if parent:
        span = 1
        while number % (span * _RADIX) == 0 and span < _START_AGAIN:
            span *= _RADIX
        while base and base.number > number - span:
            base = base.base
    if base is None or base.weight > _MOST_TIMES_THE_STATE * state_bytes + _LEEWAY_BYTES:
        return None, 0
    return base, number

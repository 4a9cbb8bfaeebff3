"""Finds the long stretches that a value shares with an older one, whatever its type.

zstd finds the short ones. Left to find these too, it would index the whole value at each step, and spend some bytes
on every 128 kB that has not changed.
"""

import heapq
from typing import NamedTuple

SHORTEST_GAP = 1024
_SHORTEST_MATCH, _MOST_MATCHES = 256, 256
_NEEDLE = 64
# msgpack gives a length before the content, so a value that has grown differs in its first bytes.
_PAST_A_HEADER = 32


class Match(NamedTuple):
    start: int
    old_start: int
    length: int


def matches(new: bytes, start: int, stop: int, old: bytes) -> list[Match]:
    """For `new[start:stop]`, in order. Each gap is tried in a few places, the longest gap first."""
    found: list[Match] = []
    # With each gap, how far `old` is ahead of `new` on its left and on its right.
    gaps = [(start - stop, start, stop, 0, len(old) - len(new))]
    while gaps and len(found) < _MOST_MATCHES:
        _, low, high, left, right = heapq.heappop(gaps)
        if high - low >= SHORTEST_GAP and (match := _match(new, low, high, old, (left, right))):
            found.append(match)
            shift, end = match.old_start - match.start, match.start + match.length
            heapq.heappush(gaps, (low - match.start, low, match.start, left, shift))
            heapq.heappush(gaps, (end - high, end, high, shift, right))
    return sorted(found)


def is_worth_searching(gap: int, old_size: int) -> bool:
    return gap * 256 >= old_size >= _SHORTEST_MATCH


def _match(new: bytes, low: int, high: int, old: bytes, shifts: tuple[int, int]) -> Match | None:
    size = high - low
    inside = [low + size // 2, low + size // 5, high - size // 5]
    for at in (low + _PAST_A_HEADER, high - _PAST_A_HEADER - _NEEDLE, *inside):
        needle = new[at : at + _NEEDLE]
        for old_at in (at + shift for shift in shifts):
            is_there = old_at >= 0 and old.startswith(needle, old_at)
            if is_there and (match := _extended(new, low, high, old, at, old_at)):
                return match
    # Between the neighbours' matches first, and then anywhere.
    for first, last in dict.fromkeys([(max(low + shifts[0], 0), high + shifts[1]), (0, len(old))]):
        for at in inside if is_worth_searching(size, last - first) else ():
            old_at = old.find(new[at : at + _NEEDLE], first, last)
            if old_at >= 0 and (match := _extended(new, low, high, old, at, old_at)):
                return match
    return None


def _extended(new: bytes, low: int, high: int, old: bytes, at: int, old_at: int) -> Match | None:
    view = memoryview(new)

    def reach(limit: int, backward: bool) -> int:
        """Bisects, and compares no byte that is known to agree."""
        same, unsure, guess = 0, limit, limit
        while same < unsure:
            near, far = (-guess, -same) if backward else (same, guess)
            if old.startswith(view[at + near : at + far], old_at + near):
                same = guess
            else:
                unsure = guess - 1
            guess = (same + unsure + 1) // 2
        return same

    before = reach(min(at - low, old_at), True)
    length = before + reach(min(high - at, len(old) - old_at), False)
    return Match(at - before, old_at - before, length) if length >= _SHORTEST_MATCH else None

"""Bytes kept as pieces of other bytes, so that sixty versions of a large value take the memory and time of one."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

Piece = bytes | memoryview

# Below the first and above the second, copying is quicker than keeping track.
_FEWEST_BYTES, _MOST_PIECES = 4096, 8192


class Rope:
    __slots__ = ("_ends", "_pieces")

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._pieces, self._ends = pieces, [0, *accumulate(map(len, pieces))]
        if len(pieces) > 1 and (len(self) < _FEWEST_BYTES or len(pieces) > _MOST_PIECES):
            self._pieces, self._ends = [bytes(self)], [0, len(self)]

    def __len__(self) -> int:
        return self._ends[-1]

    def __bytes__(self) -> bytes:
        return b"".join(self._pieces)

    def pieces(self, start: int, length: int) -> list[Piece]:
        """Of a range that is not empty, and lies within the rope."""
        ends, stop = self._ends, start + length
        first, last = bisect_right(ends, start) - 1, bisect_right(ends, stop - 1) - 1
        found = [*self._pieces[first : last + 1]]
        found[-1] = memoryview(found[-1])[: stop - ends[last]]
        found[0] = memoryview(found[0])[start - ends[first] :]
        return found

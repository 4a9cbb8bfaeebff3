"""A pack holds stored values as their differences from those of another pack, its base.

As stored, it is the msgpack array `[FORMAT, ranges, frame]`. The frame is compressed with two things as context: the
frames just before it, and the `ranges` of the base's values that it replaces. It holds `[number, values, writes]`.

- A value is `[name, type, parts]`, or the index of a value of the base that has not changed.
- A write is `[label, type, parts]`.
- A part is bytes, or a range: `[index, start, length]`. The index counts the base's values, and then this pack's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import ormsgpack

from threadkeep.storage.checkpoints.stored import Blob
from threadkeep.storage.compact import compression, matching
from threadkeep.storage.compact.rope import Piece, Rope

FORMAT = 1
_RECENT_BYTES = 6144
# A shorter value is stored whole, and left to zstd.
_SHORTEST_MATCHED = 2048
_OTHER_SOURCES, _SHORTEST_CONTEXT = 3, 32

_Range = tuple[int, int, int]


class Labelled(NamedTuple):
    """A write. Its label is a task's id and path, the write's index, and the channel."""

    label: tuple[str, str, int, str]
    blob: Blob


@dataclass(slots=True, eq=False)
class Pack:
    base: "Pack | None"
    # How many packs came before it, along the parents, since one that was not made from its parent.
    number: int
    # The bytes that a reader must decompress for it and its bases.
    weight: int
    values: dict[str, Blob]
    writes: list[Labelled]
    recent: bytes
    # The namespace and id of the checkpoint that it is stored in.
    place: tuple[str, str]


def pack(
    place: tuple[str, str],
    base: Pack | None,
    number: int,
    values: Mapping[str, Blob],
    writes: Sequence[Labelled],
) -> tuple[bytes, Pack]:
    """What to store, and what `unpack` will make of that."""
    planner = _Planner(base.values if base else {})
    plan = [
        number,
        [planner.value(name, blob) for name, blob in values.items()],
        [[label, blob.type, planner.parts(label[-1], bytes(blob.data))] for label, blob in writes],
    ]
    plain, ranges = ormsgpack.packb(plan), [*planner.replaced.values()]
    ranges_in_order = [each for group in ranges for each in group]
    frame = compression.compress(plain, _context(base, ranges_in_order))
    return ormsgpack.packb([FORMAT, ranges_in_order, frame]), _assembled(place, base, plain)


def unpack(place: tuple[str, str], base: Pack | None, stored: bytes) -> Pack:
    """Raises `ValueError` or `LookupError` if it is damaged, or if `base` is not the pack that it was made from."""
    version, ranges, frame = ormsgpack.unpackb(stored)
    if version != FORMAT:
        raise ValueError(f"unknown format {version}")
    return _assembled(place, base, compression.decompress(frame, _context(base, ranges)))


def _context(base: Pack | None, ranges: Sequence[_Range]) -> bytes:
    if base is None:
        return b""
    sources = [*base.values.values()]
    return b"".join([base.recent, *(piece for each in ranges for piece in _pieces(sources, each))])


def _assembled(place: tuple[str, str], base: Pack | None, plain: bytes) -> Pack:
    number, planned_values, planned_writes = ormsgpack.unpackb(plain)
    inherited = [*base.values.items()] if base else []
    sources = [blob for _, blob in inherited]

    def joined(kind: str, parts: list[Any]) -> Blob:
        if len(parts) == 1 and type(parts[0]) is bytes:
            return Blob(kind, parts[0])
        pieces: list[Piece] = []
        for part in parts:
            pieces += [part] if type(part) is bytes else _pieces(sources, part)
        return Blob(kind, Rope(pieces))

    values = {}
    for each in planned_values:
        name, blob = inherited[each] if type(each) is int else (each[0], joined(each[1], each[2]))
        values[name] = blob
        sources.append(blob)
    writes = [Labelled(tuple(label), joined(kind, parts)) for label, kind, parts in planned_writes]
    weight, recent = (base.weight, base.recent) if base else (0, b"")
    recent = (recent + plain[-_RECENT_BYTES:])[-_RECENT_BYTES:]
    return Pack(base, number, weight + len(plain), values, writes, recent, place)


def _pieces(sources: Sequence[Blob], part: _Range) -> list[Piece]:
    index, start, length = part
    data = sources[index].data
    if start + length > len(data):
        raise ValueError("a range lies outside its source")
    return (
        data.pieces(start, length) if isinstance(data, Rope) else [memoryview(data)[start : start + length]]
    )


class _Planner:
    """Tells each value of one pack as ranges of the values before it, and new bytes."""

    def __init__(self, inherited: Mapping[str, Blob]) -> None:
        self._inherited = {name: index for index, name in enumerate(inherited)}
        self._sources = [*inherited.values()]
        self._own: dict[str, int] = {}
        self._joined: dict[int, bytes] = {}
        # By name: the ranges of the base's value that the new bytes are likely to resemble.
        self.replaced: dict[str, list[_Range]] = {}

    def value(self, name: str, blob: Blob) -> Any:
        index = self._inherited.get(name)
        if index is not None and self._sources[index] is blob:
            planned: Any = index
        else:
            data = self._joined[len(self._sources)] = bytes(blob.data)
            planned = [name, blob.type, self.parts(name, data)]
            self._own[name] = len(self._sources)
        self._sources.append(blob)
        return planned

    def parts(self, name: str, data: bytes) -> list[Any]:
        # A slice stands for new bytes.
        parts: list[slice | _Range] = [slice(0, len(data))]
        for index in self._candidates(name, len(data)) if len(data) >= _SHORTEST_MATCHED else ():
            is_namesake = index in (self._own.get(name), self._inherited.get(name))
            parts = [
                each
                for part in parts
                for each in (
                    self._split(data, part, index, is_namesake) if isinstance(part, slice) else [part]
                )
            ]
        self._note_replaced(name, parts)
        return [data[part] if isinstance(part, slice) else part for part in parts]

    def _candidates(self, name: str, size: int) -> list[int]:
        """Its own channel first. A subgraph's input, a `Send` or a node's result often repeats another."""
        namesakes = [
            index for known in (self._own, self._inherited) if (index := known.get(name)) is not None
        ]
        others = {*self._inherited.values(), *self._own.values()} - {*namesakes}
        by_size = sorted(others, key=lambda index: (abs(len(self._sources[index].data) - size), index))
        large = [index for index in by_size if len(self._sources[index].data) >= matching.SHORTEST_GAP]
        return [*namesakes, *large[:_OTHER_SOURCES]]

    def _split(self, data: bytes, gap: slice, index: int, is_namesake: bool) -> list[slice | _Range]:
        size, source = gap.stop - gap.start, self._sources[index].data
        if size < matching.SHORTEST_GAP or not (
            is_namesake or matching.is_worth_searching(size, len(source))
        ):
            return [gap]
        if index not in self._joined:
            self._joined[index] = bytes(source)
        parts: list[slice | _Range] = []
        at = gap.start
        for start, old_start, length in matching.matches(data, at, gap.stop, self._joined[index]):
            parts += [slice(at, start)] * (at < start) + [(index, old_start, length)]
            at = start + length
        return parts + [slice(at, gap.stop)] * (at < gap.stop)

    def _note_replaced(self, name: str, parts: list[slice | _Range]) -> None:
        """What the new value has not kept of the old, from the end, and not much more than there are new bytes."""
        index = self._inherited.get(name)
        new = sum(part.stop - part.start for part in parts if isinstance(part, slice))
        if index is None or name in self._own or name in self.replaced or new < _SHORTEST_CONTEXT:
            return
        kept = sorted(part[1:] for part in parts if not isinstance(part, slice) and part[0] == index)
        ranges: list[_Range] = []
        room, stop = 4 * new, len(self._sources[index].data)
        for start, length in [*reversed(kept), (0, 0)]:
            if (size := min(stop - start - length, room)) >= _SHORTEST_CONTEXT:
                ranges.insert(0, (index, stop - size, size))
                room -= size
            stop = min(stop, start)
        self.replaced[name] = ranges

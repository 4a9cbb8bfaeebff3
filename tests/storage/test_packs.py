"""The compact format's bytes, with no database."""

import hashlib
import random

import ormsgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadkeep.storage.checkpoints.stored import Blob
from threadkeep.storage.compact import bases, compression, packs
from threadkeep.storage.compact.packs import Labelled


def stored_in_turn(values):
    """For each value: what is stored, and its pack."""
    found, parent = [], None
    for value in values:
        base, number = bases.base_for(parent, None, len(value))
        stored, parent = packs.pack(("", str(len(found))), base, number, {"v": Blob("bytes", value)}, [])
        found.append((stored, parent))
    return found


def chain_of(pack):
    return [*chain_of(pack.base), pack] if pack else []


def read(found, number):
    pack = None
    for each in chain_of(found[number][1]):
        pack = packs.unpack(each.place, pack, found[int(each.place[1])][0])
    return bytes(pack.values["v"].data)


def line(rng):
    return rng.randbytes(40).hex()


def edited(rng, lines, count):
    chosen = set(rng.sample(range(len(lines)), count))
    return [line(rng)[: rng.randint(60, 80)] if n in chosen else each for n, each in enumerate(lines)]


CHANGES = {
    "appended": (lambda rng, lines: [*lines, line(rng)], 200),
    "prepended": (lambda rng, lines: [line(rng), *lines], 200),
    "a window": (lambda rng, lines: [*lines[1:], line(rng)], 200),
    "removed": (lambda rng, lines: lines[:900] + lines[901:], 100),
    "edited": (lambda rng, lines: edited(rng, lines, 1), 200),
    "edited all over": (lambda rng, lines: edited(rng, lines, 50), 5000),
    "halves swapped": (lambda rng, lines: lines[1500:] + lines[:1500], 200),
}
SHAPES = {
    "list": lambda lines: lines,
    "text": "\n".join,
    "dict": lambda lines: {"name": "log", "files": {each[:8]: each for each in lines}, "open": True},
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_step_stores_about_what_it_has_changed(shape, change):
    rng, (step, most_bytes) = random.Random(0), CHANGES[change]
    versions = [[line(rng) for _ in range(4000)]]
    for _ in range(15):
        versions.append(step(rng, versions[-1]))
    values = [ormsgpack.packb(SHAPES[shape](each)) for each in versions]
    found = stored_in_turn(values)
    assert read(found, 15) == values[15]
    assert max(len(stored) for stored, _ in found[1:]) < most_bytes


def test_no_reader_needs_more_than_sixty_one_packs():
    pack, lengths = None, {None: 0}
    for _ in range(70_000):
        base, number = bases.base_for(pack, None, 0)
        pack = packs.Pack(base, number, 0, {}, [], b"", ("", ""))
        lengths[pack] = lengths[base] + 1
    assert max(lengths.values()) == 61


@pytest.mark.parametrize("sizes", [[200_000] * 30, [3_000_000, 10, 10]], ids=["replaced", "removed"])
def test_a_reader_does_not_load_much_that_has_left_the_state(sizes):
    rng = random.Random(0)
    found = stored_in_turn([rng.randbytes(size) for size in sizes])
    for size, (_, pack) in zip(sizes, found, strict=True):
        assert sum(len(found[int(each.place[1])][0]) for each in chain_of(pack)) < 4 * size + 300_000


pieces = st.lists(st.tuples(st.integers(0, 20_000), st.integers(0, 9000), st.binary(max_size=9)), max_size=6)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    alphabet=st.sampled_from([b"a", b"ab", bytes(range(256))]),
    steps=st.lists(pieces, min_size=1, max_size=20),
)
def test_any_values_come_back_as_they_were(alphabet, steps):
    value, written, read_back = bytes(random.Random(0).choices(alphabet, k=20_000)), None, None
    for step in steps:
        old, value = value, b"".join(value[start : start + length] + new for start, length, new in step)
        values = {"new": Blob("a", value), "old": Blob("b", old)}
        writes = [Labelled(("task", "path", 0, "new"), Blob("c", value[5:] + old))]
        stored, written = packs.pack(("", ""), written, 0, values, writes)
        read_back = packs.unpack(("", ""), read_back, stored)
        for pack in (written, read_back):
            assert {name: Blob(kind, bytes(data)) for name, (kind, data) in pack.values.items()} == values
            assert [(label, Blob(kind, bytes(data))) for label, (kind, data) in pack.writes] == writes


def test_a_pack_that_is_cut_short_or_altered_is_refused():
    stored, _ = packs.pack(("", ""), None, 0, {"v": Blob("bytes", random.Random(0).randbytes(100))}, [])
    version, ranges, frame = ormsgpack.unpackb(stored)
    for damaged in (frame[:-2], frame[:50] + b"x" + frame[51:]):
        with pytest.raises(ValueError):
            packs.unpack(("", ""), None, ormsgpack.packb([version, ranges, damaged]))


def test_the_dictionary_that_stored_packs_need_is_unchanged():
    assert hashlib.sha256(compression._USUAL).hexdigest()[:16] == "6656b739111409e4"

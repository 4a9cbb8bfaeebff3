import dataclasses
import datetime
import enum
import uuid
from collections import OrderedDict

import ormsgpack
import pytest

from threadkeep.compat import json_values
from threadkeep.compat.json_values import is_json, packed_if_json


class Text(str):
    pass


OTHERS = [
    *(b"", bytearray(), memoryview(b""), (), set(), OrderedDict(), Text(), enum.IntEnum("Number", "ONE").ONE),
    *(datetime.date.min, uuid.UUID(int=1), ormsgpack.Ext(1, b""), object(), 2**64, "\ud800"),
    *({1: 1}, {Text(): 1}, {"\ud800": 1}),
]


def test_json_is_packed():
    value = {"a": [None, True, 1, 1.5, "张\x00", {"b": []}]}
    assert ormsgpack.unpackb(packed_if_json(value)) == value


@pytest.mark.parametrize("other", OTHERS, ids=lambda other: type(other).__name__)
def test_anything_else_is_found_at_any_depth(other):
    assert not any(map(is_json, (other, [1, other], {"a": other}, {"a": [{"b": 1, "c": other}]})))


def test_only_binary_data_depends_on_the_collector(monkeypatch):
    monkeypatch.setattr(json_values, "get_referents", lambda *values: [])
    missed = {type(other) for other in OTHERS if is_json([other])}
    assert missed <= {bytes, bytearray, memoryview, ormsgpack.Ext}


def test_no_object_is_looked_into():
    read = []

    @dataclasses.dataclass(slots=True)
    class Order:
        total: int

        def __getattribute__(self, name):
            read.append(name)
            return object.__getattribute__(self, name)

    assert not is_json([Order(1)])
    assert "total" not in read


def test_an_objects_attributes_are_looked_through_too():
    class Holder:
        def __init__(self):
            self.pair = (1, 2)

    holder = Holder()
    assert not is_json(vars(holder))


def test_a_value_that_holds_itself_is_not_json():
    loop = []
    loop += [loop, loop]
    assert not is_json(loop)

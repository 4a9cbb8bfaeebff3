"""A value comes back as what it was, or reading it names its class."""

import dataclasses
import datetime
import enum
import ipaddress
import pathlib
import re
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy
import ormsgpack
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import ToolException
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import SearchItem
from langgraph.types import Command, Interrupt, Send
from pydantic import BaseModel, ConfigDict, Field, RootModel, field_serializer, field_validator

from threadkeep import Approver, Decision, storable
from threadkeep.errors import CodeMissing, Conflict
from threadkeep.storage.serialization.encoding import NotStorable
from threadkeep.storage.serialization.serializer import Serializer

T = TypeVar("T")
NO = Decision("reject", {"to": "B"}, "No", approval_id="1")
PARIS = ZoneInfo("Europe/Paris")
NOON = datetime.datetime(2026, 1, 1, 12)


class Verdict(enum.StrEnum):
    NO = "no"


class Corner(enum.Enum):
    TOP_LEFT = (0, 0)


class Point(NamedTuple):
    x: int
    y: Any


class Animal(BaseModel):
    name: str


class Dog(Animal):
    tricks: int = 0


class Box(BaseModel):
    class Size(enum.Enum):
        LARGE = 1

    anything: Any = None
    pets: Sequence[Animal] = ()
    size: Size = Size.LARGE


class Price(BaseModel):
    cents: int = Field(0, alias="euros")

    @field_validator("cents")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100


class Page(BaseModel, Generic[T]):
    items: list[T]


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Tags(RootModel[list[str]]):
    pass


@dataclasses.dataclass(frozen=True, slots=True)
class Fee:
    cents: int
    waived: bool = dataclasses.field(init=False, default=False)

    def __post_init__(self):
        object.__setattr__(self, "cents", self.cents * 100)
        object.__setattr__(self, "waived", self.cents == 0)


@dataclasses.dataclass
class Cart:
    fees: list
    rate: dataclasses.InitVar[int] = 1

    def __post_init__(self, rate):
        self.fees.append(5)
        self.total, self.currency = sum(self.fees) * rate, "EUR"


class Basket(BaseModel):
    cls: str
    fees: list[int]
    _large: bool = False
    _label: str = ""

    def model_post_init(self, _):
        self.fees.append(5)

    @pydantic.model_validator(mode="after")
    def derive(self):
        self._large, self._label = len(self.fees) == 2, self.cls.upper()
        return self


class Cents(NamedTuple("Cents", [("amount", int)])):
    def __new__(cls, amount):
        return super().__new__(cls, amount * 100)


class Unreachable(OSError):
    def __init__(self, host):
        super().__init__(113, "No route", host)


class Declined(Exception):
    def __init__(self, code, *, retry):
        super().__init__(f"Declined with {code}")
        self.retry = retry


class Headers(dict):
    def __init__(self, source, **items):
        super().__init__(items)
        self.source = source


class Iban(str):
    pass


OURS = frozenset(
    {
        Verdict,
        Corner,
        Point,
        Dog,
        Box,
        Price,
        Page,
        Open,
        Tags,
        Fee,
        Declined,
        Headers,
        Iban,
        Cart,
        Basket,
        Cents,
        Unreachable,
    }
)
EXACT, STOCK = Serializer(OURS, exact=True), JsonPlusSerializer()

VALUES = [
    *(Cart([1], rate=10), Basket(cls="a", fees=[1]), Cents(1), Unreachable("bank"), HTTPStatus.OK),
    *(NO, Approver(group="finance"), Verdict.NO, Corner.TOP_LEFT, Point(1, (2,)), Fee(0), Fee(3), Iban("DE89")),
    *((1, (2, [3])), {(1, 2), (3, 4)}, frozenset({Verdict.NO}), deque([1], maxlen=2), range(1, 9, 2)),
    *(OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1]), Headers("proxy", a=1)),
    *({uuid.UUID(int=1): 1, NOON.date(): 2, Verdict.NO: 3, (1, 2): 4, 5: 5}, {Box.Size.LARGE: "a", 1: "b"}),
    *(2**70, 1 + 2j, Fraction(1, 3), Decimal("1.10"), [bytearray(b"a"), b"b"], SimpleNamespace(a=(1,))),
    *(NOON.replace(tzinfo=PARIS), datetime.datetime(2026, 10, 25, 2, 30, tzinfo=PARIS, fold=1), NOON.time()),
    *(pathlib.PurePosixPath("/a"), pathlib.Path("b"), ipaddress.ip_address("10.0.0.1"), re.compile("a", re.I)),
    *(Box(anything=NO, pets=[Dog(name="Rex")]), Price(euros=3), Page[Dog](items=[Dog(name="Rex")])),
    *(Open(verdict=NO), Tags(["a"]), pydantic.SecretStr("s"), pydantic.HttpUrl("https://example.com")),
    *(ValueError("no", 2), FileNotFoundError(2, "Gone", "a"), Declined(402, retry=False), ToolException("no")),
    ToolMessage("no", tool_call_id="1", artifact=[NO, Document("a", metadata={"at": (1, 2)})]),
    *(AIMessage("a", additional_kwargs={"parsed": Dog(name="Rex")}), HumanMessage("a").text),
    *(Send("pay", (NO,)), Command(update={"a": NO}, goto=(Send("pay", 1),)), (Interrupt(NO, id="1"),)),
    SearchItem(("a",), "k", {"a": 1}, NOON, NOON, 0.5),
    *(numpy.float64(0.5), numpy.int64(3), numpy.float32(0.1), numpy.bool_(False), numpy.str_("a")),
    *(numpy.datetime64("2026-01-01T00:00:00.000000001"), numpy.arange(6).reshape(2, 3).T, numpy.array(1.5)),
    *(numpy.array([NO, [1]], dtype=object), numpy.array([(1, 2.0)], dtype=[("a", "i4"), ("b", "f8")])),
    *(numpy.array(["2026-01-01"], dtype="M8[D]"), numpy.array(["a"], dtype="T"), numpy.zeros((0, 2))),
]  # fmt: skip


def again(value, serializer=EXACT):
    return serializer.loads_typed(serializer.dumps_typed(value))


def portrait(value):
    """Equal only for values of the same classes, all the way down."""
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, value))
    parts = value if isinstance(value, list | tuple) else []
    if isinstance(value, dict):
        parts = [*map(list, value.items())]
    attributes = [] if isinstance(value, enum.Enum) else sorted(getattr(value, "__dict__", {}).items())
    shown = None if parts or attributes else repr(value)
    return type(value), shown, [*map(portrait, parts)], [(name, portrait(each)) for name, each in attributes]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_a_value_comes_back_as_it_was(value):
    back = again(value)
    assert portrait(back) == portrait(value)
    assert repr(back) == repr(value) or isinstance(value, set)
    assert portrait(again({"in": [value]})) == portrait({"in": [value]})


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.fractions()
keys = st.text() | st.integers() | st.dates() | st.uuids() | st.tuples(st.integers(), st.dates())


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.recursive(
        scalars | st.sampled_from(VALUES),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.dictionaries(keys, inner)
            | st.builds(Box, anything=inner)
            | st.builds(Point, st.integers(), inner)
        ),
        max_leaves=8,
    )
)
def test_so_does_any_nesting_of_them(value):
    assert portrait(again(value)) == portrait(value)


def test_details_that_equality_misses():
    assert (again(basket := Basket(cls="a", fees=[1])), str(again(Unreachable("a")))) == (
        basket,
        str(Unreachable("a")),
    )
    assert again(numpy.zeros(2)).flags.writeable
    assert again(Dog(name="Rex")).model_dump(exclude_unset=True) == {"name": "Rex"}
    assert not again(ToolMessage("", tool_call_id="1", artifact=NO)).artifact


def test_the_stock_serializer_reads_what_it_read_before():
    message = AIMessage("a", tool_calls=[{"name": "pay", "args": {"to": "B"}, "id": "1"}], id="m")
    values = [
        message,
        (1, 2),
        OrderedDict(a=1),
        {Verdict.NO: 1},
        NOON.replace(tzinfo=PARIS),
        NO,
        ValueError("a"),
    ]
    assert STOCK.loads_typed(EXACT.dumps_typed(values)) == again(values, STOCK)
    assert len(EXACT.dumps_typed(message)[1]) == len(STOCK.dumps_typed(message)[1])


def test_what_the_stock_serializer_wrote_is_read():
    values = [NO, Box(pets=[Animal(name="Rex")]), {(1, 2)}, Tags(["a"]), Point(1, 2), HumanMessage("a"), NOON]
    assert EXACT.loads_typed(STOCK.dumps_typed(values)) == values


def test_so_is_a_model_whose_dump_is_not_valid_input():
    @storable
    class Login(BaseModel):
        model_config = ConfigDict(strict=True)
        token: str = Field(exclude=True)
        tries: list[int]

    assert EXACT.loads_typed(STOCK.dumps_typed(Login(token="t", tries=[1]))).tries == [1]


def test_a_model_that_has_gained_a_required_field_is_named():
    stored = EXACT.dumps_typed(storable(pydantic.create_model("Form", a=int))(a=1))
    storable(pydantic.create_model("Form", a=int, b=int))
    with pytest.raises(Conflict, match="Form` does not fit"):
        EXACT.loads_typed(stored)


def test_a_decision_that_was_stored_as_a_dict_is_still_a_rejection():
    inside, [flat] = (
        EXACT.loads_typed(STOCK.dumps_typed(Box(anything=NO))).anything,
        EXACT.loads_typed(STOCK.dumps_typed([dataclasses.asdict(NO)])),
    )
    for each in (inside, flat, again(flat)):
        assert isinstance(each, Decision) and not each and each.message == each["message"] == "No"
    assert type(again([dataclasses.asdict(NO)])[0]) is dict


class Stranger(BaseModel):
    item: str


@pytest.mark.parametrize(
    "holding",
    [
        lambda value: value,
        lambda value: Box(anything={"a": [value]}),
        lambda value: ToolMessage("a", tool_call_id="1", artifact=value),
        lambda value: Send("pay", value),
    ],
)
def test_an_undeclared_class_is_named_with_how_to_declare_it(holding):
    stored = EXACT.dumps_typed(holding(Stranger(item="tea")))
    with pytest.raises(
        Conflict, match=r"test_serializer\.Stranger.*threadkeep\.storable\(Stranger\)"
    ) as caught:
        EXACT.loads_typed(stored)
    assert not isinstance(caught.value, CodeMissing)
    assert EXACT.lenient.loads_typed(stored) == holding({"item": "tea"})


def test_a_providers_own_objects_in_a_message_do_not_stop_a_thread():
    message = AIMessage("a", response_metadata={"usage": Stranger(item="tea")})
    assert again(message).response_metadata == {"usage": {"item": "tea"}}


def test_storable_declares_a_class_and_those_of_its_fields():
    class Unit(enum.Enum):
        KILO = "kg"

    @storable
    @dataclasses.dataclass
    class Weight:
        units: Sequence[Unit]

    assert again(Weight([Unit.KILO])) == Weight([Unit.KILO])
    with pytest.raises(TypeError, match="takes a dataclass"):
        storable(object)


@pytest.mark.parametrize(
    "value", [defaultdict(lambda: 1), numpy.ma.array([1], mask=[True]), ValueError(object())], ids=type
)
def test_what_can_be_stored_only_in_part_is_named(value):
    with pytest.raises(Conflict, match=f"{type(value).__name__}`, which could not be stored whole"):
        again(value)


def test_what_cannot_be_stored_is_named():
    with pytest.raises(NotStorable, match=r"builtins\.object"):
        EXACT.dumps_typed([Box(anything=object())])


def test_a_models_own_serializer_stores_what_we_cannot():
    class Door:
        def __init__(self, number):
            self.number = number

    @storable
    class Room(BaseModel):
        door: Any
        key: Any = Field(None, exclude=True)
        decision: Any = NO

        @field_serializer("door")
        def as_number(self, door):
            return door.number

        @field_validator("door")
        @classmethod
        def as_door(cls, door):
            return door if isinstance(door, Door) else Door(door)

    room = Room(door=7, key="hunter2")
    assert (again(room).door.number, again(room).decision) == (7, NO)
    assert b"hunter2" not in EXACT.dumps_typed(room)[1]


def test_a_class_may_gain_a_field_with_a_default():
    def version(*fields):
        return storable(dataclasses.make_dataclass("Order", fields))

    stored = EXACT.dumps_typed(version("item")("tea"))
    assert version("item", ("count", int, 1))("tea", 1) == EXACT.loads_typed(stored)
    version("article")
    with pytest.raises(Conflict, match="Order` does not fit that class as it is now"):
        EXACT.loads_typed(stored)


@pytest.mark.parametrize("code", range(6))
def test_stored_bytes_call_nothing_undeclared(code, tmp_path):
    for module, name in (("os", "mkdir"), ("builtins", "open"), ("numpy", "save"), ("no_such_module", "a")):
        path = str(tmp_path / "made")
        parts = [module, name, [path, "w"] if code == 1 else path]
        with pytest.raises(Conflict, match=f"{module}.{name}"):
            EXACT.loads_typed(("msgpack", ormsgpack.packb(ormsgpack.Ext(code, ormsgpack.packb(parts)))))
    assert not list(tmp_path.iterdir())

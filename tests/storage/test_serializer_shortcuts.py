"""The short ways for messages and for JSON data give what the general way gives."""

import copy
import datetime
import enum
import uuid
from collections import OrderedDict
from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    ToolMessage,
)
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from threadkeep.storage.serialization import channel_values, encoding, messages
from threadkeep.storage.serialization.channel_values import mended
from threadkeep.storage.serialization.serializer import Serializer


class Colour(enum.StrEnum):
    RED = "red"


SERIALIZER = Serializer()
CALL = {"name": "pay", "args": {"to": "张三"}, "id": "1", "type": "tool_call"}
RAW_CALL = {"id": "2", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
USUAL = [
    HumanMessage("Hello", id="1", name="alice"),
    HumanMessage([{"type": "text", "text": "Hello"}, "again"], id="2"),
    SystemMessage("Be brief.", id="3"),
    AIMessage("Hi", id="4", response_metadata={"logprobs": None}, additional_kwargs={"refusal": None}),
    AIMessage("", id="5", tool_calls=[CALL], usage_metadata=USAGE | {"input_token_details": {"audio": 0}}),
    ToolMessage("Paid", id="6", tool_call_id="1", artifact={"rows": [1.5]}, status="error"),
    RemoveMessage(id="8"),
]
ODD = [
    *(
        None,
        True,
        7,
        2**64,
        1.0,
        "",
        "7",
        "a\x00",
        "\ud800",
        "ai",
        "success",
        b"x",
        bytearray(b"x"),
        (1,),
        {1},
    ),
    *(Colour.RED, datetime.date(2020, 1, 2), uuid.UUID(int=1), OrderedDict(a=1), [], {}, [1], [None], ["a"]),
    *({1: 2}, {Colour.RED: 1}, {"\x00": 1}, {"\ud800": 1}, {"tool_calls": [RAW_CALL]}, USUAL[0]),
    *([CALL], [CALL | {"extras": {}}], [{"name": "pay", "args": {}, "id": None}]),
    *([CALL | {key: value}] for key in CALL for value in (None, 1, "other", {1: 2})),
    *(
        USAGE | {key: value}
        for key in ("total_tokens", "input_token_details", "cost")
        for value in (1.0, True)
    ),
    *(USAGE | {"output_token_details": each} for each in (None, {"audio": "1"}, {"new": 1}, {1: 1})),
    {"input_tokens": 1},
]


@contextmanager
def the_general_way():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(messages, "encoded", lambda message: None)
        patch.setattr(messages, "rebuilt", lambda data: None)
        for module in (encoding, channel_values):
            patch.setattr(module, "is_json", lambda value: False)
        yield


def portrait(value):
    """Equality takes 1.0 and True for 1, and a member of an enum for its text."""
    if hasattr(value, "model_fields_set"):
        state = value.__getstate__()
        return type(value), [*vars(value)], portrait(state)
    if isinstance(value, dict):
        return type(value), sorted((repr(key), portrait(each)) for key, each in value.items())
    if isinstance(value, list | tuple):
        return type(value), [*map(portrait, value)]
    return type(value), sorted(value) if isinstance(value, set) else repr(value)


def journey(value):
    try:
        stored = SERIALIZER.dumps_typed(value)
    except TypeError as refusal:
        return str(refusal)
    return stored, portrait(SERIALIZER.loads_typed(stored))


def assert_both_ways_agree(value):
    def journeys():
        return journey(value), journey(mended(copy.deepcopy(value)))

    with the_general_way():
        expected = journeys()
    assert journeys() == expected


@pytest.mark.parametrize("usual", USUAL, ids=lambda message: message.id)
def test_a_message_may_have_been_given_anything_in_any_field(usual):
    for field in [*type(usual).model_fields, "extra"]:
        for value in ODD:
            message = usual.model_copy()
            setattr(message, field, value)
            assert_both_ways_agree(message)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5)
leaves = st.one_of(scalars, scalars, st.sampled_from([*ODD, *USUAL, AIMessageChunk("Hi", id="7")]))


@settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=7)
            | st.dictionaries(st.text(max_size=3), inner, max_size=7)
            | st.builds(ToolMessage, st.text(), id=st.just("1"), tool_call_id=st.text(), artifact=inner)
        ),
        max_leaves=15,
    )
)
def test_any_nesting_of_messages_and_data(value):
    assert_both_ways_agree([value, 1, 2, 3, 4])


def test_data_may_be_as_deep_as_before():
    value = 0
    for _ in range(255):
        value = [value, 1, 2, 3, 4]
    assert mended(value) == value


def test_usual_messages_take_the_short_way_and_are_stored_again_as_the_same_bytes(monkeypatch):
    monkeypatch.delattr(encoding, "_model")
    monkeypatch.setattr(messages.BaseMessage, "model_validate", None)
    monkeypatch.setattr(messages.BaseMessage, "model_construct", None)
    stored = SERIALIZER.dumps_typed(USUAL)
    loaded = SERIALIZER.loads_typed(stored)
    assert loaded == USUAL
    assert SERIALIZER.dumps_typed(loaded) == stored


def test_a_change_in_place_is_stored_and_reaches_no_other_reader():
    stored = SERIALIZER.dumps_typed(USUAL)
    loaded = SERIALIZER.loads_typed(stored)
    loaded[0].content, loaded[0].note = "Goodbye", "extra"
    loaded[4].tool_calls[0]["args"]["to"] = "Sam"
    assert JsonPlusSerializer().loads_typed(SERIALIZER.dumps_typed(loaded)) == loaded != USUAL
    assert SERIALIZER.loads_typed(stored) == USUAL

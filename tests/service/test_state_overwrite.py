"""`overwrite` on a state update: the state then holds what was sent, as the graph's own objects."""

import operator
from dataclasses import dataclass
from datetime import date
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, AnyMessage
from langgraph.channels import Topic
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, StateGraph, add_messages
from pydantic import BaseModel

from tests.support.graphs import chain
from tests.support.sdk import run, sdk


class Line(BaseModel):
    sku: str
    due: date | None = None


@dataclass
class Address:
    city: str


def extend(held, writes):
    return [*held, *(item for write in writes for item in write)]


class Order(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    log: Annotated[list[str], operator.add]
    steps: Annotated[list[int], DeltaChannel(extend)]
    total: Annotated[int, operator.add]
    best: Annotated[int | None, lambda held, new: max(held, new)]
    stock: Annotated[dict[int, float], operator.or_]
    tags: Annotated[set[str], operator.or_]
    lines: Annotated[list[Line], operator.add]
    spares: Annotated[list[Line], operator.add]
    events: Annotated[list[str], Topic(str, accumulate=True)]
    address: Address
    note: str


def take(state):
    return {
        "messages": [AIMessage("Taken", id="m1", response_metadata={"model": "x"})],
        "log": ["a", "b"],
        "steps": [1, 2],
        "total": 5,
        "stock": {1: 1.0, 2: 2.5},
        "tags": {"new"},
        "lines": [Line(sku="A", due=date(2027, 1, 2))],
        "events": "taken",
        "address": Address("Oslo"),
    }


@pytest.fixture
def order(serve):
    """A thread that stands before `pack`. `seen` gets the state as that node is given it."""
    seen = {}

    def pack(state):
        seen.update(state)
        return {"steps": [9]}

    app = serve({"order": chain(take, pack, state=Order, interrupt_before=["pack"])})
    run(sdk(app), "order", {})
    return app.client(operator=True), seen


def overwrite(client, values, **more):
    return client.post("/threads/t/state", json={"values": values, "overwrite": True, **more})


def values_of(client):
    return client.get("/threads/t/state").json()["values"]


def test_every_kind_of_channel_holds_what_was_sent_and_nodes_get_their_own_classes(order):
    admin, seen = order
    before = values_of(admin)
    edit = {
        "log": ["b", "c"],
        "steps": [2, 3],
        "total": 1,
        "best": 3,
        "stock": {"2": 3, "7": 1},
        "tags": ["a", "b"],
        "lines": [{"sku": "A", "due": "2027-03-04"}, {"sku": "B", "due": None}],
        "spares": [{"sku": "C", "due": None}],
        "address": {"city": "Bergen"},
        "note": "Fragile",
    }
    messages = [{"role": "user", "content": "First"}, {**before["messages"][0], "content": "Changed"}]
    assert overwrite(admin, {**edit, "messages": messages}).status_code == 200
    held = values_of(admin)
    assert held == {**before, **edit, "messages": [held["messages"][0], messages[1]]}

    admin.post("/threads/t/runs/wait", json={"assistant_id": "order"})
    assert values_of(admin)["steps"] == [2, 3, 9]
    assert seen["lines"] == [Line(sku="A", due=date(2027, 3, 4)), Line(sku="B")]
    assert (seen["spares"], seen["address"]) == ([Line(sku="C")], Address("Bergen"))
    assert (seen["tags"], seen["stock"], type(seen["stock"][2])) == ({"a", "b"}, {2: 3, 7: 1}, float)
    assert [(each.type, each.text, bool(each.id)) for each in seen["messages"]] == [
        ("human", "First", True),
        ("ai", "Changed", True),
    ]

    assert overwrite(admin, {"log": [], "steps": [], "messages": []}).status_code == 200
    assert [values_of(admin)[key] for key in ("log", "steps", "messages")] == [[], [], []]


def test_what_could_not_be_held_is_named_and_nothing_changes(order):
    admin, _ = order
    before = admin.get("/threads/t/state").json()
    [said] = before["values"]["messages"]
    calling = {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "pay", "args": {}}]}
    for values, says in [
        ({"total": 1, "nots": "x"}, 'The state has no key "nots". Its keys are messages, log,'),
        ({"lines": [{"sku": "A", "dew": None}]}, "lines › item 1 › dew is not a field there"),
        ({"lines": [{"due": None}]}, "lines › item 1 › sku does not fit Line: Field required"),
        ({"lines": [{"sku": "A", "due": "soon"}]}, "lines › item 1 › due does not fit date"),
        ({"tags": ["a", "a"]}, 'tags would become ["a"]'),
        ({"events": ["other"]}, '"events" is a Topic channel'),
        ({"messages": [said, said]}, 'has the id "m1" twice'),
        ({"messages": [{"text": "Hi"}]}, "messages › item 1 is not a message"),
        ({"messages": [calling, said]}, 'would part the tool call "c1" from its result'),
        ([], "an object with keys"),
    ]:
        refused = overwrite(admin, values).json()
        assert (refused["status"], refused["code"]) == (422, "invalid_update") and says in refused["detail"]
    assert admin.get("/threads/t/state").json() == before

    admin.post("/threads/t/state", json={"values": {"log": ["a"], "nots": "x"}}).raise_for_status()
    assert values_of(admin)["log"] == ["a", "b", "a"]


def test_a_state_with_no_schema_keeps_its_other_keys_and_one_with_an_input_schema_drops_none(serve):
    class Given(TypedDict):
        note: str

    narrow = StateGraph(Order, input_schema=Given).add_node(take).add_edge(START, "take")
    app = serve({"loose": chain(lambda state: state, state=dict), "narrow": narrow})
    admin = app.client(operator=True)
    run(sdk(app), "loose", {"a": 1, "b": 2})
    assert overwrite(admin, {"b": 3, "c": 4}).status_code == 200
    assert values_of(admin) == {"a": 1, "b": 3, "c": 4}

    admin.delete("/threads/t")
    run(sdk(app), "narrow", {"note": "x"}, interrupt_before=["take"])
    assert '"total" cannot be set at this step' in overwrite(admin, {"total": 1}).json()["detail"]
    assert overwrite(admin, {"note": "y"}).status_code == 200

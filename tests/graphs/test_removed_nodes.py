from dataclasses import dataclass
from typing import Any, TypedDict

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from tests.support.graphs import chain, says
from tests.support.sdk import run, sdk
from tests.support.waiting import eventually
from threadkeep import gate


@dataclass
class Order:
    count: int


def shop(name, shape):
    builder = StateGraph(MessagesState).add_node(name, lambda state: says(gate("pay", {}).type))
    if shape == "send":
        return builder.add_conditional_edges(START, lambda state: Send(name, state))
    if shape == "join":
        for each in "ab":
            builder.add_node(each, lambda state: None).add_edge(START, each)
        return builder.add_edge(["a", "b"], name)
    builder.add_edge(START, name)
    if shape == "subgraph":
        return StateGraph(MessagesState).add_node("inner", builder.compile()).add_edge(START, "inner")
    return builder


@pytest.fixture
def deployment(serve):
    return lambda name: serve(
        {shape: shop(name, shape) for shape in ("edge", "send", "join", "subgraph")}, retry_seconds=0.001
    )


def test_a_run_whose_node_was_renamed_fails_and_the_thread_goes_on(deployment):
    old, new = deployment("pay"), deployment("charge")
    before, after = old.client(), new.client()
    for shape in old.engine.graphs.ids:
        turn = after.decide(before.ask("go", shape, graph=shape), "approve")
        assert (turn["status"], turn["error"]["code"]) == ("error", "node_removed")
        assert "__interrupt__" in run(sdk(old), shape, None, shape)
        assert after.decide(after.ask("again", shape, if_pending="cancel"), "approve")["answer"] == "approve"


@pytest.mark.parametrize("lacks", ["the node", "the graph", "the class"])
def test_a_run_that_only_new_code_can_carry_on_waits_for_it(serve, monkeypatch, lacks):
    class State(MessagesState):
        order: Any

    def take(state):
        return {"order": Order(1)}

    def charge(state):
        return says((gate("pay", {}).type, state["order"]))

    graphs = {"the node": {"g": chain(take, state=State)}, "the graph": {"other": chain(take, state=State)}}
    new = serve({"g": chain(take, charge, state=TypedDict("New", {**State.__annotations__, "order": Order}))})
    old = serve(graphs.get(lacks, {"g": chain(take, charge, state=State)}), wait_seconds=0.1)
    turn = new.client().ask("go")
    with monkeypatch.context() as patch:
        patch.delitem(globals(), "Order")
        assert old.client().decide(turn, "approve")["status"] == "running"
        eventually(lambda: old.work() or old.db.rows("SELECT 1 FROM threadkeep.runs WHERE failures > 5"))
    assert new.client().turn(turn, wait=25)["answer"] == "('approve', Order(count=1))"


def test_a_node_that_went_during_a_long_pause_is_not_waited_for(deployment, db):
    turn = deployment("pay").client().ask("go", graph="edge")
    db.rows("""UPDATE checkpoints SET checkpoint = checkpoint || '{"ts": "2020-01-01T00:00:00+00:00"}'""")
    assert deployment("charge").client().decide(turn, "approve")["error"]["code"] == "node_removed"
    assert db.rows("SELECT DISTINCT attempt FROM threadkeep.runs") == [{"attempt": 1}]


def test_nor_is_one_where_no_newer_code_can_be_serving(deployment, db):
    turn, only = deployment("pay").client().ask("go", graph="edge"), deployment("charge")
    only.engine.graphs.may_be_outdated = False
    assert only.client().decide(turn, "approve")["error"]["code"] == "node_removed"
    assert db.rows("SELECT DISTINCT attempt FROM threadkeep.runs") == [{"attempt": 1}]

"""The limits on what a graph stores. Most are lowered here, so that a test need not move 50 MB."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

from tests.handlers.probes.large_graphs import filing
from tests.support.graphs import chain, says, side_by_side
from tests.support.sdk import refused, run, sdk
from threadkeep import gate, once
from threadkeep.engine import pause_limit
from threadkeep.storage import state_limit, store


class Shelves(TypedDict, total=False):
    order: dict[str, int]
    left: str
    right: str
    log: Annotated[list[str], DeltaChannel(lambda log, writes: sum(writes, log))]
    diary: Annotated[str, DeltaChannel(lambda diary, writes: diary + "".join(writes), snapshot_frequency=2)]
    pile: Annotated[str, operator.add]


def stock(state):
    return {name: ["x" * size] if name == "log" else "x" * size for name, size in state["order"].items()}


@pytest.fixture
def small_states(monkeypatch):
    monkeypatch.setattr(state_limit, "MAX_BYTES", 10_000)


@pytest.mark.parametrize("order", [{"right": 11_000}, {"right": 6000}, {"log": 11_000}, {"pile": 4000}])
def test_a_state_over_the_limit_ends_the_run_and_leaves_the_thread_usable(serve, small_states, order):
    alice = sdk(serve({"g": chain(stock, state=Shelves)}))
    run(alice, "g", {"order": {"left": 4000, "pile": 3000}})
    failed = run(alice, "g", {"order": order}, raise_error=False)
    assert failed["__error__"]["code"] == "state_too_large"
    values = run(alice, "g", {"order": {"log": 1}})
    assert (len(values["left"]), len(values["pile"]), values["log"]) == (4000, 3000, ["x"])
    assert "right" not in values


def test_a_delta_channels_snapshot_never_strands_its_thread(serve, small_states):
    alice = sdk(serve({"g": chain(stock, state=Shelves)}))
    for _ in range(5):
        values = run(alice, "g", {"order": {"diary": 6000}})
    assert len(values["diary"]) == 30_000


def test_sends_have_a_higher_limit_of_their_own(serve, small_states, monkeypatch):
    monkeypatch.setattr(state_limit, "MAX_SENT_BYTES", 30_000)

    def fan_out(state):
        return [Send("stock", state)] * state["order"]["pile"]

    alice = sdk(serve({"g": StateGraph(Shelves).add_node(stock).add_conditional_edges(START, fan_out)}))
    assert len(run(alice, "g", {"left": "x" * 2000, "order": {"pile": 10}})["pile"]) == 100
    failed = run(alice, "g", {"order": {"pile": 20}}, raise_error=False)["__error__"]
    assert failed["code"] == "state_too_large" and "`Send`" in failed["message"]


def test_a_state_that_was_stored_before_the_limit_can_enter_a_subgraph(serve, monkeypatch):
    graph = StateGraph(Shelves).add_node("inner", chain(stock, state=Shelves)).add_edge(START, "inner")
    alice = sdk(serve({"g": graph}))
    run(alice, "g", {"order": {"left": 20_000}})
    monkeypatch.setattr(state_limit, "MAX_BYTES", 10_000)
    assert run(alice, "g", {"order": {"right": 2}})["right"] == "xx"


def test_a_node_cannot_swallow_the_limit_of_its_subgraph(serve, small_states):
    inner = chain(stock, state=Shelves)

    def outer(state):
        try:
            inner.invoke({"order": {"left": 11_000}})
        except Exception:
            return says("carried on")

    assert serve({"g": chain(outer)}).client().ask("go")["error"]["code"] == "state_too_large"


def test_a_payment_before_a_refused_state_is_reported(serve, small_states):
    def pay(state):
        once("pay", lambda: "paid", key="order-1")
        return says("x" * 11_000)

    turn = serve({"g": chain(pay)}).client().ask("go")
    assert (turn["error"]["code"], turn["effects"][0]["state"]) == ("state_too_large", "done")


def test_an_update_over_the_limit_changes_nothing(serve, small_states):
    root = sdk(serve({"g": chain(stock, state=Shelves)}), operator=True)
    run(root, "g", {"order": {"left": 6000}})
    before = root.threads.get_history("t")
    with refused(413, "state_too_large"):
        root.threads.update_state("t", {"right": "x" * 6000})
    assert root.threads.get_history("t") == before
    root.threads.update_state("t", {"left": "", "right": "x" * 6000})
    assert root.threads.get_state("t")["values"]["left"] == ""


def test_a_state_that_was_stored_before_the_limit_still_runs(serve, monkeypatch):
    alice = sdk(serve({"g": chain(stock, state=Shelves)}))
    run(alice, "g", {"order": {"pile": 20_000}})
    monkeypatch.setattr(state_limit, "MAX_BYTES", 10_000)
    assert len(run(alice, "g", {"order": {"pile": 500}})["pile"]) == 20_500
    failed = run(alice, "g", {"order": {"pile": 2_000_000}}, raise_error=False)
    assert failed["__error__"]["code"] == "state_too_large"


def ask_many(state):
    count, size = map(int, state["messages"][-1].content.split())
    calls = [{"name": "pay", "args": {"note": "x" * size}}] * count
    interrupt({"action_requests": calls, "review_configs": [{"allowed_decisions": ["approve"]}] * count})


@pytest.mark.parametrize(
    ("order", "code"), [("1001 0", "too_many_approvals"), ("8 900000", "approvals_too_large")]
)
def test_a_pause_over_a_limit_stores_no_approval_and_leaves_the_thread_usable(serve, order, code):
    alice = serve({"g": chain(ask_many)}).client()
    turn = alice.ask(order)
    assert (turn["status"], turn["error"]["code"]) == ("error", code)
    assert alice.get("/approvals").json()["approvals"] == []
    assert alice.get("/threads/t/state").json()["interrupts"] == []
    assert len(alice.ask("2 1")["approvals"]) == 2


def test_a_pause_that_was_stored_before_the_limit_can_be_decided(serve, monkeypatch):
    alice = serve({"g": filing}).client()
    turn = alice.ask("4 1 noise")
    monkeypatch.setattr(pause_limit, "MAX_APPROVALS", 1)
    for _ in range(4):
        turn = alice.decide(turn, "approve")
        assert turn["error"] is None
    assert turn["status"] == "success"


def test_an_unknown_outcome_outlasts_a_pause_over_the_limit(serve, monkeypatch):
    monkeypatch.setattr(pause_limit, "MAX_APPROVALS", 1)

    def lost():
        raise TimeoutError

    def pay(state):
        once("pay", lost, key="order-1")

    def ask(state):
        gate("ask", {})

    alice = serve({"g": side_by_side(pay=pay, one=ask, two=ask)}).client(operator=True)
    turn = alice.ask("go")
    assert [each["kind"] for each in turn["approvals"]] == ["unknown_outcome"]
    assert alice.decide(turn, "respond", value="It went out")["error"]["code"] == "too_many_approvals"


def test_a_store_value_over_the_limit_leaves_the_old_one(serve, monkeypatch):
    monkeypatch.setattr(store, "MAX_VALUE_BYTES", 1000)

    def keep(state):
        get_store().put(("notes",), "a", {"text": "x" * int(state["messages"][-1].content)})

    app = serve({"g": StateGraph(MessagesState).add_node(keep).add_edge(START, "keep")})
    app.client().ask("2")
    assert app.client().ask("1000")["error"]["code"] == "value_too_large"
    assert sdk(app).store.get_item(["notes"], "a")["value"] == {"text": "xx"}

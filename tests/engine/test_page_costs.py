"""A page costs the same number of queries however many items it has."""

from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph

from tests.benchmarks.rig import prose
from tests.http.admin.desk import staff_of
from tests.http.protocol import graphs
from tests.support.sdk import run, sdk
from threadkeep.storage import page_bytes

in_both_formats = pytest.mark.parametrize("compact", [False, True], ids=["stock", "compact"])


def extend(lines, writes):
    return [*lines, *(line for each in writes for line in each)]


def refuse_negative(old, new):
    if new < 0:
        raise ValueError("Negative")
    return new


class Log(TypedDict, total=False):
    lines: Annotated[list[str], DeltaChannel(extend, snapshot_frequency=5)]
    balance: Annotated[int, refuse_negative]
    text: str


def note(state):
    return {"lines": [f"line {len(state.get('lines', ()))}"]}


def overdraw(state):
    return {"balance": -1}


def answer(state):
    return {"messages": [AIMessage("Yes")]}


def by_config(config):
    return (graphs.review if config["configurable"].get("careful") else graphs.counter).compile()


GRAPHS = {
    "log": graphs.chain(Log, note),
    "failing": graphs.chain(Log, note, overdraw),
    "nested": StateGraph(graphs.Review).add_node("inner", graphs.review.compile()).add_edge(START, "inner"),
    "built": by_config,
    "chat": graphs.chain(MessagesState, answer),
}


def one_of_each_kind(alice, suffix):
    for graph_id in ("counter", "review", "guarded", "nested", "built"):
        run(alice, graph_id, {}, graph_id + suffix)
    run(alice, "built", {}, "careful" + suffix, config={"configurable": {"careful": True}})
    run(alice, "chat", {"messages": "Well?"}, "chat" + suffix)
    run(alice, "failing", {"balance": 1}, "failing" + suffix, raise_error=False)
    for thread in ("log", "edited"):
        run(alice, "log", {"lines": ["first"]}, thread + suffix)
    alice.threads.update_state("edited" + suffix, {"lines": ["edit"]}, as_node="note")
    alice.threads.create(thread_id="empty" + suffix, graph_id="log")
    alice.threads.create(thread_id="bare" + suffix)


def cost(wire, request):
    """The round trips and prepared statements of a request, and its result."""
    wire.reset()
    result = request()
    return (wire.round_trips, sum(each.count(b"EXECUTE") for each in wire.sent)), result


@in_both_formats
def test_lists_of_threads_take_a_fixed_number_of_queries(host, wire, compact):
    app = host(GRAPHS, database_url=wire.url, compact_state=compact)
    alice, client = sdk(app, scope="threadkeep-operator"), app.client()
    lists = {
        "search": lambda: alice.threads.search(limit=100),
        "by values": lambda: alice.threads.search(values={"lines": ["first", "line 1"]}),
        "count": lambda: alice.threads.count(values={"lines": ["first", "line 1"]}),
        "export": lambda: client.get("/me/export", params={"limit": 200}).raise_for_status(),
    }
    costs = []
    for suffix in "12":
        one_of_each_kind(alice, suffix)
        costs.append({name: cost(wire, request)[0] for name, request in lists.items()})
    assert costs[0] == costs[1]
    assert [costs[0][name][0] for name in ("search", "by values", "count")] == [2, 4, 2]

    page = {each["thread_id"]: each for each in lists["search"]()}
    assert {each["status"] for each in page.values()} == {"idle", "interrupted", "error"}
    assert page["failing1"]["values"] == {"balance": 1, "lines": ["line 0"]}
    assert page["careful1"]["interrupts"]
    for thread_id in page.keys() - {"bare1", "bare2"}:
        state = alice.threads.get_state(thread_id)
        waiting = {task["id"]: task["interrupts"] for task in state["tasks"] if task["interrupts"]}
        shown = page[thread_id]
        assert (shown["values"] or {}, shown["interrupts"]) == (state["values"], waiting), thread_id


@in_both_formats
def test_a_page_of_history_takes_a_fixed_number_of_queries(host, wire, compact):
    alice = sdk(host(GRAPHS, database_url=wire.url, compact_state=compact), scope="threadkeep-operator")
    for turn in range(8):
        run(alice, "log", {"lines": [f"turn {turn}"], "text": "long " * 500 + str(turn)})
    middle = alice.threads.get_history("t")[4]["checkpoint"]
    alice.threads.update_state("t", {"lines": ["fork"]}, as_node="note", checkpoint=middle)
    run(alice, "log", {"lines": ["last"]})
    few, _ = cost(wire, lambda: alice.threads.get_history("t", limit=2))
    many, page = cost(wire, lambda: alice.threads.get_history("t", limit=100))
    assert few == many
    assert len(page) > 24
    assert page == [alice.threads.get_state("t", checkpoint_id=each["checkpoint_id"]) for each in page]


@in_both_formats
def test_large_states_are_loaded_a_few_at_a_time(host, wire, monkeypatch, compact):
    alice = sdk(host(GRAPHS, database_url=wire.url, compact_state=compact))
    for number, size in enumerate([10, 10, 60_000, 10, 15_000, 15_000, 15_000, 15_000, 10, 10]):
        for thread in (str(number), "long"):
            run(alice, "log", {"text": prose(size)}, thread)
    others = [*map(str, range(10))]
    for request in (
        lambda: alice.threads.search(ids=others),
        lambda: alice.threads.get_history("long", limit=100),
    ):
        (at_once, _), whole = cost(wire, request)
        loaded = sum(map(len, wire.received))
        with monkeypatch.context() as patch:
            patch.setattr(page_bytes, "MAX_BYTES", 20_000)
            patch.setattr("threadkeep.storage.checkpoints.loaded._MOST_UNPACKED_BYTES", 20_000)
            (in_parts, _), same = cost(wire, request)
        assert same == whole
        assert in_parts > at_once
        assert max(map(len, wire.received)) < loaded * 0.8


def test_the_other_lists_take_a_fixed_number_of_queries(host, wire):
    app = host(GRAPHS, database_url=wire.url, admin_group="support")
    alice, client, staff = (
        sdk(app, scope="threadkeep-operator"),
        app.client(scope="threadkeep-operator"),
        staff_of(app),
    )
    lists = [
        *((client, "GET", path) for path in ("/threads/t/runs", "/approvals", "/memories")),
        *((client, "GET", path) for path in ("/chat/history?thread_id=t", "/chat/search?query=well")),
        *((client, "POST", path) for path in ("/assistants/search", "/runs/crons/search")),
        *((staff, "GET", f"/admin/{name}") for name in ("threads", "runs", "approvals", "crons", "audit")),
    ]
    costs = []
    for number in range(3):
        run(alice, "chat", {"messages": "Well?"})
        run(alice, "review", {}, f"paused {number}")
        alice.assistants.create("counter")
        alice.crons.create("counter", schedule="0 0 1 1 *")
        client.post("/memories", json={"content": f"Has {number} cats"}).raise_for_status()
        costs.append({})
        for who, method, path in lists:
            wire.reset()
            who.request(method, path, json={} if method == "POST" else None).raise_for_status()
            costs[-1][path] = wire.round_trips
    assert costs[1] == costs[2]

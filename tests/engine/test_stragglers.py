"""Fan-outs of sync nodes that keep their threads, beside other work in the same process."""

import asyncio
import threading

import pytest
from langchain.agents.middleware import wrap_model_call
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send

from tests.support.graphs import agent, chain, says
from tests.support.loopback import Hold
from tests.support.waiting import eventually, in_background
from threadkeep import aonce
from threadkeep.thread_pool import QUEUE_THREADS


@pytest.fixture
def held():
    yield (hold := Hold())
    hold.release()


def fan_out(branch, *beside, count=300):
    builder = StateGraph(MessagesState).add_node("branch", branch)
    for node in beside:
        builder.add_node("beside", node).add_edge(START, "beside")
    return builder.add_conditional_edges(START, lambda state: [Send("branch", state)] * count).compile()


def hello(state):
    return says("Hello.")


def cancel(app, thread="t"):
    [run] = app.client().get(f"/threads/{thread}/runs").json()
    assert app.client().post(f"/chat/runs/{run['run_id']}/cancel").is_success


def test_a_live_fan_out_holds_up_neither_another_run_nor_its_own_checkpoints(serve, held):
    saved = threading.Event()

    async def first(state):
        while held.arrivals < QUEUE_THREADS:
            await asyncio.sleep(0.01)

    async def second(state):
        saved.set()

    wide = fan_out(lambda state: held.park(), chain(first, second))
    alice = (app := serve({"wide": wide, "hello": chain(hello)})).client()
    asking = in_background(alice.ask, "Go", graph="wide")
    held.wait_until_reached(QUEUE_THREADS)
    assert app.client("bob").ask("Go", graph="hello")["answer"] == "Hello."
    assert saved.wait(60)
    held.release()
    assert (asking.result(60)["status"], held.arrivals) == ("success", 300)


def test_runs_start_after_one_cancelled_fan_out_and_another(serve, held):
    app = serve({"wide": fan_out(lambda state: held.park()), "hello": chain(hello)}, lease_seconds=1.5)
    alice = app.client()
    for thread in "abcdef":
        before = held.arrivals
        asking = in_background(alice.ask, "Go", thread, graph="wide")
        held.wait_until_reached(before + 1)
        cancel(app, thread)
        assert asking.result(60)["status"] == "cancelled"
        assert alice.ask("Go", graph="hello")["answer"] == "Hello."


def test_a_failed_fan_out_starts_no_more_nodes_and_holds_up_no_run(serve, held):
    ended = []

    def branch(state):
        held.park()
        ended.append(1)

    async def fail(state):
        while held.arrivals < QUEUE_THREADS:
            await asyncio.sleep(0.01)
        raise ValueError

    alice = serve({"wide": fan_out(branch, fail), "hello": chain(hello)}).client()
    alice.post("/chat/ask", json={"question": "Go", "thread_id": "wide", "graph": "wide"})
    assert alice.get("/threads/wide/runs").json()[0]["status"] == "error"
    assert alice.ask("Go", graph="hello")["answer"] == "Hello."
    held.release()
    eventually(lambda: len(ended) >= QUEUE_THREADS)
    alice.ask("Go", graph="hello")
    assert held.arrivals == QUEUE_THREADS


def test_a_graph_that_a_cancelled_sync_node_invoked_starts_no_more_nodes(serve, held):
    left, inner = threading.Event(), fan_out(lambda state: held.park(), count=20)

    def delegate(state):
        try:
            inner.invoke(state, {"max_concurrency": 2})
        finally:
            left.set()

    app = serve({"g": chain(delegate)}, lease_seconds=1.5)
    asking = in_background(app.client().ask, "Go")
    held.wait_until_reached(2)
    cancel(app)
    assert asking.result(60)["status"] == "cancelled"
    held.release()
    assert (left.wait(60), held.arrivals) == (True, 2)


def test_a_task_that_a_successful_run_leaves_behind_may_still_run_a_graph(serve, held):
    tasks = []

    async def later():
        await asyncio.to_thread(held.park)
        return await chain(hello, checkpointer=False).ainvoke({"messages": []})

    async def leave(state):
        tasks.append(asyncio.create_task(later()))

    assert serve({"g": chain(leave)}).client().ask("Go")["status"] == "success"
    held.release()
    eventually(tasks[0].done)
    assert tasks[0].result()["messages"][-1].content == "Hello."


def test_an_effect_under_way_gets_threads_and_is_recorded_after_a_cancel(serve, held):
    begun, go_on, finished = threading.Event(), threading.Event(), []

    async def charge():
        begun.set()
        await asyncio.to_thread(go_on.wait, 60)
        finished.append(await chain(hello, checkpointer=False).ainvoke({"messages": []}))

    async def pay(state):
        await aonce("charge", charge, key="order-7")

    async def branch(state):
        while not begun.is_set():
            await asyncio.sleep(0.05)
        await asyncio.to_thread(held.park)

    app = serve({"g": fan_out(branch, pay)}, lease_seconds=3)
    asking = in_background(app.client().ask, "Go")
    held.wait_until_reached(QUEUE_THREADS)
    [supervisor] = app.engine._supervisors
    in_background(cancel, app)
    eventually(lambda: supervisor._stopping)
    go_on.set()
    turn = asking.result(60)
    assert ([each["state"] for each in turn["effects"]], len(finished)) == (["done"], 1)
    assert (turn["status"], held.arrivals) == ("cancelled", QUEUE_THREADS)


def test_a_fan_out_of_sync_hooks_takes_a_bounded_number_of_threads(serve, model):
    threads = set()

    @wrap_model_call
    def noting(request, handler):
        threads.add(threading.current_thread().name.partition("_")[0])
        return handler(request)

    @wrap_model_call
    def inner(request, handler):
        return says("Hello.")["messages"][0]

    alice = serve({"g": fan_out(agent(model, [], noting, inner), count=150)}, wait_seconds=25).client()
    assert (alice.ask("Go")["answer"], threads) == ("Hello.", {"node"})

"""A graph's cache serves each caller only their own results, as they were."""

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, interrupt
from typing_extensions import TypedDict

from tests.support.graphs import chain
from tests.support.sdk import resume, run, sdk
from threadkeep import caller, gate


class State(TypedDict, total=False):
    account: str
    balance: tuple


def cached(work, shape):
    if shape == "task":
        step = task(cache_policy=CachePolicy())(work)
        return entrypoint(cache=InMemoryCache())(lambda given: step(given).result())
    builder = StateGraph(State).add_node("work", work, cache_policy=CachePolicy()).add_edge(START, "work")
    graph = builder.compile(cache=InMemoryCache())
    if shape == "subgraph":
        return StateGraph(State).add_node("inner", graph).add_edge(START, "inner")
    if shape == "called":
        hidden = {"graph": graph}

        def call(state):
            return hidden["graph"].invoke(state)

        return chain(call, state=State)
    return graph


shapes = pytest.mark.parametrize("shape", ["node", "subgraph", "called", "task"])


@shapes
def test_the_cache_is_per_user(serve, shape):
    ran = []

    def work(state):
        ran.append(whose := f"{caller().user}@{caller().tenant}")
        return {"balance": (whose,)}

    app = serve({"g": cached(work, shape)}, tenant_claim="org")
    users = [("alice", "a"), ("bob", "a"), ("alice", "b")]
    for thread in ("t", "u"):
        found = [run(sdk(app, user, org=org), "g", {"account": "main"}, thread) for user, org in users]
        assert [each["balance"] for each in found] == [["alice@a"], ["bob@a"], ["alice@b"]]
    assert ran == ["alice@a", "bob@a", "alice@b"]


@shapes
def test_an_approval_is_not_served_from_the_cache(serve, shape):
    alice = sdk(serve({"g": cached(lambda state: {"balance": (gate("pay", {}).type,)}, shape)}))
    for thread, verdict in (("t", "approve"), ("u", "reject")):
        assert "__interrupt__" in run(alice, "g", {"account": "main"}, thread)
        assert resume(alice, "g", {"type": verdict}, thread)["balance"] == [verdict]


def test_nor_is_one_that_was_followed_by_a_question(serve):
    review = task(name="review")(lambda: gate("pay", {}).type)
    check = task(name="check", cache_policy=CachePolicy())(lambda: [review().result(), interrupt("?")])
    alice = sdk(serve({"g": entrypoint(cache=InMemoryCache())(lambda given: check().result())}))
    run(alice, "g", {}), resume(alice, "g", {"type": "approve"})
    assert resume(alice, "g", "no") == ["approve", "no"]
    assert "__interrupt__" in run(alice, "g", {}, "u")


def test_a_cached_value_keeps_its_class(serve):
    step = task(name="pair", cache_policy=CachePolicy())(lambda: (1, caller()))
    flow = entrypoint(cache=InMemoryCache())(lambda given: repr(step().result()))
    alice = sdk(serve({"g": flow}))
    assert run(alice, "g", {}, "t") == run(alice, "g", {}, "u")

"""What `compat.pregel` relies on. A test of a fault fails when LangGraph mends it: drop the patch then."""

import asyncio
import gc
import operator
import weakref
from importlib.metadata import version
from typing import get_args, get_origin

import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop
from langgraph.types import CachePolicy, Command, interrupt
from langgraph_sdk.runtime import ServerRuntime
from typing_extensions import TypedDict

from tests.support.graphs import chain, says
from threadkeep.compat import pregel

THREAD = {"configurable": {"thread_id": "t"}}
WAYS = {
    "sync": lambda graph, *args, **options: graph.invoke(*args, **options),
    "async": lambda graph, *args, **options: asyncio.run(graph.ainvoke(*args, **options)),
}


class Order(pydantic.BaseModel):
    item: str


class Counted(MessagesState):
    remaining_steps: RemainingSteps


def answer(state):
    return says("hi")


@pytest.fixture
def stock_loop(monkeypatch):
    """The loop without our patches. Whatever was there is put back afterwards."""
    for name in ("cache", "_put_checkpoint_fut"):
        monkeypatch.setattr(PregelLoop, name, None, raising=False)
        delattr(PregelLoop, name)


@pytest.mark.parametrize("channel", [LastValue(int), BinaryOperatorAggregate(int | None, operator.add)])
def test_missing_makes_an_empty_channel(channel):
    assert not channel.from_checkpoint(pregel.MISSING).is_available()


def test_an_entrypoint_keeps_its_last_result_in_previous_and_says_if_it_takes_it():
    def asks(given, *, previous=None):
        return "kept"

    def ignores(given):
        return "kept"

    for function in (asks, ignores):
        graph = entrypoint(checkpointer=(saver := InMemorySaver()))(function)
        graph.invoke(1, THREAD)
        assert saver.get(THREAD)["channel_values"][pregel.PREVIOUS] == "kept"
        assert any(map(pregel.takes_previous, graph.nodes.values())) is (function is asks)


def test_a_checkpointer_is_told_that_a_subgraph_loads_and_whether_it_resumes():
    loads = []

    class Saver(InMemorySaver):
        def get_tuple(self, config):
            place = config["configurable"]
            loads.append((pregel.CONFIG_KEY_TASK_ID in place, bool(place.get(pregel.CONFIG_KEY_RESUMING))))
            return super().get_tuple(config)

    def pause(state):
        interrupt("?")

    builder = StateGraph(MessagesState).add_node("inner", chain(pause, checkpointer=True))
    graph = builder.add_edge(START, "inner").compile(checkpointer=Saver())
    graph.invoke({"messages": []}, THREAD)
    graph.invoke(Command(resume="yes"), THREAD)
    assert loads == [(False, False), (True, False), (False, False), (True, True)]


def test_ensure_config_gives_the_limit_that_a_run_gets():
    def left(state: Counted):
        return says(state["remaining_steps"] + 1)

    for own, given, expected in [
        ({}, {}, pregel.DEFAULT_RECURSION_LIMIT),
        ({"recursion_limit": 7}, {}, 7),
        ({"recursion_limit": 7}, {"recursion_limit": 9}, 9),
    ]:
        graph = chain(left, state=Counted).with_config(own)
        assert pregel.ensure_config(graph.config, given)["recursion_limit"] == expected
        assert graph.invoke({"messages": []}, given)["messages"][-1].content == str(expected)


def test_create_model_takes_names_that_pydantic_keeps_for_itself():
    names = ["__root__", "json", "schema", "model_dump"]
    model = pregel.create_model("State", field_definitions=dict.fromkeys(names, (int, None)))
    assert list(model.model_json_schema()["properties"]) == names


def test_the_delta_reducer_adds_replaces_and_removes_messages():
    state = [HumanMessage("one", id="1"), AIMessage("two", id="2")]
    writes = [[{"role": "user", "content": "three"}], [AIMessage("new", id="2"), RemoveMessage("1")]]
    assert [each.content for each in pregel.messages_delta_reducer(state, writes)] == ["new", "three"]


def test_a_server_runtime_has_a_context_only_for_a_run():
    config = {"configurable": {"langgraph_auth_user": "ana"}}
    run = pregel.server_runtime(config, "store", "threads.create_run", {"a": 1})
    read = pregel.server_runtime(config, "store", "threads.read", {"a": 1})
    assert {type(run), type(read)} == set(map(get_origin, get_args(ServerRuntime.__value__)))
    assert (run.execution_runtime.context, read.execution_runtime) == ({"a": 1}, None)
    assert (read.access_context, read.user, read.store) == ("threads.read", "ana", "store")


def test_a_graph_gives_its_allowlist_to_its_checkpointer():
    class State(TypedDict):
        order: Order

    class Undeclared(TypedDict):
        value: object

    def keep(state):
        return {"value": Order(item="tea")}

    assert (Order.__module__, "Order") in pregel.allowlist(chain(answer, state=State))
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    graph = chain(keep, state=Undeclared, checkpointer=saver)
    graph.invoke({}, THREAD)
    assert graph.get_state(THREAD).values["value"] == {"item": "tea"}
    pregel.set_allowlist(graph, {Order})
    assert graph.get_state(THREAD).values["value"] == Order(item="tea")


def _calls_a_cached_graph(cache):
    builder = StateGraph(MessagesState).add_node(answer, cache_policy=CachePolicy())
    inner = builder.add_edge(START, "answer").compile(cache=cache)

    def outer(state):
        return inner.invoke({"messages": []})

    return chain(outer, cache=InMemoryCache())


class Spy(InMemoryCache):
    written = False

    def set(self, pairs):
        self.written = True


def test_replacing_a_graphs_cache_does_not_reach_a_graph_that_it_calls(stock_loop):
    graph = _calls_a_cached_graph(own := Spy())
    graph.cache = ours = Spy()
    graph.invoke({"messages": []})
    assert (own.written, ours.written) == (True, False)


@pytest.mark.parametrize("way", WAYS)
def test_wrapping_reaches_the_cache_of_a_graph_that_a_node_calls(stock_loop, way):
    own, ours = Spy(), Spy()
    pregel.wrap_caches(lambda cache: ours if cache is own else cache)
    WAYS[way](_calls_a_cached_graph(own), {"messages": []})
    assert (own.written, ours.written) == (False, True)


@pytest.mark.parametrize("way", WAYS)
def test_a_subgraph_without_a_checkpointer_needs_the_patch_under_sync_durability(stock_loop, way):
    builder = StateGraph(MessagesState).add_node("inner", chain(answer, checkpointer=False))
    graph = builder.add_edge(START, "inner").compile(checkpointer=InMemorySaver())
    with pytest.raises(AttributeError, match="_put_checkpoint_fut"):
        WAYS[way](graph, {"messages": []}, THREAD, durability="sync")
    pregel.allow_unsaved_subgraphs()
    assert WAYS[way](graph, {"messages": []}, THREAD, durability="sync")["messages"][-1].content == "hi"


def test_a_finished_loop_is_left_to_the_collector_unless_patched(monkeypatch):
    graph = chain(answer, checkpointer=InMemorySaver())

    def is_left():
        gc.disable()
        try:
            reply = weakref.ref(asyncio.run(graph.ainvoke({"messages": []}, THREAD))["messages"][-1])
            return reply() is not None
        finally:
            gc.enable()

    pregel.free_finished_loops()
    assert not is_left()
    if not version("langgraph").startswith("1.2."):
        monkeypatch.delattr(AsyncPregelLoop, "_checkpointer_put_after_previous")
        assert is_left()

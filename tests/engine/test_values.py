"""What a state, a `@task`, a `Send` and `once` hold comes back from a pause as it was, or the run stops."""

import asyncio
import base64
import dataclasses
import operator
from fractions import Fraction
from typing import Annotated, Any, TypedDict

import numpy
import pydantic
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphBubbleUp
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt
from pydantic import BaseModel

from tests.support.graphs import chain
from tests.support.sdk import refused, resume, run, sdk
from threadkeep import aonce, gate, once, storable


class State(TypedDict, total=False):
    held: Any
    log: Annotated[list, operator.add]


def in_state(make, seen):
    def first(state):
        return {"held": make()}

    def second(state):
        interrupt("Go on?")
        seen.append(state["held"])

    return chain(first, second, state=State)


def in_a_subgraph(make, seen):
    return StateGraph(State).add_node("inner", in_state(make, seen)).add_edge(START, "inner")


def in_a_task(make, seen):
    @entrypoint()
    def flow(given):
        held = task(name="make")(lambda: make())().result()
        interrupt("Go on?")
        seen.append(held)

    return flow


def in_a_send(make, seen):
    def second(held):
        interrupt("Go on?")
        seen.append(held)

    return StateGraph(State).add_node(second).add_conditional_edges(START, lambda _: Send("second", make()))


def in_once(make, seen):
    def only(state):
        held = once("make", make, key="A-1")
        interrupt("Go on?")
        seen.append(held)

    return chain(only, state=State)


holders = pytest.mark.parametrize("holder", [in_state, in_a_subgraph, in_a_task, in_a_send, in_once])


def answer(app, value="yes"):
    """The turn."""
    alice = app.client()
    return alice.decide(alice.get("/approvals?status=pending").json(), "respond", value=value)


class Wrapper(BaseModel):
    anything: Any


@pytest.mark.parametrize("holder", [in_state, in_a_subgraph, in_a_task])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("verdict", ["reject", "approve"])
def test_a_decision_is_the_same_after_a_second_pause(serve, holder, wrapped, verdict):
    def review():
        decision = gate("pay", {"to": "B"})
        return storable(Wrapper)(anything=decision) if wrapped else decision

    app = serve({"g": holder(review, seen := [])})
    run(sdk(app), "g", {})
    resume(sdk(app), "g", {"type": verdict})
    assert answer(app)["status"] == "success"
    [decision] = [each.anything if wrapped else each for each in seen]
    assert (bool(decision), decision.type, decision.args) == (verdict == "approve", verdict, {"to": "B"})


@holders
def test_numbers_tuples_and_errors_pass_a_pause(serve, holder):
    values = (numpy.float64(0.5), numpy.int64(3), Fraction(1, 3), (1, 2), {(1, 2)}, ValueError("no"), 2**70)
    app = serve({"g": holder(lambda: values, seen := [])})
    run(sdk(app), "g", {})
    assert answer(app)["status"] == "success"
    assert repr(seen) == repr([values])


def quote_class():
    """A new class each time, so that declaring it in one test does not reach the next."""
    quote_class.count = getattr(quote_class, "count", 0) + 1
    cls = dataclasses.make_dataclass(f"Quote{quote_class.count}", ["amount"])
    cls.__module__, cls.__qualname__ = __name__, f"quote_class.<locals>.{cls.__name__}"
    return cls


@holders
def test_an_undeclared_class_stops_the_run_until_it_is_declared(serve, holder):
    cls, seen = quote_class(), []
    app = serve({"g": holder(lambda: cls(5), seen)})
    alice = sdk(app)
    run(alice, "g", {})
    error = answer(app)["error"]
    assert (error["code"], seen) == ("value_not_restored", [])
    assert f"threadkeep.storable({cls.__name__})" in error["detail"]

    assert alice.threads.get_state("t", subgraphs=True)["next"]
    assert alice.threads.get_history("t") and alice.threads.search()
    assert app.client().get("/me/export").status_code == 200

    storable(cls)
    assert "__interrupt__" in run(alice, "g")
    assert (answer(app)["status"], seen) == ("success", [cls(5)])


def test_a_class_that_the_graphs_own_checkpointer_allows_is_rebuilt(serve):
    graph = in_state(lambda: Allowed(5), seen := [])
    graph.checkpointer = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=[Allowed]))
    app = serve({"g": graph})
    run(sdk(app), "g", {})
    assert (answer(app)["status"], seen) == ("success", [Allowed(5)])


@dataclasses.dataclass
class Allowed:
    amount: int


def test_a_class_that_is_defined_in_a_function_is_rebuilt_if_the_state_names_it(serve):
    cls, seen = quote_class(), []
    typed = TypedDict("typed", {"held": dict[str, cls]})  # noqa: UP013

    def first(state):
        return {"held": {"a": cls(5)}}

    def second(state):
        seen.append((interrupt("Go on?"), state["held"]))

    app = serve({"g": chain(first, second, state=typed)})
    run(sdk(app), "g", {})
    assert (answer(app)["status"], seen) == ("success", [("yes", {"a": cls(5)})])


def test_a_thread_goes_on_once_the_value_is_replaced_and_never_turns_it_into_a_dict(serve):
    cls = quote_class()

    def only(state):
        return {state["held"]: [cls(5)]} if state["held"] in ("held", "log") else {"log": ["ok"]}

    root = sdk(serve({"g": chain(only, state=State)}), operator=True)
    run(root, "g", {"held": "held"})
    assert root.threads.get_state("t")["values"]["held"] == [{"amount": 5}]
    with pytest.raises(Exception, match=cls.__name__):
        run(root, "g", {})
    good = run(root, "g", {"held": "new"}) and root.threads.get_state("t")["checkpoint"]

    run(root, "g", {"held": "log"})
    with refused(409, "value_not_restored"):
        root.threads.update_state("t", {"log": ["more"]})
    assert run(root, "g", {"held": "fork"}, checkpoint=good)["log"] == ["ok", "ok"]
    run(root, "g", {"held": "log"})
    root.threads.update_state("t", {"log": {"__overwrite__": []}})
    assert run(root, "g", {"held": "new"})["log"] == ["ok"]


def test_an_entrypoints_last_result_matters_only_if_it_asks_for_it(serve):
    cls = quote_class()
    graphs = {
        "forgets": entrypoint()(lambda given: cls(given)),
        "asks": entrypoint()(lambda given, *, previous=None: cls(given)),
    }
    alice = sdk(serve(graphs))
    assert [run(alice, "forgets", each) for each in (1, 2)] == [{"amount": 1}, {"amount": 2}]
    run(alice, "asks", 1, "u")
    with pytest.raises(Exception, match=cls.__name__):
        run(alice, "asks", 2, "u")


class Socket:
    pass


@pytest.mark.parametrize("holder", [in_state, in_a_subgraph, in_a_task, in_a_send])
def test_a_value_that_cannot_be_stored_fails_its_run_and_asks_nobody(serve, holder):
    app = serve({"g": holder(Socket, [])})
    with pytest.raises(Exception, match=r"test_values\.Socket` cannot be stored"):
        run(sdk(app), "g", {})
    assert app.client().get("/approvals").json()["approvals"] == []


def test_a_result_of_once_that_cannot_be_stored_is_never_given_as_text(serve):
    made = []
    app = serve({"g": in_once(lambda: made.append(1) or Socket(), seen := [])})
    run(sdk(app), "g", {})
    detail = answer(app)["error"]["detail"]
    assert "`make` has already run" in detail and "Socket" in detail
    assert (made, seen) == ([1], [])


@pytest.mark.parametrize("made", [Socket, lambda: quote_class()(5)], ids=["unstorable", "undeclared"])
def test_a_result_of_once_that_the_node_ignores_stops_nothing(serve, made):
    calls = []

    def pay():
        calls.append(1)
        return made()

    def first(state):
        once("first", pay, key="A-1")
        interrupt("Go on?")

    async def second(state):
        await aonce("second", lambda: asyncio.to_thread(pay), key="A-1")
        interrupt("Go on?")

    async def third(state):
        # The event loop ignores what a task returns, but this node does not.
        [result] = await asyncio.gather(aonce("second", pay, key="A-1"))
        calls.append(result)

    app = serve({"g": chain(first, second, third, state=State)})
    run(sdk(app), "g", {})
    assert answer(app)["status"] == "interrupted"
    assert (answer(app)["error"]["code"], calls) == ("value_not_restored", [1, 1])


@pytest.mark.parametrize("holder", [in_once, in_state])
def test_a_node_cannot_take_the_stop_for_a_failed_payment(serve, holder):
    cls, instead = quote_class(), []
    inner = holder(lambda: cls(5), [])

    def pay(state):
        try:
            inner.invoke({})
        except GraphBubbleUp:
            raise
        except Exception:
            once("invoice", lambda: instead.append("invoice"), key="A-1")

    app = serve({"g": chain(pay, state=State)})
    run(sdk(app), "g", {})
    assert (answer(app)["error"]["code"], instead) == ("value_not_restored", [])


def test_a_declared_class_survives_a_retry(serve):
    tries = []

    def first(state):
        return {"held": Allowed(5)}

    def second(state):
        tries.append(state["held"])
        if len(tries) == 1:
            raise ConnectionError

    typed = TypedDict("typed", {"held": Allowed})  # noqa: UP013
    run(sdk(serve({"g": chain(first, second, state=typed)})), "g", {})
    assert tries == [Allowed(5)] * 2


def test_an_approval_shows_a_models_bytes_and_hides_what_it_excludes(serve):
    @pydantic.dataclasses.dataclass
    class Account:
        name: str
        token: str = pydantic.Field(exclude=True)

    def only(state):
        gate("send", {"from": Account("main", "secret"), "receipt": Wrapper(anything=b"\xfb\xff")})

    [pause] = run(sdk(serve({"g": chain(only, state=State)})), "g", {})["__interrupt__"]
    assert pause["value"]["action_requests"][0]["args"] == {
        "from": {"name": "main"},
        "receipt": {"anything": "+/8="},
    }


def test_replies_have_arrays_whole_and_bytes_in_standard_base64(serve):
    raw = bytes(range(256))
    held = {"array": numpy.arange(3000).reshape(2, -1), "raw": [raw], "half": numpy.float32(0.5)}
    shown = {"array": held["array"].tolist(), "raw": [base64.b64encode(raw).decode()], "half": 0.5}

    def first(state):
        return {"held": held}

    def second(state):
        gate("send", state["held"])

    app = serve({"g": chain(first, second, state=State)})
    alice = sdk(app)
    assert run(alice, "g", {})["held"] == shown == alice.threads.get_state("t")["values"]["held"]
    assert app.client().get("/approvals").json()["approvals"][0]["action"]["args"] == shown
    assert app.client().get("/me/export").json()["threads"][0]["values"]["held"] == shown
    parts = alice.runs.stream("t", "g", command={"resume": {"type": "approve"}})
    assert [part.data["held"] for part in parts if part.event == "values"] == [shown]

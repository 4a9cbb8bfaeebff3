"""A thread and its copies share steps. None repeats another's call unasked, even once that one is deleted."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.types import interrupt

from tests.support import moments
from tests.support.graphs import agent
from tests.support.sdk import resume, run, says, sdk
from tests.support.waiting import in_background
from threadkeep import once

ASK = says("Transfer 5 to B")


def paying(model, paid, *middleware, asks=False, guarded=True):
    @tool
    def transfer(to: str, amount: int) -> str:
        """Pays."""
        if asks:
            interrupt("What for?")
        once("pay", lambda: paid.append(to)) if guarded else paid.append(to)
        return "paid"

    return {"g": agent(model, [transfer], *middleware)}


def before_the_tool(client, thread):
    history = client.threads.get_history(thread, limit=100)
    return next(state["checkpoint_id"] for state in history if state["next"] == ["tools"])


def copy(client, thread="t"):
    return client.threads.copy(thread)["thread_id"]


@pytest.mark.parametrize("generations", [1, 3])
@pytest.mark.parametrize("guard", ["once", "middleware"])
def test_a_copy_asks_before_it_repeats_a_call_of_a_deleted_original(serve, model, guard, generations):
    paid, middleware = [], [HumanInTheLoopMiddleware({"transfer": True})] if guard == "middleware" else []
    app = serve(paying(model, paid, *middleware, guarded=guard == "once"))
    alice, line = sdk(app), ["t"]
    if "__interrupt__" in run(alice, "g", ASK):
        resume(alice, "g", {"type": "approve"})
    for _ in range(generations):
        line.append(copy(alice, line[-1]))
    *originals, last = line
    for each in originals:
        alice.threads.delete(each)

    point = before_the_tool(alice, last)
    assert "__interrupt__" in run(alice, "g", None, last, checkpoint_id=point)
    [card] = app.client().get("/approvals?status=pending").json()["approvals"]
    assert [each["args"]["to"] for each in card["already_ran"]] == (["B"] if guard == "once" else [])
    assert paid == ["B"]

    told = run(alice, "g", says("hi"), last, checkpoint_id=point)["messages"][2]
    assert "not known whether" in told["content"]
    assert app.client().get("/me/export").json()["threads"][0]["inherited_calls"]
    alice.threads.delete(last)
    assert app.db.rows("TABLE threadkeep.inherited_calls") == []


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize("order", ["original, copy", "copy, original", "copy, sibling"])
def test_two_threads_that_were_paused_as_one_pay_once(serve, model, order, deleted):
    alice = sdk(serve(paying(model, paid := [], asks=True)))
    run(alice, "g", ASK)
    threads = {"original": "t", "copy": copy(alice), "sibling": copy(alice)}
    for name in ("copy", "sibling"):
        run(alice, "g", None, threads[name])
    first, second = (threads[name] for name in order.split(", "))
    assert "__interrupt__" not in resume(alice, "g", "rent", first)
    if deleted:
        alice.threads.delete(first)
    assert "__interrupt__" in resume(alice, "g", "rent", second)
    assert paid == ["B"]


def test_so_do_two_that_go_on_at_the_same_moment(serve, model, wire):
    graphs = paying(model, paid := [], asks=True)
    slow, quick = sdk(serve(graphs, database_url=wire.url)), sdk(serve(graphs))
    run(quick, "g", ASK)
    run(quick, "g", None, other := copy(quick))
    held = wire.hold_message(moments.EFFECT_STARTED)
    resuming = in_background(resume, slow, "g", "rent")
    held.wait_until_reached()
    resume(quick, "g", "rent", other)
    held.release()
    assert "__interrupt__" in resuming.result()
    assert paid == ["B"]


def test_a_new_message_to_the_original_is_not_held_up_by_its_copy(serve, model):
    alice = sdk(serve(paying(model, paid := [])))
    run(alice, "g", says("Hello"))
    run(alice, "g", ASK, copy(alice))
    assert "__interrupt__" not in run(alice, "g", says("Transfer 6 to C"))
    assert paid == ["B", "C"]


def test_every_branch_is_told_what_its_open_call_did(serve, model):
    alice = sdk(serve(paying(model, [])))
    run(alice, "g", ASK)
    point = before_the_tool(alice, "t")
    told = [run(alice, "g", says("hi"), each, checkpoint_id=point) for each in (copy(alice), "t")]
    # A front end edits a message by going back to its input.
    point = next(
        each["checkpoint_id"] for each in alice.threads.get_history("t") if each["next"] == ["__start__"]
    )
    told.append(run(alice, "g", says("hello"), checkpoint_id=point))
    assert ["This call ran with" in each["messages"][2]["content"] for each in told] == [True] * 3

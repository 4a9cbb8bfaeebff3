"""Rolling back a run."""

import threading

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage, convert_to_messages
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt

from tests.http.protocol import graphs
from tests.support.graphs import agent, chain
from tests.support.model import hold
from tests.support.sdk import resume, run, says, sdk
from tests.support.waiting import eventually
from threadkeep.agent.state import State as Deltas


def roll_back_resume(client, graph, answer, held):
    started = client.runs.create("t", graph, command={"resume": answer})
    held.wait_until_reached()
    client.runs.cancel("t", started["run_id"], wait=True, action="rollback")
    held.release()


class Asked(graphs.Review, graphs.Ticks):
    pass


@pytest.mark.parametrize("nested", [False, True])
def test_a_rolled_back_answer_is_asked_for_again(serve, steps, nested):
    graph = graphs.chain(Asked, graphs.ask, graphs.tick)
    if nested:
        graph = StateGraph(Asked).add_node("inner", graph.compile()).set_entry_point("inner")
    alice = sdk(serve({"g": graph}, worker=True))
    run(alice, "g", {"url": steps.url})
    roll_back_resume(alice, "g", "yes", steps.hold(1))
    assert "answer" not in alice.threads.get_state("t")["values"]
    assert "__interrupt__" in run(alice, "g")
    assert resume(alice, "g", "no")["answer"] == "no"


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_the_model_is_not_told_that_a_rolled_back_payment_was_cancelled(serve, model, mode):
    @tool
    def transfer(to: str, amount: int) -> str:
        """Pays."""
        return "paid"

    asking = HumanInTheLoopMiddleware({"transfer": True}, interrupt_mode=mode)
    alice = sdk(serve({"g": agent(model, [transfer], asking)}, worker=True))
    run(alice, "g", says("Transfer 5 to B"))
    model.script(held := hold())
    roll_back_resume(alice, "g", {"type": "approve"}, held)
    assert "not known whether it took effect" in run(alice, "g", says("hi"))["messages"][2]["content"]


def test_the_model_is_told_the_result_of_a_rolled_back_gated_call(serve, model, payments):
    alice = sdk(serve(worker=True))
    run(alice, "agent", says("Transfer 5 to B"))
    model.script(held := hold())
    roll_back_resume(alice, "agent", {"type": "approve"}, held)
    assert "This call ran with" in run(alice, "agent", says("hi"))["messages"][2]["content"]
    assert len(payments.log) == 1


def stored(db):
    tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")
    return {table: sorted(map(repr, db.rows(f"TABLE {table}"))) for table in tables}


def stalling(shape):
    """Its input says what it does. Told to stall, it first finishes some of its work."""
    reached, go = threading.Event(), threading.Event()

    def note(state):
        if state["messages"][-1].content == "ask":
            interrupt("?")
        return {"messages": [HumanMessage(state["messages"][-1].content)]}

    def stall(state):
        if state["messages"][-1].content != "hello":
            reached.set()
            go.wait(60)

    def flow(given):
        state = {"messages": convert_to_messages(given["messages"])}
        task(note)(state).result()
        return task(stall)(state).result()

    graphs = {
        "nodes": chain(note, stall),
        "deltas": chain(note, stall, state=Deltas),
        "subgraph": StateGraph(MessagesState).add_node("inner", chain(note, stall)).set_entry_point("inner"),
        "entrypoint": entrypoint()(flow),
    }
    return {"g": graphs[shape]}, reached, go


@pytest.mark.parametrize("shape", ["nodes", "deltas", "subgraph", "entrypoint"])
@pytest.mark.parametrize("kind", ["input", "resume"])
def test_a_rollback_leaves_no_checkpoint_write_or_blob(serve, db, shape, kind):
    graphs, reached, go = stalling(shape)
    alice = sdk(serve(graphs, worker=True, lease_seconds=1.5))
    run(alice, "g", says("hello"))
    if kind == "resume":
        run(alice, "g", says("ask"))
    before = stored(db)
    started = alice.runs.create(
        "t", "g", **{"command": {"resume": 1}} if kind == "resume" else {"input": says("stall")}
    )
    reached.wait()
    eventually(lambda: stored(db) != before)
    alice.runs.cancel("t", started["run_id"], wait=True, action="rollback")
    go.set()
    assert stored(db) == before


def test_so_does_the_rollback_strategy(serve, db):
    graphs, reached, go = stalling("subgraph")
    alice = sdk(serve(graphs, worker=True, lease_seconds=1.5))
    alice.runs.create("t", "g", input=says("unsaid"), if_not_exists="create")
    reached.wait()
    assert len(run(alice, "g", says("hello"), multitask_strategy="rollback")["messages"]) == 2
    go.set()
    assert "unsaid" not in repr(stored(db))


@pytest.mark.parametrize("given", [says("hello"), None], ids=["fork", "replay"])
def test_a_run_whose_checkpoint_is_rolled_back_while_it_waits_changes_nothing(serve, db, given):
    graphs, reached, go = stalling("nodes")
    alice = sdk(serve(graphs, worker=True, lease_seconds=1.5))
    run(alice, "g", says("hello"))
    before = stored(db)
    alice.runs.create("t", "g", input=says("stall"))
    reached.wait()
    point = alice.threads.get_history("t")[1]["checkpoint"]
    with pytest.raises(Exception, match="has been rolled back"):
        run(alice, "g", given, checkpoint=point, multitask_strategy="rollback")
    go.set()
    assert stored(db) == before

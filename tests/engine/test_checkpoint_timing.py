"""A run's last checkpoint waits for the batch that settles it. No other step's may wait."""

import operator
import threading
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send

from tests.support.sdk import sdk
from tests.support.shops import paying
from threadkeep.engine import settling, supervisor
from threadkeep.runs import lifecycle
from threadkeep.storage.database import Statement
from threadkeep.storage.saver import ThreadSaver

RUN = {"assistant_id": "g", "input": {}, "if_not_exists": "create"}


class State(TypedDict, total=False):
    seen: Annotated[list, operator.add]


def test_a_node_starts_only_after_the_step_before_it_is_stored(serve, monkeypatch):
    monkeypatch.setattr(supervisor, "FLUSH_SECONDS", 30)

    def node(name, goto=()):
        def run(state, config):
            stored = app.db.row("SELECT max((metadata ->> 'step')::int) AS step FROM checkpoints")["step"]
            return Command(
                update={"seen": [[name, config["metadata"]["langgraph_step"] - stored]]}, goto=goto
            )

        return run

    builder = StateGraph(State).add_node("first", node("first", [Send("sent", {})]))
    for name in ("sent", "left", "right", "joined"):
        builder.add_node(name, node(name))
    builder.add_node("deferred", node("deferred"), defer=True)
    for source, target in [
        (START, "first"),
        ("sent", "left"),
        ("left", "right"),
        (["left", "right"], "joined"),
        ("sent", "deferred"),
    ]:
        builder.add_edge(source, target)
    app = serve({"g": builder})
    seen = app.client().post("/threads/t/runs/wait", json=RUN).json()["seen"]
    assert seen == [[name, 1] for name in ("first", "sent", "left", "right", "joined", "deferred")]
    assert app.db.row("SELECT count(*) FROM checkpoints")["count"] == 8


def test_a_run_that_dies_after_its_last_checkpoint_repeats_no_step(serve, model, monkeypatch):
    settle = settling.settle

    def die_once(run, saver, *rest):
        monkeypatch.setattr(settling, "settle", settle)
        saver.commit()
        raise MemoryError

    monkeypatch.setattr(settling, "settle", die_once)
    model.script("Hello.")
    alice = serve(lease_seconds=1).client()
    assert alice.ask("Hi")["answer"] == "Hello."
    assert ([each["content"] for each in alice.history()], len(model.requests)) == (["Hi", "Hello."], 1)


def test_a_refusal_of_the_settling_batch_is_not_taken_for_a_cancel(serve, model, monkeypatch):
    finish = lifecycle.finish

    def refuse_once(*_, **__):
        monkeypatch.setattr(lifecycle, "finish", finish)
        return Statement("SELECT threadkeep.require(false, 'something else')")

    monkeypatch.setattr(lifecycle, "finish", refuse_once)
    model.rule = lambda request: "Hello."
    app = serve(lease_seconds=1)
    assert app.client().ask("Hi")["answer"] == "Hello."
    # The attempt gave up and was rescued. Taking it for a cancel would have sent the batch again.
    assert app.db.row("SELECT status, attempt FROM threadkeep.runs") == {"status": "success", "attempt": 2}


def test_a_pause_that_overtakes_the_checkpoint_of_its_replay_is_still_its_own(serve, monkeypatch):
    """LangGraph starts a replay's first step without waiting for that checkpoint to be stored."""
    paused, put, put_writes = threading.Event(), ThreadSaver.put, ThreadSaver.put_writes

    def late_put(saver, config, checkpoint, metadata, versions):
        if metadata["source"] == "fork":
            assert paused.wait(30)
        return put(saver, config, checkpoint, metadata, versions)

    def noting_a_pause(saver, config, writes, *task):
        put_writes(saver, config, writes, *task)
        if any(channel == "__interrupt__" for channel, _ in writes):
            paused.set()

    app = serve(paying())
    root = sdk(app, operator=True)
    root.runs.wait("t", "shop", input={"messages": ["Pay"]}, if_not_exists="create")
    before = root.threads.get_state("t")["checkpoint"]
    root.runs.wait("t", "shop", command={"resume": {"type": "reject"}})
    monkeypatch.setattr(ThreadSaver, "put", late_put)
    monkeypatch.setattr(ThreadSaver, "put_writes", noting_a_pause)
    root.runs.wait("t", "shop", checkpoint=before)
    [approval] = app.client().get("/approvals?status=pending").json()["approvals"]
    assert (approval["kind"], approval["action"]) == ("tool", {"name": "pay", "args": {"amount": 500}})

"""COMPACT_STATE and `threadkeep convert`, as a team with its own graph meets them."""

import random
import threading
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send
from typer.testing import CliRunner

from tests.support.graphs import chain, says
from tests.support.model import hold
from tests.support.sdk import sdk
from tests.support.waiting import in_background
from threadkeep.cli.main import app as cli
from threadkeep.memory.messages import backfill
from threadkeep.storage.saver import ThreadSaver

_BYTES = """
SELECT (SELECT sum(pg_column_size(checkpoint) + coalesce(length(packed), 0)) FROM checkpoints)
    + coalesce((SELECT sum(length(blob)) FROM checkpoint_blobs), 0)
    + coalesce((SELECT sum(length(blob)) FROM checkpoint_writes), 0) AS bytes
"""
_FORMATS = "SELECT DISTINCT packed IS NOT NULL AS compact FROM checkpoints"


class Notes(MessagesState):
    log: str
    files: Annotated[dict, lambda old, new: old | new]


def noise(state):
    return random.Random(len(state["messages"])).randbytes(1500).hex()


def answer(state):
    return says(noise(state))


def rewrite(state):
    """With no reducer for `log`, its write is the whole text too."""
    return says("ok") | {
        "log": state.get("log", "") + noise(state),
        "files": {"a": "x", "b": state.get("log", "")},
    }


def team():
    """Three subgraphs at once. Each is sent the whole conversation, and returns it."""
    builder = StateGraph(MessagesState).add_node("member", chain(answer))
    return builder.add_conditional_edges(START, lambda state: [Send("member", state)] * 3).compile()


@pytest.mark.parametrize(
    "graph", [chain(answer), chain(rewrite, state=Notes), team()], ids=["list", "text", "subgraph"]
)
def test_a_later_turn_stores_no_more_than_an_early_one(serve, graph):
    app = serve({"g": graph}, compact_state=True, runs_per_minute=0)
    alice, sizes = app.client(), []
    for _ in range(3):
        for _ in range(16):
            assert alice.ask("go")["status"] == "success"
        sizes.append(app.db.row(_BYTES)["bytes"])
    assert sizes[2] - sizes[1] < 1.25 * sizes[0]


def convert(app, tmp_path, monkeypatch, *arguments):
    monkeypatch.chdir(tmp_path)
    return CliRunner().invoke(
        cli, ["convert", *arguments], env={"DATABASE_URL": app.engine.settings.database_url}
    )


@pytest.mark.parametrize("compact", [False, True], ids=["to compact", "to stock"])
def test_a_converted_thread_keeps_its_history_and_its_approval(
    serve, payments, tmp_path, monkeypatch, compact
):
    app = serve(compact_state=compact, context_tokens=2500, runs_per_minute=0)
    alice, to = app.client(), "stock" if compact else "compact"
    for number in range(28):
        alice.ask(f"{number} " + "很长的问题" * 8)
    paused = alice.ask("Transfer 5 to A")
    before = alice.history(), sdk(app).threads.get_history("t", limit=200)

    assert convert(app, tmp_path, monkeypatch, "--to", to, "--dry-run").stdout.endswith(": 1.\n")
    assert app.db.rows(_FORMATS) == [{"compact": compact}]
    for count in (1, 0):
        done = convert(app, tmp_path, monkeypatch, "--to", to)
        assert (done.exit_code, f"format: {count}. Left as they were: 0." in done.stdout) == (0, True)
    assert app.db.rows(_FORMATS) == [{"compact": not compact}]
    assert (alice.history(), sdk(app).threads.get_history("t", limit=200)) == before
    assert alice.decide(paused, "approve")["status"] == "success"
    assert payments.paid == [("A", "5")]


def test_a_thread_with_a_run_under_way_is_left_and_named(app, model, tmp_path, monkeypatch):
    app.client().ask("One")
    model.script(held := hold("Two"))
    asking = in_background(app.client().ask, "Again")
    held.wait_until_reached()
    done = convert(app, tmp_path, monkeypatch, "--to", "compact")
    held.release()
    assert (done.exit_code, "has a run under way" in done.stdout) == (1, True)
    assert asking.result()["answer"] == "Two"
    assert app.db.rows(_FORMATS) == [{"compact": False}]


def test_pruning_leaves_nothing_of_a_removed_message(serve):
    def forget(state):
        return {"messages": [AIMessage("gone", id=state["messages"][0].id)]}

    app = serve({"g": chain(forget)}, compact_state=True)
    app.client().ask("a secret " * 400)
    sdk(app).threads.prune(["t"], strategy="keep_latest")
    [row] = app.db.rows("SELECT checkpoint FROM checkpoints")
    assert row["checkpoint"]["base"] is None
    assert [each["content"] for each in app.client().history()] == ["gone"]


def test_pruning_keeps_metadata_that_is_added_meanwhile_and_survives_a_lost_reply(serve, wire):
    app = serve({"g": chain(answer)}, compact_state=True)
    app.client().ask("One")
    pruner = sdk(serve({"g": chain(answer)}, compact_state=True, database_url=wire.url)).threads
    held = wire.hold_message(b"DELETE FROM checkpoints")
    pruning = in_background(pruner.prune, ["t"], strategy="keep_latest")
    held.wait_until_reached()
    assert app.client().patch("/threads/t/state", json={"metadata": {"stars": 5}}).status_code == 204
    held.release()
    assert pruning.result()["pruned_count"] == 0

    lost = wire.lose_reply(b"DELETE FROM checkpoints")
    assert pruner.prune(["t"], strategy="keep_latest")["pruned_count"] == 1
    lost.wait_until_reached()
    [state] = sdk(app).threads.get_history("t")
    assert (state["metadata"]["stars"], len(state["values"]["messages"])) == (5, 2)


def test_a_thread_that_lacks_a_base_says_so_and_is_not_written_over(serve):
    app = serve({"g": chain(answer)}, compact_state=True)
    alice = app.client()
    alice.ask("One")
    app.db.rows("DELETE FROM checkpoints WHERE parent_checkpoint_id IS NULL")
    assert alice.ask("Two")["error"]["code"] == "checkpoint_damaged"
    reply = alice.get("/threads/t/state")
    assert (reply.status_code, reply.json()["code"]) == (409, "checkpoint_damaged")
    assert len(app.db.rows("SELECT 1 FROM checkpoints")) == 2
    assert sdk(app).threads.prune(["t"], strategy="keep_latest") == {"pruned_count": 0, "skipped": ["t"]}
    assert alice.delete("/threads/t").status_code == 204


@pytest.mark.parametrize("graphs", [None, {"g": chain(answer)}], ids=["delta channel", "plain list"])
def test_the_job_indexes_a_thread_that_has_both_formats(serve, graphs):
    for number, compact in enumerate([False, True, True, False, True]):
        serve(graphs, compact_state=compact, index_messages=False).client().ask(f"Question {number}")
    app = serve(graphs)
    backfill.index_due_threads(app.db, lambda: True)
    said = app.db.rows("SELECT role, content FROM threadkeep.messages ORDER BY position")
    assert [each["role"] for each in said] == ["user", "assistant"] * 5
    assert [each["content"] for each in said[::2]] == [f"Question {number}" for number in range(5)]


def test_calls_of_one_subgraph_that_share_its_namespace_keep_their_writes(serve, monkeypatch):
    """One call's checkpoint gets its id, and is stored only after the other call has taken a step."""
    waits, overtaken, put = threading.Event(), threading.Event(), ThreadSaver.put

    def put_late(saver, config, checkpoint, metadata, versions):
        inside, text = config["configurable"]["checkpoint_ns"], str(checkpoint["channel_values"])
        if inside and "slow" in text and not waits.is_set():
            waits.set()
            assert overtaken.wait(20)
        saved = put(saver, config, checkpoint, metadata, versions)
        if inside and "quick" in text and metadata["step"] == 1:
            overtaken.set()
        return saved

    def step(state):
        began.set()
        assert waits.wait(20)
        return says("done")

    def call(name):
        assert name == "quick" or began.wait(20)
        inner.invoke({"messages": [name]})

    began, inner = threading.Event(), chain(step, checkpointer=True)
    builder = StateGraph(MessagesState).add_node(call)
    builder.add_conditional_edges(START, lambda state: [Send("call", "quick"), Send("call", "slow")])
    monkeypatch.setattr(ThreadSaver, "put", put_late)
    app = serve({"g": builder.compile()}, compact_state=True)
    assert app.client().ask("go")["status"] == "success"
    saver = ThreadSaver(app.db, app.db.row("SELECT thread_id FROM checkpoints")["thread_id"])
    steps = [*saver.list({"configurable": {"thread_id": "t", "checkpoint_ns": "call"}}, filter={"step": 0})]
    assert {bool(saver.get_tuple(each.config).pending_writes) for each in steps} == {True}

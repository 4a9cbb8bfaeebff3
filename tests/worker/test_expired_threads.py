"""`checkpointer.ttl`, and a thread's own `ttl`."""

import operator
from datetime import datetime, timedelta
from typing import Annotated, TypedDict

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph

from tests.support import keyed_project
from tests.support.sdk import refused, resume, run, says, sdk
from tests.support.waiting import in_background
from threadkeep import once
from threadkeep.engine.call_results import effects_since
from threadkeep.identity import Caller
from threadkeep.storage.saver import ThreadSaver
from threadkeep.storage.scoping import thread_key
from threadkeep.worker.sweep import sweep

keyed = keyed_project.keyed

KEEP = {"ttl": 10, "strategy": "keep_latest"}


def swept(app, minutes=11):
    """After that much time."""
    app.db.rows(
        "UPDATE threadkeep.threads SET updated_at = updated_at - %(by)s, pruned_at = pruned_at - %(by)s",
        by=timedelta(minutes=minutes),
    )
    return sweep(app.engine.backend)["threads_expired"]


def names(db):
    return {row["thread_id"] for row in db.rows("SELECT thread_id FROM threadkeep.threads")}


def count(db, table="checkpoints"):
    return db.row(f"SELECT count(*) FROM {table}")["count"]


def test_the_default_goes_to_new_threads_and_a_threads_own_ttl_wins(keyed, db):
    run(sdk(keyed()), "g", {}, "from before")
    app = keyed(checkpointer={"ttl": {"strategy": "delete", "default_ttl": 10, "sweep_interval_minutes": 5}})
    client = sdk(app)
    client.threads.create(thread_id="created")
    client.threads.create(thread_id="longer", ttl=60)
    client.threads.create(thread_id="longer", ttl=1, if_exists="do_nothing")
    for name in ("from before", "by a run", "longer", "updated", "used"):
        run(client, "g", {}, name)
    client.threads.copy("by a run")
    changed = client.threads.update("updated", metadata={}, ttl=30)
    ttl = client.threads.get("updated", include=["ttl"])["ttl"]
    left = datetime.fromisoformat(ttl.pop("expires_at")) - datetime.fromisoformat(changed["updated_at"])
    assert (ttl, left) == ({"strategy": "delete", "ttl_minutes": 30}, timedelta(minutes=30))
    assert swept(app, 9) == 0
    run(client, "g", {}, "used")
    assert (swept(app, 2), names(db)) == (3, {"from before", "longer", "updated", "used"})
    assert (swept(app, 20), names(db)) == (2, {"from before", "longer"})
    assert (swept(app, 10_000), names(db)) == (1, {"from before"})
    assert len(db.rows("SELECT DISTINCT thread_id FROM checkpoints")) == 1
    for wrong in (-1, {"ttl": 5, "strategy": "keep"}, {"strategy": "delete"}):
        with refused(422):
            client.threads.create(ttl=wrong)


@pytest.mark.parametrize("strategy", ["delete", "keep_latest"])
def test_a_pending_approval_or_a_waiting_run_holds_expiry_off(keyed, strategy):
    app = keyed(checkpointer={"ttl": {"strategy": strategy, "default_ttl": 10}})
    client = sdk(app)
    run(client, "g", {"do": "pause"}, "paused")
    queued = client.runs.create("queued", "g", input={}, if_not_exists="create")
    client.runs.create("delayed", "g", input={}, if_not_exists="create", after_seconds=3600)
    assert swept(app) == 0
    assert resume(client, "g", "yes", "paused")["found"] == "yes"
    assert client.runs.join("queued", queued["run_id"])["found"] == "done"
    assert swept(app) == 2


def test_a_sweep_takes_no_more_than_its_limit_and_keeps_a_long_interval(keyed, db):
    app = keyed(checkpointer={"ttl": {"default_ttl": 10, "sweep_limit": 2, "sweep_interval_minutes": 1440}})
    for _ in range(3):
        sdk(app).threads.create()
    assert [swept(app), swept(app)] == [2, 0]
    db.rows("UPDATE threadkeep.chores SET began_at = began_at - interval '1 day'")
    assert swept(app) == 1


def test_a_retry_of_a_request_that_paid_is_recognised_for_a_day(app, db, payments):
    alice, client = app.client(), sdk(app)
    client.threads.create(thread_id="t", ttl=10)
    alice.headers["Idempotency-Key"] = "first"
    paused = alice.ask("Transfer 300 to Sam")
    app.client().decide(paused, "approve")
    assert swept(app) == 0
    assert alice.ask("Transfer 300 to Sam")["status"] == "success"
    db.rows("UPDATE threadkeep.runs SET updated_at = updated_at - interval '1 day'")
    assert (swept(app), payments.paid) == (1, [("Sam", "300")])


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    seen: int


def note(state):
    return {"log": ["noted"]}


def test_a_call_with_a_key_is_not_made_again_once_its_thread_has_expired(serve):
    paid = []

    def pay(state):
        return {"seen": once("pay", lambda: paid.append(1) or len(paid), key="order-1")}

    app = serve({"g": StateGraph(Log).add_node(pay).add_edge(START, "pay")})
    for _ in range(2):
        sdk(app).threads.create(thread_id="t", ttl=10)
        assert run(sdk(app), "g", {})["seen"] == 1
        assert swept(app) == 1
    assert paid == [1]


def test_keep_latest_leaves_one_checkpoint_and_the_thread_goes_on(serve, db):
    app = serve({"g": StateGraph(Log).add_node(note).add_edge(START, "note")})
    client = sdk(app)
    client.threads.create(thread_id="t", ttl=KEEP)
    for _ in range(3):
        run(client, "g", {"log": ["asked"]})
    before = client.threads.get_state("t")
    assert [swept(app), swept(app)] == [1, 0]
    assert client.threads.get_history("t") == [
        {**before, "parent_checkpoint": None, "parent_checkpoint_id": None}
    ]
    assert (count(db, "checkpoint_blobs"), count(db, "checkpoint_writes")) == (1, 0)
    assert run(client, "g", {"log": ["asked"]})["log"] == ["asked", "noted"] * 4
    assert (swept(app), count(db)) == (1, 1)


def joined(state, writes):
    return [*state, *(item for write in writes for item in write)]


class Deltas(TypedDict, total=False):
    log: Annotated[list, DeltaChannel(joined, snapshot_frequency=5)]
    unused: Annotated[list, DeltaChannel(joined)]


def test_keep_latest_keeps_what_a_delta_channel_is_rebuilt_from(serve, db):
    app = serve({"g": StateGraph(Deltas).add_node(note).add_edge(START, "note")}, runs_per_minute=0)
    client, expected = sdk(app, operator=True), []
    client.threads.create(thread_id="t", ttl=KEEP)
    for turn in range(9):
        expected += [turn, "noted"]
        assert run(client, "g", {"log": [turn]})["log"] == expected
        if turn % 4 == 3:
            client.threads.update_state("t", {"log": ["edited"]})
            expected.append("edited")
        before = {each["checkpoint_id"]: each["values"] for each in client.threads.get_history("t", limit=99)}
        assert swept(app) == 1
        left = {each["checkpoint_id"]: each["values"] for each in client.threads.get_history("t", limit=99)}
        assert left == {name: before[name] for name in left} and len(left) <= 9
        assert client.threads.get_state("t")["values"]["log"] == expected


def test_keep_latest_keeps_a_subgraphs_own_state_and_a_call_that_is_unfinished(serve, db):
    calls, faults = [], []

    class Own(TypedDict, total=False):
        visits: Annotated[int, operator.add]
        seen: int

    def first(state):
        calls.append(1)
        return {}

    def second(state):
        if faults:
            raise faults.pop()
        return {}

    visit = StateGraph(Own).add_node("visit", lambda state: {"visits": 1, "seen": state["visits"] + 1})
    outer = StateGraph(Log).add_node("own", visit.add_edge(START, "visit").compile(checkpointer=True))
    outer.add_node("call", StateGraph(Own).add_sequence([first, second]).add_edge(START, "first").compile())
    app = serve({"g": outer.add_edge(START, "own").add_edge("own", "call")})
    client = sdk(app)
    client.threads.create(thread_id="t", ttl=KEEP)
    run(client, "g", {})
    faults.append(ValueError("down"))
    with pytest.raises(Exception, match="down"):
        run(client, "g", {})
    assert (swept(app), count(db)) == (1, 3)
    assert (run(client, "g")["seen"], len(calls)) == (2, 2)
    assert (swept(app), count(db)) == (1, 2)
    assert run(client, "g", {})["seen"] == 3


def test_keep_latest_keeps_the_shipped_agents_whole_history(serve, db):
    app = serve(context_tokens=3000, runs_per_minute=0)
    alice = app.client()
    sdk(app).threads.create(thread_id="t", ttl=KEEP)
    for number in range(30):
        alice.ask(f"Message {number}. " + "Some more words. " * (150 if number < 5 else 0))
    history, stored = alice.history(), count(db)
    assert len(sdk(app).threads.get_state("t")["values"]["messages"]) < len(history) == 60
    assert swept(app) == 1
    assert alice.history() == history and count(db) < stored
    alice.ask("Hello")
    assert alice.history()[:60] == history


def test_keep_latest_still_tells_the_next_turn_what_a_failed_one_paid(serve):
    def pay(state):
        if len(state["messages"]) == 1:
            once("pay", lambda: "receipt", key=state["messages"][0].id)
            raise ValueError("after paying")
        return {}

    app = serve({"g": StateGraph(MessagesState).add_node(pay).add_edge(START, "pay")})
    client = sdk(app)
    client.threads.create(thread_id="t", ttl=KEEP)
    with pytest.raises(Exception, match="after paying"):
        run(client, "g", says("Pay"))
    assert swept(app) == 1
    assert "`pay` was called" in run(client, "g", says("Well?"))["messages"][1]["content"]
    # After an update, the turn that paid is found through the checkpoint before it.
    with pytest.raises(Exception, match="after paying"):
        run(client, "g", says("Pay"), client.threads.create(thread_id="updated", ttl=KEEP)["thread_id"])
    place = sdk(app, operator=True).threads.update_state("updated", {"messages": []}, as_node=START)[
        "checkpoint"
    ]
    assert swept(app) == 2
    saver = ThreadSaver(app.db, thread_key(Caller("alice"), "updated"))
    assert [each.name for each in effects_since(saver, {"configurable": place})] == ["pay"]


@pytest.mark.parametrize("strategy", ["delete", "keep_latest"])
def test_a_thread_that_is_used_after_it_was_chosen_is_left_alone(serve, db, wire, strategy):
    graphs = {"g": StateGraph(Log).add_node(note).add_edge(START, "note")}
    sweeper, client = serve(graphs, database_url=wire.url), sdk(serve(graphs))
    client.threads.create(thread_id="t", ttl={"ttl": 0, "strategy": strategy})
    run(client, "g", {})
    expiring = wire.hold_message(b"'in_use'")
    sweeping = in_background(swept, sweeper)
    expiring.wait_until_reached()
    run(client, "g", {})
    expiring.release()
    assert (sweeping.result(), count(db)) == (0, 6)

"""`after_seconds`, through the SDK."""

import pytest

from tests.support.clock import skip
from tests.support.graphs import chain
from tests.support.sdk import refused, resume, run, says, sdk
from tests.support.waiting import at_once
from threadkeep.identity import Caller
from threadkeep.runs import delayed_runs
from threadkeep.runs.requests import Idempotency
from threadkeep.worker import dispatch
from threadkeep.worker.sweep import sweep


def echo(state):
    return {"messages": [("assistant", f"Heard {state['messages'][-1].content}")]}


@pytest.fixture
def app(host):
    return host({"echo": chain(echo)})


def later(client, text="later", graph="echo", thread="t", seconds=600, **options):
    return client.runs.create(
        thread, graph, input=says(text), after_seconds=seconds, if_not_exists="create", **options
    )


def heard(client):
    return [each["content"] for each in client.threads.get_state("t")["values"]["messages"][::2]]


def status(client, created):
    return client.runs.get(created["thread_id"], created["run_id"])["status"]


def test_a_delayed_run_holds_up_nothing_and_then_takes_its_turn(app):
    alice = sdk(app, operator=True)
    delayed = later(alice)
    assert alice.threads.get("t")["status"] == "idle"
    run(alice, "echo", says("now"), multitask_strategy="reject")
    alice.threads.update_state("t", {"messages": [("user", "noted"), ("assistant", "Yes")]})
    assert app.client().ask("by chat")["answer"] == "Heard by chat"
    app.work()
    sweep(app.engine.backend)
    app.work()
    assert status(alice, delayed) == "pending"

    skip(app, 600)
    app.work()
    assert (status(alice, delayed), heard(alice)) == ("success", ["now", "noted", "by chat", "later"])
    assert alice.runs.list("t")[0]["run_id"] == delayed["run_id"]


def test_delayed_runs_start_in_the_order_of_their_times_and_do_not_fill_the_queue(app):
    alice = sdk(app)
    for minutes in range(25, 0, -1):
        later(alice, str(minutes), seconds=minutes * 30)
    for _ in range(25):
        skip(app, 30)
        app.work()
    assert heard(alice) == [str(each) for each in range(1, 26)]


@pytest.mark.parametrize("strategy", ["interrupt", "rollback"])
def test_a_message_that_cancels_the_threads_runs_spares_a_delayed_one(app, strategy):
    alice = sdk(app)
    later(alice)
    run(alice, "echo", says("now"), multitask_strategy=strategy)
    skip(app, 600)
    app.work()
    assert heard(alice) == ["now", "later"]


def test_a_delayed_run_applies_its_strategy_when_it_is_due(app):
    alice = sdk(app)
    first = alice.runs.create("t", "echo", input=says("first"), if_not_exists="create")
    later(alice, multitask_strategy="interrupt")
    # The worker has yet to get to the first.
    app.wakes.take_due()
    assert status(alice, first) == "pending"
    skip(app, 600)
    app.work()
    assert (status(alice, first), heard(alice)) == ("interrupted", ["later"])


@pytest.mark.parametrize("paused_first", [True, False])
def test_a_delayed_run_waits_behind_an_approval_and_never_cancels_it(app, paused_first):
    alice = sdk(app)
    if paused_first:
        run(alice, "review", {})
    delayed = alice.runs.create("t", "review", input={}, after_seconds=600, if_not_exists="create")
    if not paused_first:
        run(alice, "review", {})
    skip(app, 600)
    app.work()
    assert status(alice, delayed) == "pending"
    assert resume(alice, "review", "yes")["published"]
    app.work()
    assert status(alice, delayed) == "success"


def test_a_cancelled_run_never_starts_and_leaves_no_timer(app, db):
    alice = sdk(app)
    delayed = later(alice)
    alice.runs.cancel("t", delayed["run_id"])
    assert db.rows("SELECT FROM threadkeep.jobs") == []
    skip(app, 600)
    app.work()
    assert (status(alice, delayed), db.rows("SELECT FROM checkpoints")) == ("interrupted", [])


def test_many_wake_ups_start_it_once(app):
    alice = sdk(app)
    later(alice)
    skip(app, 600)
    [wake] = app.wakes.take_due()
    at_once(6, lambda _: dispatch.handle(app.engine, wake))
    app.work()
    dispatch.handle(app.engine, wake)
    app.work()
    assert heard(alice) == ["later"]


def test_waiting_for_a_delayed_run_gives_its_result(host):
    assert run(sdk(host(worker=True)), "counter", {"count": 4}, after_seconds=1) == {"count": 5}


def test_neither_retention_nor_the_sweep_deletes_the_thread_of_a_delayed_run(host, db):
    app = host(retention_days=1)
    alice = sdk(app)
    created = [later(alice, graph="counter", thread=each, seconds=9 * 86400) for each in ("t", None)]
    db.rows("UPDATE threadkeep.threads SET updated_at = now() - interval '8 days'")
    sweep(app.engine.backend)
    assert [status(alice, each) for each in created] == ["pending", "pending"]


def test_what_cannot_be_delayed_is_refused_and_changes_nothing(app, db, monkeypatch):
    alice = sdk(app)
    run(alice, "review", {})
    run(alice, "guarded", {}, "guarded")
    for attempt in (
        lambda: resume(alice, "review", "yes", after_seconds=5),
        lambda: run(alice, "guarded", None, "guarded", after_seconds=5),
    ):
        with refused(422, "unsupported"):
            attempt()
    for seconds in (-1, 10**12, "soon"):
        with refused(422, "invalid_request"):
            later(alice, seconds=seconds)
    monkeypatch.setattr(app.wakes, "delivers", False)
    with refused(422, "unsupported"):
        later(alice)
    assert len(db.rows("SELECT FROM threadkeep.runs")) == 2


def test_a_user_can_have_only_so_many(app, monkeypatch):
    monkeypatch.setattr(delayed_runs, "MAX_PER_USER", 2)
    alice = sdk(app)
    first, _ = later(alice), later(alice)
    with refused(429, "too_many_delayed_runs"):
        later(alice)
    later(sdk(app, "bob"))
    alice.runs.cancel("t", first["run_id"])
    assert later(alice)["status"] == "pending"


def test_an_idempotency_key_from_before_delays_still_finds_its_run(app, db):
    body = {"assistant_id": "counter", "input": {}}
    app.client().post("/runs", json=body, headers={"Idempotency-Key": "k"})
    # The body with every default that version 0.1 had.
    unset = "command checkpoint checkpoint_id config context metadata interrupt_before interrupt_after on_completion"
    whole = body | dict.fromkeys(unset.split()) | {
        "stream_mode": "values", "stream_subgraphs": False, "stream_resumable": False, "multitask_strategy": "enqueue",
        "if_not_exists": "reject", "on_disconnect": "continue", "durability": "sync", "checkpoint_during": True,
        "strict_resume": True,
    }  # fmt: skip
    then = Idempotency.of(Caller("alice"), "k", "create", None, whole)
    assert db.rows("SELECT fingerprint FROM threadkeep.runs") == [{"fingerprint": then.fingerprint}]


def test_a_delayed_run_that_rolls_back_replaces_those_before_it(app, db):
    alice = sdk(app)
    for text in ("first", "second", "third"):
        later(alice, text, multitask_strategy="rollback")
    assert len(db.rows("SELECT FROM threadkeep.jobs")) == 1
    skip(app, 600)
    app.work()
    assert heard(alice) == ["third"]

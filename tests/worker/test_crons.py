"""A cron's ticks."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import moments
from tests.support.clock import skip
from tests.support.graphs import chain, says
from tests.support.sdk import resume, run, sdk
from tests.support.waiting import at_once, eventually, in_background
from threadkeep.jobs import queue
from threadkeep.worker import dispatch
from threadkeep.worker.sweep import sweep

# Half a year off, so that no tick comes by itself.
RARELY = f"0 9 1 {(datetime.now(UTC).month + 5) % 12 + 1} *"
YEAR = 366 * 86400


def operator(app, **claims):
    client = sdk(app, operator=True, **claims)
    client.threads.create(thread_id="t", if_exists="do_nothing")
    return client


def come_due(app, years=1):
    """Returns the wake-ups of the ticks, for the test to deliver."""
    skip(app, years * YEAR)
    app.db.rows("UPDATE threadkeep.approvals SET expires_at = NULL")
    app.db.rows("DELETE FROM threadkeep.jobs WHERE kind IN ('expiry', 'look_ahead')")
    app.wakes.waiting.clear()
    return [
        {"job": row["job_id"]}
        for row in app.db.rows("SELECT job_id FROM threadkeep.jobs WHERE kind = 'cron'")
    ]


def tick(app, years=1):
    for wake in come_due(app, years):
        dispatch.handle(app.engine, wake)
    app.work()


def ticks(db):
    rows = db.rows("SELECT status FROM threadkeep.runs WHERE turn_id = run_id AND background ORDER BY seq")
    return [row["status"] for row in rows]


def test_a_schedule_with_seconds_ticks_no_more_than_once_in_five(host):
    app = host()
    root = operator(app)
    made = root.crons.create_for_thread("t", "counter", schedule="* * * * * *")
    eventually(lambda: app.work() or ticks(app.db))
    [cron] = root.crons.search()
    first, second = (datetime.fromisoformat(each["next_run_date"]) for each in (made, cron))
    assert second - first >= timedelta(seconds=5)
    assert root.threads.get_state("t")["values"] == {"count": 1}


def test_a_cron_ticks_again_and_again_with_no_sweep(host):
    app = host()
    root = operator(app)
    made = root.crons.create_for_thread("t", "counter", schedule=RARELY, metadata={"team": "a"})
    for _ in range(3):
        skip(app, YEAR)
        app.work()
    assert root.threads.get_state("t")["values"] == {"count": 3}
    [cron], last = root.crons.search(), root.runs.list("t")[0]
    assert (cron["last_run_id"], cron["last_error"]) == (last["run_id"], None)
    assert last["metadata"].items() >= {"team": "a", "cron_id": made["cron_id"]}.items()


def test_a_tick_runs_once_however_many_wake_ups_arrive_and_whenever_a_claim_runs_out(host, db, monkeypatch):
    app = host()
    operator(app).crons.create("counter", schedule=RARELY)
    [wake] = come_due(app)
    monkeypatch.setattr(queue, "CLAIM_SECONDS", 0)
    monkeypatch.setattr(queue, "MAX_DEATHS", 100)
    workers = [host().engine for _ in range(4)]
    at_once(4, lambda n: dispatch.handle(workers[n], wake))
    dispatch.handle(app.engine, wake)
    assert len(ticks(db)) == 1


def test_one_run_stands_for_the_ticks_of_an_outage(host, db):
    app = host()
    root = operator(app)
    made = root.crons.create("counter", schedule=RARELY)
    come_due(app, years=5)
    sweep(app.engine.backend)
    app.work()
    assert ticks(db) == ["success"]
    assert root.crons.search()[0]["next_run_date"] == made["next_run_date"]


@pytest.mark.parametrize("trap", ["lose_reply", "hold_reply"])
def test_a_tick_whose_commit_is_not_heard_of_runs_once_and_the_next_is_armed(host, db, wire, trap):
    app, worker = host(), host(database_url=wire.url)
    operator(app).crons.create("counter", schedule=RARELY)
    [wake] = come_due(app)
    held = getattr(wire, trap)(moments.ACCEPT)
    working = in_background(dispatch.handle, worker.engine, wake)
    held.wait_until_reached()
    if trap == "hold_reply":
        # As if it had died there, and SQS had delivered the wake-up again.
        db.rows("UPDATE threadkeep.jobs SET not_before = now() WHERE job_id = %(job)s", **wake)
        dispatch.handle(app.engine, wake)
        worker = app
    else:
        working.result()
    worker.work()
    assert ticks(db) == ["success"]
    assert any(wake.get("job", "").startswith("look_ahead") for _, wake in worker.wakes.waiting)
    held.release()
    working.result()


@pytest.mark.parametrize(("change", "counts"), [("disable", []), ("delete", []), ("input", [8])])
def test_a_change_that_gets_ahead_of_a_tick_counts(host, db, wire, change, counts):
    app, worker = host(), host(database_url=wire.url)
    root = operator(app)
    cron_id = root.crons.create("counter", schedule=RARELY, on_run_completed="keep")["cron_id"]
    [wake] = come_due(app)
    held = wire.hold_message(moments.ACCEPT)
    working = in_background(dispatch.handle, worker.engine, wake)
    held.wait_until_reached()
    {
        "disable": lambda: root.crons.update(cron_id, enabled=False),
        "delete": lambda: root.crons.delete(cron_id),
        "input": lambda: root.crons.update(cron_id, input={"count": 7}),
    }[change]()
    held.release()
    working.result()
    worker.work()
    assert [each["values"]["count"] for each in root.threads.search(metadata={"cron_id": cron_id})] == counts


def test_a_cron_stops_at_its_end_time(host, db):
    app = host()
    root = operator(app)
    root.crons.create("counter", schedule=RARELY, end_time=datetime.now(UTC) + timedelta(days=400))
    for _ in range(3):
        tick(app)
    assert (ticks(db), root.crons.search()[0]["next_run_date"]) == (["success"], None)


def test_one_tick_waits_behind_an_approval_and_stands_for_those_that_follow(host, db):
    app = host()
    root = operator(app)
    root.crons.create_for_thread("t", "review", schedule=RARELY)
    for _ in range(4):
        tick(app)
    assert (ticks(db), root.crons.search()[0]["last_error"]) == (
        ["interrupted", "queued"],
        "last_tick_unfinished",
    )
    assert resume(root, "review", "yes")["published"]
    app.work()
    assert ticks(db) == ["interrupted", "interrupted"]


@pytest.mark.parametrize(("strategy", "runs"), [("enqueue", 3), ("reject", 1)])
def test_ticks_with_no_thread_are_independent_unless_the_cron_rejects(host, db, strategy, runs):
    app = host()
    operator(app).crons.create("review", schedule=RARELY, multitask_strategy=strategy)
    for _ in range(3):
        tick(app)
    assert ticks(db) == ["interrupted"] * runs


def test_a_cron_that_rejects_skips_a_thread_that_waits_for_anything(host, db):
    app = host()
    root = operator(app)
    run(root, "review", {})
    root.crons.create_for_thread("t", "review", schedule=RARELY, multitask_strategy="reject")
    tick(app)
    assert (ticks(db), root.crons.search()[0]["last_error"]) == ([], "approval_pending")


def test_a_tick_with_no_input_does_not_pass_a_breakpoint(host, db):
    app = host()
    root = operator(app)
    run(root, "guarded", {})
    root.crons.create_for_thread("t", "guarded", schedule=RARELY)
    tick(app)
    assert (ticks(db), root.threads.get_state("t")["next"]) == (["queued"], ["publish"])


def test_a_tick_runs_as_its_creator_outside_their_rate_limit_and_keeps_their_newest_address(host, db):
    def who(state, config):
        return says(config["configurable"]["langgraph_auth_user"].identity)

    app = host({"who": chain(who)}, runs_per_minute=1)
    root = operator(app, email="old@example.com")
    root.crons.create_for_thread("t", "who", schedule=RARELY, input={"messages": ["Who?"]})
    alice = app.client(email="new@example.com")
    alice.ask("Hello", "other", graph="who")
    tick(app)
    assert alice.history()[-1]["content"] == "alice"
    assert db.rows("SELECT email, minute_runs FROM threadkeep.users") == [
        {"email": "new@example.com", "minute_runs": 1}
    ]


def test_a_tick_that_cannot_start_is_given_up_and_the_cron_goes_on(host, serve, db):
    before = host()
    operator(before).crons.create("counter", schedule=RARELY)
    without = serve({"other": chain(says)}, retry_seconds=0.001)
    [wake] = come_due(without)
    without.wakes.wake(wake)
    eventually(
        lambda: without.work() or not db.rows("SELECT FROM threadkeep.jobs WHERE job_id = %(job)s", **wake)
    )
    [cron] = operator(before).crons.search()
    assert (ticks(db), cron["last_error"]) == ([], "assistant_not_found")
    assert datetime.fromisoformat(cron["next_run_date"]) > datetime.now(UTC)
    assert operator(without).crons.update(cron["cron_id"], enabled=False)["enabled"] is False
    operator(before).crons.update(cron["cron_id"], enabled=True)
    tick(before)
    assert ticks(db) == ["success"]


def test_retention_spares_a_thread_while_its_cron_has_a_tick_to_come(host, db):
    app = host(retention_days=7)
    root = operator(app)
    cron_id = root.crons.create_for_thread("t", "counter", schedule=RARELY)["cron_id"]
    db.rows("UPDATE threadkeep.threads SET updated_at = now() - interval '30 days'")
    assert sweep(app.engine.backend)["old_threads_deleted"] == 0
    root.crons.update(cron_id, enabled=False)
    assert sweep(app.engine.backend)["old_threads_deleted"] == 1

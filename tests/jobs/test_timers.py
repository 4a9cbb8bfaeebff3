"""A timer fires when it is due with no sweep, and costs next to nothing until then."""

import time

import pytest

from tests.handlers.probes.probe_graphs import signatures
from tests.support.clock import skip
from tests.support.sdk import sdk
from tests.support.shops import paying
from threadkeep.jobs import timers
from threadkeep.worker.sweep import sweep

HOUR, DAY = 3600, 86400


def statuses(db):
    return [row["status"] for row in db.rows("SELECT status FROM threadkeep.approvals ORDER BY seq")]


def waiting(app):
    """The kind of each job that has a wake-up on its way."""
    return [wake["job"].partition(":")[0] for _, wake in app.wakes.waiting if "job" in wake]


def go_to_next_wake_up(app):
    seconds = int(min(at for at, _ in app.wakes.waiting) - time.monotonic()) + 1
    skip(app, seconds)
    app.work()
    return seconds


@pytest.mark.parametrize("ttl", [60, 899, 901, 2 * HOUR, DAY])
def test_an_approval_expires_on_time_and_its_run_goes_on(serve, db, ttl):
    app = serve(paying(), approval_ttl_seconds=ttl)
    alice, passed = app.client(), 0
    alice.ask("Pay")
    while statuses(db) == ["pending"]:
        passed += go_to_next_wake_up(app)
    assert ttl - 20 < passed <= ttl + 2
    assert statuses(db) == ["expired"]
    assert alice.history()[-1]["content"].startswith("Between us: ")
    assert db.rows("SELECT kind FROM threadkeep.jobs") == []


def test_an_approval_with_days_left_sends_nothing_until_a_sweep_on_its_last_day(serve, db):
    app = serve(paying())
    app.client().ask("Pay")
    sweep(app.engine.backend)
    assert waiting(app) == []
    skip(app, 2 * DAY)
    sweep(app.engine.backend)
    assert waiting(app) == ["look_ahead"]
    assert DAY - 200 < go_to_next_wake_up(app) < DAY - 50
    assert (waiting(app), statuses(db)) == (["expiry"], ["pending"])
    go_to_next_wake_up(app)
    assert statuses(db) == ["expired"]


@pytest.mark.parametrize("how", ["decided", "withdrawn", "superseded", "cancelled"])
def test_an_approval_that_closes_takes_its_timer_with_it(serve, db, how):
    alice = serve(paying()).client()
    turn = alice.ask("Pay")
    [timer] = db.rows("SELECT job_id FROM threadkeep.jobs")
    {
        "decided": lambda: alice.decide(turn, "reject"),
        "withdrawn": lambda: alice.post(f"/approvals/{turn['approvals'][0]['id']}/cancel"),
        "superseded": lambda: alice.ask("Pay less", if_pending="cancel"),
        "cancelled": lambda: alice.post(f"/chat/runs/{turn['run_id']}/cancel"),
    }[how]()
    assert timer not in db.rows("SELECT job_id FROM threadkeep.jobs")


def test_an_approval_from_before_timers_gets_one_from_the_sweep(serve, db):
    app = serve(paying(), approval_ttl_seconds=600)
    app.client().ask("Pay")
    db.rows("DELETE FROM threadkeep.jobs")
    app.wakes.waiting.clear()
    assert sweep(app.engine.backend)["timers_added"] == 1
    assert 580 < go_to_next_wake_up(app) <= 601
    assert statuses(db) == ["expired"]


def test_far_timers_share_one_wake_up_and_each_fires_in_its_turn(host, db):
    app = host()
    alice = sdk(app)
    delays = [3 * HOUR, 3 * HOUR + 300, 9 * DAY, 9 * HOUR]
    runs = [alice.runs.create(None, "counter", input={}, after_seconds=each) for each in delays]
    assert waiting(app) == ["look_ahead"]
    passed, started = 0, {}
    while app.wakes.waiting:
        passed += go_to_next_wake_up(app)
        for row in db.rows("SELECT run_id::text FROM threadkeep.runs WHERE status = 'success'"):
            started.setdefault(row["run_id"], passed)
    for run, delay in zip(runs, delays, strict=True):
        assert delay - 20 < started[run["run_id"]] <= delay + 2


def test_an_earlier_timer_does_not_wait_for_a_later_look_ahead(host):
    app = host()
    alice = sdk(app)
    for delay in (9 * DAY, HOUR):
        alice.runs.create(None, "counter", input={}, after_seconds=delay)
    assert go_to_next_wake_up(app) < HOUR


@pytest.mark.parametrize("delay", [600, 3000, 2 * DAY])
def test_the_sweep_arms_again_a_timer_whose_wake_up_was_lost(host, delay):
    app = host()
    alice = sdk(app)
    run = alice.runs.create("t", "counter", input={}, after_seconds=delay, if_not_exists="create")
    app.wakes.waiting.clear()
    skip(app, passed := max(delay - 3000, 0))
    sweep(app.engine.backend)
    while alice.runs.get("t", run["run_id"])["status"] == "pending":
        passed += go_to_next_wake_up(app)
    assert delay - 20 < passed <= delay + 3


def test_a_wake_up_that_could_not_be_sent_goes_with_the_next_request(host, monkeypatch):
    app = host()
    alice = sdk(app)
    with monkeypatch.context() as down:
        down.setattr(app.wakes, "wake", lambda message, delay=0: False)
        run = alice.runs.create("t", "counter", input={}, after_seconds=60, if_not_exists="create")
    assert waiting(app) == []
    for _ in range(2):
        alice.runs.get("t", run["run_id"])
    assert waiting(app) == ["delayed_run"]


def test_timers_that_are_dropped_leave_one_wake_up_and_that_ends_within_two_days(host, db):
    app = host()
    alice = sdk(app)
    for days in range(400, 380, -1):
        run = alice.runs.create("t", "counter", input={}, after_seconds=days * DAY, if_not_exists="create")
        alice.runs.cancel("t", run["run_id"])
    assert waiting(app) == ["look_ahead"]
    assert go_to_next_wake_up(app) <= 2 * DAY + 1
    assert (app.wakes.waiting, db.rows("SELECT FROM threadkeep.jobs")) == ([], [])


def test_a_pause_with_more_jobs_than_one_batch_has_all_of_them_woken(serve, monkeypatch):
    monkeypatch.setattr(timers, "BATCH", 4)
    app = serve({"g": signatures}, approval_ttl_seconds=600)
    app.client().ask("13")
    app.work()
    assert waiting(app) == ["expiry"] * 13

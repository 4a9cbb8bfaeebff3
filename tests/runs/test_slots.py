"""`ACTIVE_RUNS_PER_USER`: the worker executes only so many of one user's runs at once."""

from contextlib import nullcontext

import pytest

from tests.support.clock import skip
from tests.support.sdk import run, sdk
from tests.support.waiting import eventually, in_background
from threadkeep.errors import LeaseLost, Unavailable
from threadkeep.runs import leases
from threadkeep.storage.fence import Fence
from threadkeep.worker import dispatch
from threadkeep.worker.sweep import sweep


@pytest.fixture
def start(steps):
    """Starts a background run whose one step is held, and returns it with its hold."""

    def start(client, number):
        held, given = steps.hold(number), {"ticks": number - 1, "total": 0, "url": steps.url}
        return client.runs.create(str(number), "ticker", input=given, if_not_exists="create"), held

    return start


@pytest.fixture
def occupy(start):
    """Has the worker execute run 1 up to its held step. Returns the hold, the worker's future and the wake-up."""

    def occupy(app, client):
        _, held = start(client, 1)
        [wake] = app.wakes.take_due()
        working = in_background(dispatch.handle, app.engine, wake)
        held.wait_until_reached()
        return held, working, wake

    return occupy


def in_line(db):
    return len(db.rows("SELECT FROM threadkeep.slots WHERE lease_token IS NULL"))


def test_the_rest_wait_without_messages_while_other_users_go_on(host, db, steps, start):
    app = host(worker=True, active_runs_per_user=2)
    alice, holds = sdk(app), []
    for number in range(1, 7):
        holds.append(start(alice, number)[1])
        eventually(lambda number=number: len(steps.seen) + in_line(db) == number)
    assert (steps.seen, in_line(db)) == ([1, 2], 4)
    assert all("watch" in wake for _, wake in app.wakes.waiting)

    bob = sdk(app, "bob")
    assert bob.runs.join("t", bob.runs.create("t", "counter", input={}, if_not_exists="create")["run_id"])
    assert run(alice, "counter", {}) == {"count": 1}
    for done, held in enumerate(holds, 1):
        held.release()
        eventually(lambda done=done: len(steps.seen) >= min(done + 2, 6))
        assert steps.seen == list(range(1, min(done + 2, 6) + 1))
    eventually(lambda: not db.rows("SELECT FROM threadkeep.slots"))


def test_joining_a_waiting_run_does_not_pass_the_cap(host, db, steps, start):
    app = host(worker=True, active_runs_per_user=1)
    alice = sdk(app)
    _, first = start(alice, 1)
    first.wait_until_reached()
    second, held = start(alice, 2)
    held.release()
    assert app.client().turn(second, wait=1)["status"] == "running"
    assert steps.seen == [1]
    first.release()
    assert alice.runs.join("2", second["run_id"])["ticks"] == 2


@pytest.mark.parametrize("fate", ["cancelled", "deleted", "wake-up lost"])
def test_a_slot_passes_over_a_thread_that_does_not_take_it(host, db, steps, start, occupy, fate):
    app = host(active_runs_per_user=1)
    alice = sdk(app)
    first, working, _ = occupy(app, alice)
    waiting = [start(alice, number) for number in (2, 3)]
    for _, held in waiting:
        held.release()
    app.work()
    first.release()
    working.result()
    if fate == "cancelled":
        alice.runs.cancel("2", waiting[0][0]["run_id"])
    elif fate == "deleted":
        alice.threads.delete("2")
    else:
        app.wakes.take_due()
        # The watch on the first run's lease.
        skip(app, 31)
    app.work()
    assert steps.seen == [1, 3]
    sweep(app.engine.backend)
    app.work()
    assert steps.seen == ([1, 3, 2] if fate == "wake-up lost" else [1, 3])


def test_a_dead_workers_slot_is_free_once_its_lease_has_run_out(host, db, steps, start, occupy):
    app = host(active_runs_per_user=1)
    alice = sdk(app)
    first, working, _ = occupy(app, alice)
    db.rows("UPDATE threadkeep.threads SET lease_token = gen_random_uuid(), lease_until = now()")
    start(alice, 2)[1].release()
    app.work()
    assert 2 in steps.seen
    first.release()
    working.result()


def stall(db):
    """Lets the one lease run out, as if its holder were frozen, and returns its fence."""
    row = db.row(
        "UPDATE threadkeep.threads SET lease_until = now() WHERE lease_token IS NOT NULL "
        "RETURNING thread_key, lease_token::text"
    )
    return Fence(row["thread_key"], row["lease_token"])


@pytest.mark.parametrize(("cap", "keeps_its_lease"), [(1, False), (2, True)])
def test_a_stalled_worker_cannot_go_on_once_its_slot_is_taken(host, db, steps, start, cap, keeps_its_lease):
    app = host(active_runs_per_user=cap)
    alice = sdk(app)
    stalled, first = start(alice, 1)
    working = [in_background(dispatch.handle, app.engine, *app.wakes.take_due())]
    first.wait_until_reached()
    _, second = start(alice, 2)
    fence = stall(db)
    working.append(in_background(app.work))
    second.wait_until_reached()

    with nullcontext() if keeps_its_lease else pytest.raises(LeaseLost):
        db.batch(fence.check(), leases.renewal(fence, 30))
    first.release()
    second.release()
    for each in working:
        each.result()
    app.work()
    assert alice.runs.get("1", stalled["run_id"])["status"] == "success"


def test_the_sweep_clears_the_slots_that_nobody_came_back_for(host, db, steps, start, occupy):
    app = host(active_runs_per_user=1)
    alice = sdk(app)
    first, working, _ = occupy(app, alice)
    waiting, _ = start(alice, 2)
    app.work()
    sweep(app.engine.backend)
    assert len(db.rows("SELECT FROM threadkeep.slots")) == 2

    alice.runs.cancel("2", waiting["run_id"])
    held = db.row("SELECT thread_key, owner, lease_token FROM threadkeep.slots WHERE lease_token IS NOT NULL")
    first.release()
    working.result()
    # The waiting thread's wake-up is lost, and the other's worker has died before it could pass its slot on.
    app.wakes.take_due()
    db.rows("INSERT INTO threadkeep.slots VALUES (%(thread_key)s, %(owner)s, %(lease_token)s)", **held)
    assert len(db.rows("SELECT FROM threadkeep.slots")) == 2

    sweep(app.engine.backend)
    app.work()
    assert db.rows("SELECT FROM threadkeep.slots") == []


def test_a_decision_goes_ahead_of_the_users_other_waiting_runs(host, db, steps, start, occupy):
    app = host(active_runs_per_user=1)
    alice = sdk(app)
    run(alice, "review", {})
    first, working, _ = occupy(app, alice)
    start(alice, 2)[1].release()
    resumed = alice.runs.create("t", "review", command={"resume": "yes"})
    app.work()
    first.release()
    working.result()
    dispatch.handle(app.engine, *app.wakes.take_due())
    assert (alice.runs.get("t", resumed["run_id"])["status"], steps.seen) == ("success", [1])


def test_without_a_cap_nothing_is_counted(host, db, steps, start):
    alice = sdk(host(worker=True))
    holds = [start(alice, number)[1] for number in range(1, 5)]
    for held in holds:
        held.wait_until_reached()
    assert db.rows("SELECT FROM threadkeep.slots") == []
    for held in holds:
        held.release()


def test_a_run_that_has_waited_long_for_a_slot_is_executed_by_whoever_joins_it(host, db, start):
    app = host(worker=True, active_runs_per_user=1)
    alice = sdk(app)
    _, parent = start(alice, 1)
    parent.wait_until_reached()
    child = alice.runs.create("child", "counter", input={}, if_not_exists="create")
    db.rows("UPDATE threadkeep.runs SET not_before = now() - interval '31 s'")
    assert alice.runs.join("child", child["run_id"]) == {"count": 1}
    parent.release()


def test_a_slot_is_passed_on_again_if_its_wake_up_could_not_be_sent(host, steps, start, occupy, monkeypatch):
    app = host(active_runs_per_user=1)
    alice = sdk(app)
    first, working, wake = occupy(app, alice)
    start(alice, 2)[1].release()
    app.work()
    with monkeypatch.context() as down, pytest.raises(Unavailable):
        down.setattr(app.wakes, "wake", lambda message, delay=0: False)
        first.release()
        working.result()
    dispatch.handle(app.engine, wake)
    app.work()
    assert steps.seen == [1, 2]


def test_spare_wake_ups_die_out_while_runs_wait_in_line(host, db, occupy):
    app = host(active_runs_per_user=1)
    alice = sdk(app)
    first, working, spare = occupy(app, alice)
    for _ in range(10):
        alice.runs.create(None, "counter", input={})
    app.work()
    first.release()
    working.result()
    handled, due = 0, [spare] * 50 + app.wakes.take_due()
    while due:
        for wake in due:
            dispatch.handle(app.engine, wake)
        handled, due = handled + len(due), app.wakes.take_due()
    assert handled == 50 + 10
    assert db.rows("SELECT DISTINCT status FROM threadkeep.runs") == [{"status": "success"}]

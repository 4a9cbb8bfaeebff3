"""A backlog of any size needs one sweep: each chore goes on by itself, outside the lane of the mails."""

import pytest

from tests.support.shops import paying
from threadkeep.jobs import timers
from threadkeep.memory import schedule
from threadkeep.runs import pending_work
from threadkeep.worker import dispatch, retention, sweep


@pytest.fixture(autouse=True)
def one_batch_a_shift(monkeypatch):
    monkeypatch.setattr(sweep, "SHIFT_SECONDS", 0)


def add_threads(db, count, owner="'alice'"):
    db.rows(
        "INSERT INTO threadkeep.threads (thread_key, owner, thread_id, updated_at, unread_at) "
        f"SELECT n, {owner}, n, at, at FROM generate_series(1, %(count)s) n, "
        "LATERAL (SELECT now() - make_interval(days => 40 + n) AS at) old",
        count=count,
    )


def finish_chores(app):
    """Returns the other wake-ups that were sent meanwhile."""
    others = []
    while due := app.wakes.take_due():
        for wake in due:
            if wake.get("job", "").startswith("chore:"):
                assert wake["lane"] == "background"
                dispatch.handle(app.engine, wake)
            else:
                others.append(wake)
    assert app.db.rows("SELECT FROM threadkeep.jobs WHERE kind = 'chore'") == []
    return others


def test_old_threads_all_go_oldest_first(serve, db):
    add_threads(db, count := retention.BATCH * 5 + 1)
    app = serve(retention_days=30)
    assert sweep.sweep(app.engine.backend)["old_threads_deleted"] == retention.BATCH
    assert db.row("SELECT max(thread_id::int) FROM threadkeep.threads")["max"] == count - retention.BATCH
    finish_chores(app)
    assert db.rows("SELECT FROM threadkeep.threads") == []


def test_overdue_approvals_all_expire_and_count_as_one_flood(serve, db):
    app = serve(paying())
    app.client().ask("Pay")
    db.rows("DELETE FROM threadkeep.jobs")
    db.rows(
        "INSERT INTO threadkeep.approvals OVERRIDING USER VALUE SELECT (jsonb_populate_record(a, "
        "jsonb_build_object('id', gen_random_uuid(), 'position', n))).* "
        "FROM threadkeep.approvals a, generate_series(1, 249) n"
    )
    db.rows("UPDATE threadkeep.approvals SET expires_at = now()")
    assert sweep.sweep(app.engine.backend)["approvals_expired"] == 100
    assert {wake["group"] for wake in finish_chores(app)} == {"expiry"}
    assert len(db.rows("SELECT FROM threadkeep.approvals WHERE status = 'expired'")) == 250


def test_every_stalled_thread_and_overdue_job_is_woken_once(app, db):
    add_threads(db, count := max(pending_work.BATCH, timers.BATCH) * 2 + 1)
    db.rows(
        "INSERT INTO threadkeep.runs (run_id, turn_id, thread_key, owner, caller, graph_id, request) "
        "SELECT gen_random_uuid(), gen_random_uuid(), thread_key, owner, '{}', 'agent', '{}' FROM threadkeep.threads"
    )
    db.rows(
        "INSERT INTO threadkeep.jobs (job_id, kind, owner, payload, woken_for) "
        "SELECT 'hook ' || thread_key, 'webhook', owner, '{}', now() FROM threadkeep.threads"
    )
    sweep.sweep(app.engine.backend)
    woken = [wake.get("thread") or wake["job"] for wake in finish_chores(app)]
    assert len(woken) == len(set(woken)) == 2 * count


def test_every_idle_thread_is_staged_and_each_user_has_one_reading_woken(app, db):
    users = schedule.MOST_WOKEN * 2 + 1
    add_threads(db, count := schedule.MOST_STAGED * 2 + 1, owner=f"'user' || n %% {users}")
    assert sweep.stage_memories(app.engine.backend) == {"threads_staged": schedule.MOST_STAGED}
    woken = finish_chores(app)
    assert len(db.rows("SELECT FROM threadkeep.jobs")) == count
    assert len(woken) == len({wake["group"] for wake in woken}) == users
    assert {wake["lane"] for wake in woken} == {"background"}
    assert sweep.sweep(app.engine.backend)["jobs_woken"] == 0


def test_one_users_backlog_of_readings_is_not_searched_once_for_each(app, db):
    add_threads(db, 30_000)
    sweep.stage_memories(app.engine.backend)
    assert len(finish_chores(app)) == 1


def test_a_look_ahead_goes_on_until_every_near_timer_is_armed(app, db):
    db.rows(
        "INSERT INTO threadkeep.jobs (job_id, kind, owner, payload, not_before) "
        "SELECT n, 'expiry', 'ana', '{}', now() + interval '10 min' FROM generate_series(1, %(count)s) n",
        count=(count := timers.BATCH * 2 + 1),
    )
    db.rows(
        "INSERT INTO threadkeep.jobs (job_id, kind, owner, payload) VALUES ('ahead', 'look_ahead', '', '{}')"
    )
    app.wakes.wake({"job": "ahead"})
    app.work()
    assert sorted(int(wake["job"]) for _, wake in app.wakes.waiting) == list(range(1, count + 1))

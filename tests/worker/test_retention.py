import pytest

from tests.support.waiting import in_background
from threadkeep.worker.sweep import sweep

BY_THREAD = """
SELECT table_schema || '.' || table_name AS name, column_name AS key FROM information_schema.columns
WHERE (table_schema, column_name) IN (('threadkeep', 'thread_key'), ('public', 'thread_id'))
    AND table_name <> 'memory_sources'
"""


def age(db, days=31):
    db.rows("UPDATE threadkeep.threads SET updated_at = now() - make_interval(days => %(days)s)", days=days)


def swept(app):
    return sweep(app.engine.backend)["old_threads_deleted"]


def names(db):
    return {row["thread_id"] for row in db.rows("SELECT thread_id FROM threadkeep.threads")}


def tables_with_rows(db):
    return {each["name"] for each in db.rows(BY_THREAD) if db.rows(f"SELECT FROM {each['name']} LIMIT 1")}


def test_nothing_is_deleted_unless_retention_is_set(app, db):
    app.client("alice").ask("Hello", "old")
    age(db, 10_000)
    assert (swept(app), names(db)) == (0, {"old"})


@pytest.mark.parametrize(
    ("keep_audit", "left"), [(False, set()), (True, {"threadkeep.approvals", "threadkeep.effects"})]
)
def test_an_old_thread_goes_whole_and_memories_stay(serve, db, keep_audit, left):
    app = serve(retention_days=30, keep_audit=keep_audit)
    alice = app.client("alice")
    alice.decide(alice.ask("Transfer 300 to 张三", "old"), "approve")
    alice.post("/memories", json={"content": "Likes tea"})
    age(db, 29)
    assert swept(app) == 0
    age(db, 31)
    assert (swept(app), tables_with_rows(db)) == (1, left)
    assert len(alice.get("/memories").json()["memories"]) == 1


def test_a_pending_approval_or_an_open_run_keeps_its_thread(serve, db, payments):
    app = serve(retention_days=30)
    alice = app.client("alice")
    paused = alice.ask("Transfer 300 to 张三", "paused")
    queued = alice.ask("Hello", "queued")
    alice.ask("Hello", "done")
    db.rows("UPDATE threadkeep.runs SET status = 'queued' WHERE run_id = %(id)s", id=queued["run_id"])
    age(db)
    assert (swept(app), names(db)) == (1, {"paused", "queued"})
    alice.decide(paused, "approve")
    assert payments.paid == [("张三", "300")]


def test_a_thread_that_is_used_after_it_was_chosen_stays(serve, db, wire):
    sweeper, alice = serve(retention_days=30, database_url=wire.url), serve().client("alice")
    for name in ("revived", "forgotten"):
        alice.ask("Hello", name)
    age(db)
    deleting = wire.hold_message(b"'in_use'")
    sweeping = in_background(swept, sweeper)
    deleting.wait_until_reached()
    alice.ask("Transfer 300 to 张三", "revived")
    deleting.release()
    assert (sweeping.result(), names(db)) == (1, {"revived"})
    assert alice.history("revived")[0]["content"] == "Hello"

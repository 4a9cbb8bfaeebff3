from uuid import uuid4

import pytest

from tests.support.app import Wakes
from threadkeep.identity import Caller
from threadkeep.jobs import queue
from threadkeep.jobs.backend import Backend
from threadkeep.runs import lifecycle, transaction
from threadkeep.runs.requests import NewRun
from threadkeep.settings import Settings
from threadkeep.storage.database import Refused, Statement

KEY = "thread"
ONLY_IF_EMPTY = Statement("SELECT threadkeep.require(NOT EXISTS (TABLE threadkeep.runs), 'taken')")
COUNT = Statement("SELECT count(*) FROM threadkeep.runs")


@pytest.fixture
def backend(db, wire):
    db.rows(
        "INSERT INTO threadkeep.threads (thread_key, owner, thread_id) VALUES (%(key)s, 'ana', 't')", key=KEY
    )
    settings = Settings(database_url=wire.url, webhook_url="http://127.0.0.1:9", webhook_secret="secret")
    backend = Backend.open(settings, Wakes())
    yield backend
    backend.db.close()


def add_first_run(backend, **options):
    run_id = str(uuid4())
    accept = lifecycle.accept(NewRun(run_id, {}), KEY, Caller("ana"), "g", "g")
    done = Statement("SELECT run_id FROM threadkeep.runs WHERE run_id = %(id)s", {"id": run_id})
    return run_id, transaction.commit(backend, KEY, ONLY_IF_EMPTY, accept, read=[COUNT], done=done, **options)


def test_a_batch_whose_reply_is_lost_knows_its_own_work_and_still_wakes_the_worker(backend, wire):
    backend.db.batch(COUNT)
    lost = wire.lose_reply(b"'taken'")
    _, committed = add_first_run(backend)
    lost.wait_until_reached()
    assert committed == ([], [[{"count": 1}]])
    assert backend.waker.take_due() == [{"thread": KEY, "group": "ana"}]


def test_a_batch_that_someone_else_got_ahead_of_is_refused_and_wakes_nothing(backend, db):
    add_first_run(backend, wake_after=None)
    with pytest.raises(Refused, match="taken"):
        add_first_run(backend)
    assert (db.batch(COUNT), backend.waker.waiting) == ([[{"count": 1}]], [])


def test_a_change_is_announced_in_its_own_batch(backend, wire):
    run_id, _ = add_first_run(backend, wake_after=None)
    before = wire.round_trips
    transaction.commit(backend, KEY, lifecycle.cancel(KEY, run_id, "interrupt"), announce=run_id)
    # The second notes that the job has been woken.
    assert wire.round_trips - before == 2
    assert b"run.finished" in wire.sent[-2] and b"SET cancel" in wire.sent[-2]
    assert backend.waker.take_due() == [
        {"job": f"run.finished:{run_id}", "lane": "background", "group": "ana"}
    ]


def test_a_job_is_not_woken_again_by_each_change_to_its_thread(backend):
    def job(name, days):
        row = f"SELECT '{name}', 'ana', '{KEY}', '{{}}'::jsonb, now() + interval '{days} days'"
        return queue.enqueue_timers("greet", Statement(row))

    transaction.commit(backend, KEY, job("now", 0), job("later", 2))
    transaction.commit(backend, KEY)
    assert [wake["job"].partition(":")[0] for _, wake in backend.waker.waiting] == ["now", "look_ahead"]

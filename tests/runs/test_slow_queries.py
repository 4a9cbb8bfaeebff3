"""A query that takes longer than the lease costs its run nothing."""

import time

import pytest
from langgraph.config import get_store

from tests.support.graphs import chain, says
from tests.support.waiting import eventually, in_background
from threadkeep.runs import lifecycle, threads
from threadkeep.storage.fence import Fence

SLOW = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
SLOW_DOWN = """
CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(4); RETURN NULL; END $$;
CREATE TRIGGER slow AFTER INSERT ON store FOR EACH ROW EXECUTE FUNCTION slow();
"""


@pytest.mark.parametrize("query", ["another request's read", "the run's own write"])
def test_the_lease_is_kept(serve, db, wire, query):
    db.using(lambda connection: connection.execute(SLOW_DOWN))

    def work(state):
        if query == "the run's own write":
            get_store().put(("notes",), "a", {})
        else:
            app.db.rows("SELECT pg_sleep(4)")
        return says("ok")

    app = serve({"g": chain(work)}, database_url=wire.url, lease_seconds=2)
    asking = in_background(app.client().ask, "go")
    eventually(lambda: db.rows(SLOW), interval=0.01)
    key = db.row("SELECT thread_key FROM threadkeep.threads")["thread_key"]
    while not asking.done():
        assert db.batch(threads.lock(key), lifecycle.claim(Fence(key), 2))[-1] == []
        time.sleep(0.1)
    assert asking.result()["answer"] == "ok"
    assert db.rows("SELECT attempt, deaths FROM threadkeep.runs") == [{"attempt": 1, "deaths": 0}]
    eventually(lambda: wire.open_connections == 1)

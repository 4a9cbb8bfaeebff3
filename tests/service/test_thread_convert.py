"""Converting one thread: a wide one, a long one, and one that others use meanwhile."""

import tracemalloc
from contextlib import closing

import pytest
from langgraph.graph import END, START, MessagesState, StateGraph

from tests.support.graphs import chain, says
from tests.support.sdk import run, sdk
from tests.support.waiting import eventually, in_background
from threadkeep.identity import Caller
from threadkeep.service.threads import thread_convert
from threadkeep.storage.checkpoints.loaded import each_of
from threadkeep.storage.checkpoints.stored import Key
from threadkeep.storage.database import Database
from threadkeep.storage.scoping import thread_key

KEY = thread_key(Caller("alice"), "t")
_WAITING = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def answer(state):
    return says("ok")


@pytest.fixture
def app(serve):
    app = serve({"g": chain(answer)})
    app.client().ask("One")
    return app


def convert(db, *, compact=True):
    with closing(db.spare()) as writer, closing(db.spare()) as reader:
        return thread_convert.convert(writer, reader, KEY, compact=compact)


def test_a_step_with_thousands_of_writes_converts(app):
    [head] = app.db.rows(
        "SELECT max(checkpoint_id) AS id FROM checkpoints WHERE thread_id = %(key)s", key=KEY
    )
    app.db.rows(
        "INSERT INTO checkpoint_writes (thread_id, checkpoint_id, task_id, idx, channel, type, blob) "
        "SELECT %(key)s, %(id)s, n, 0, 'found', 'null', '' FROM generate_series(1, 7500) n",
        key=KEY,
        **head,
    )
    assert convert(app.db) == "converted"
    [stored] = each_of(app.db, [Key(KEY, "", head["id"])])
    assert len(stored.writes) == 7500


def test_metadata_that_is_added_during_a_conversion_is_kept(app, db, wire):
    held = wire.hold_message(b"INSERT INTO checkpoints")
    converting = in_background(convert, Database(wire.url))
    held.wait_until_reached()
    patching = in_background(app.client().patch, "/threads/t/state", json={"metadata": {"stars": 5}})
    eventually(lambda: patching.done() or db.rows(_WAITING))
    held.release()
    assert (converting.result(), patching.result().status_code) == ("converted", 204)
    assert sdk(app).threads.get_state("t")["metadata"]["stars"] == 5


def test_a_thread_that_was_deleted_since_it_was_listed_is_passed_over(app):
    sdk(app).threads.delete("t")
    assert convert(app.db) == "gone"


@pytest.mark.parametrize("marker", [b"INSERT INTO checkpoints", b"COMMIT"])
def test_a_conversion_that_loses_its_connection_ends_whole(app, wire, marker):
    before = sdk(app).threads.get_history("t")
    wire.lose_reply(marker)
    assert convert(Database(wire.url)) == "converted"
    assert sdk(app).threads.get_history("t") == before
    assert not app.db.rows("SELECT 1 FROM checkpoints WHERE packed IS NULL")


class Document(MessagesState):
    text: bytes
    calls: int


def test_subgraphs_that_have_ended_take_no_memory(serve, monkeypatch):
    size, calls, used = 200_000, 20, []

    def begin(state):
        return {"text": b"x" * size, "calls": 0}

    def count(state):
        used.append(tracemalloc.get_traced_memory()[0])
        return {"calls": state["calls"] + 1}

    builder = StateGraph(Document).add_sequence([begin, ("inner", chain(count, state=Document))])
    builder.add_conditional_edges("inner", lambda state: "inner" if state["calls"] < calls else END)
    app = serve({"g": builder.add_edge(START, "begin").compile()})
    monkeypatch.setattr("threadkeep.storage.checkpoints.loaded._PAGE", 2)
    tracemalloc.start()
    try:
        run(sdk(app), "g", {"calls": 0})
        assert used[-1] - used[3] < size * calls / 2
        for compact in (True, False):
            tracemalloc.reset_peak()
            assert convert(app.db, compact=compact) == "converted"
            now, peak = tracemalloc.get_traced_memory()
            assert peak - now < size * calls
    finally:
        tracemalloc.stop()

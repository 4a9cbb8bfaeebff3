"""`threads.join_stream`: all the runs of a thread in one stream."""

import time
from itertools import islice

import pytest
from langgraph.config import get_stream_writer

from tests.http.protocol import graphs
from tests.support.sdk import data_of, refused, resume, run, sdk, stream
from threadkeep.http.protocol import run_responses

# A wait on a busy machine may outlast the short slices of these tests.
pytestmark = pytest.mark.filterwarnings("ignore:Request failed, attempting reconnect")


def until_done(parts, runs):
    """Up to the end of that many runs."""
    found = []
    for part in parts:
        if part.event != "heartbeat":
            found.append(part)
        if sum(each.get("status") == "run_done" for each in data_of(found, "metadata")) == runs:
            return found
    raise AssertionError(f"The stream ended after {found}")


def outline(parts):
    return [part.data.get("status", "start") if part.event == "metadata" else part.data for part in parts]


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("langgraph_sdk._sync.http._reconnect_delay", lambda *_, **__: 0)
    monkeypatch.setattr(run_responses, "SLICE_SECONDS", 0)


def test_runs_come_in_the_order_in_which_they_ran_and_from_any_event(host):
    app = host()
    alice = sdk(app)
    run(alice, "counter", {"count": 30})
    alice.runs.delete("t", alice.runs.list("t")[0]["run_id"])
    run(alice, "counter", {"count": 1})
    list(stream(alice, "counter", {"count": 5}))
    later = alice.runs.create("t", "counter", input={"count": 20}, after_seconds=3600)
    run(alice, "counter", {"count": 10})
    alice.runs.cancel("t", later["run_id"])

    parts = until_done(alice.threads.join_stream("t", last_event_id="-"), 4)
    assert outline(parts) == [
        *("start", {"count": 2}, "run_done"),
        *("start", {"count": 5}, {"count": 6}, "run_done"),
        *("start", {"count": 11}, "run_done"),
        "run_done",
    ]
    assert parts[-1].data["run_id"] == later["run_id"]
    for index, part in enumerate(parts[:-1]):
        assert list(islice(alice.threads.join_stream("t", last_event_id=part.id), 1)) == [parts[index + 1]]
    lifecycle = alice.threads.join_stream("t", last_event_id="-", stream_mode="lifecycle")
    assert data_of(until_done(lifecycle, 4), "metadata") == data_of(parts, "metadata")


def test_slices_lose_nothing_of_what_happens_between_them(host, buffered, no_pauses):
    app = host(wait_seconds=0.2, worker=True)
    alice, root = sdk(app), sdk(app, operator=True)
    run(alice, "counter", {"count": 1})
    parts = alice.threads.join_stream("t", stream_mode=["run_modes", "state_update"])
    assert next(parts).event == "heartbeat"
    root.threads.update_state("t", {"count": 7})
    paused = list(stream(alice, "review", {}, stream_mode="updates"))[-1].data
    app.client().decide(app.client().get("/approvals").json(), "respond", value="是")
    update, *rest = until_done(parts, 2)
    assert (update.event, update.data["state"]["checkpoint"]["thread_id"]) == ("state_update", "t")
    assert outline(rest) == [
        "start",
        paused,
        "run_done",
        "start",
        {"answer": "是", "published": True},
        "run_done",
    ]


def test_a_run_that_fails_does_not_end_the_stream(host, buffered, no_pauses):
    def check(state):
        return {"count": 1 // state["count"]}

    alice = sdk(host({"check": graphs.chain(graphs.Count, check)}, wait_seconds=0.2))
    list(stream(alice, "check", {"count": 0}, stream_mode="updates"))
    parts = alice.threads.join_stream("t", last_event_id="-")
    assert data_of(until_done(parts, 1), "run_error")[0]["error"] == "ZeroDivisionError"
    list(stream(alice, "check", {"count": 1}, stream_mode="updates"))
    assert outline(until_done(parts, 1)) == ["start", {"check": {"count": 1}}, "run_done"]


def test_large_events_are_spread_over_slices(host, buffered, no_pauses, monkeypatch):
    def shout(state):
        get_stream_writer()("x" * 900_000)

    monkeypatch.setattr(run_responses, "SLICE_SECONDS", 1)
    app = host({"shout": graphs.chain(graphs.Count, shout)})
    for _ in range(3):
        list(stream(sdk(app), "shout", {}, stream_mode="custom"))
    assert len(app.client().get("/threads/t/stream", headers={"Last-Event-ID": "-"}).content) < 2_000_000
    assert len(data_of(until_done(sdk(app).threads.join_stream("t", last_event_id="-"), 3), "custom")) == 3


@pytest.mark.parametrize("in_slices", [True, False])
def test_on_lambda_the_stream_of_an_idle_thread_ends(host, request, no_pauses, in_slices):
    if in_slices:
        request.getfixturevalue("buffered")
    app = host(wait_seconds=0.2, stream_idle_seconds=0.3)
    app.engine.deadline = time.monotonic() + 900
    run(alice := sdk(app), "review", {})
    *_, end = alice.threads.join_stream("t")
    assert end.event == "end"
    resume(alice, "review", "late")
    assert outline(until_done(alice.threads.join_stream("t", last_event_id=end.id), 1))[1]["answer"] == "late"


def test_a_deleted_thread_ends_its_stream_and_bad_input_is_refused(host):
    app = host()
    run(alice := sdk(app), "counter", {})
    with refused(422, "invalid_event_id"):
        next(alice.threads.join_stream("t", last_event_id="1798184067391-7"))
    with refused(422):
        next(alice.threads.join_stream("t", stream_mode="values"))
    with refused(404):
        next(sdk(app, "bob").threads.join_stream("t"))
    until_done(parts := alice.threads.join_stream("t", last_event_id="-"), 1)
    alice.threads.delete("t")
    assert [part.event for part in parts] == ["error", "end"]

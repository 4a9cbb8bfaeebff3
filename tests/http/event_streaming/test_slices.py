"""Behind API Gateway: replays, their size, what an idle client costs, and the SDKs."""

import asyncio
import json
import os
import subprocess
import time

import pytest
from langgraph.config import get_stream_writer
from langgraph_sdk import get_client

from tests.http.event_streaming.client import Thread, contents, data_of, status, statuses
from tests.http.protocol import graphs
from tests.support import npm
from tests.support.loopback import Hold
from tests.support.model import call, calls, hold, say
from tests.support.programs import require_program
from tests.support.sdk import says, sdk
from tests.support.tokens import auth, token
from tests.support.waiting import eventually
from threadkeep.http.protocol import event_stream

HEARTBEAT = {"type": "heartbeat"}


def pass_time(app, seconds):
    earlier = f"- interval '{seconds} seconds'"
    times = ", ".join(f"{each}_at = {each}_at {earlier}" for each in ("created", "started", "updated"))
    app.db.rows(f"UPDATE threadkeep.runs SET {times}")
    app.db.rows(f"UPDATE threadkeep.channel_events SET created_at = created_at {earlier}")
    app.db.rows(f"UPDATE threadkeep.threads SET watched_since = watched_since {earlier}")


@pytest.mark.parametrize("worker", [True, False])
def test_slices_hold_every_event_once_across_hand_overs(server, sliced, steps, worker):
    app = server(worker=worker)
    thread, held, events = Thread(app.client()), steps.hold(2), []
    thread.start("ticker", {"total": 4, "url": steps.url})
    for event in thread.follow():
        events.append(event)
        if data_of([event], "custom") == [{"payload": {"tick": 2}}]:
            assert list(thread.reply())[-1] == HEARTBEAT
            held.release()
    assert [each["payload"]["tick"] for each in data_of(events, "custom")] == [1, 2, 3, 4]
    assert [each.get("ticks", 0) for each in data_of(events, "values")] == [0, 1, 2, 3, 4]
    assert list(thread.reply()) == [*events, HEARTBEAT]
    assert list(thread.reply(since=events[4]["seq"])) == [*events[5:], HEARTBEAT]


def test_a_hand_over_drops_no_event_that_equals_one_of_the_step_before(server, sliced):
    def first(state):
        get_stream_writer()("working")
        time.sleep(0.2)

    def second(state):
        get_stream_writer()("working")

    app = server({"g": graphs.chain(graphs.Ticks, first, second)}, worker=False)
    events = Thread(app.client()).run("g", {"ticks": 0})
    assert data_of(events, "custom") == [{"payload": "working"}] * 2
    assert app.db.row("SELECT attempt FROM threadkeep.runs")["attempt"] > 1


def test_a_replay_has_the_last_runs_content_but_not_its_end(server, sliced, model):
    app = server()
    thread = Thread(app.client())
    thread.run("assistant", "One")
    model.script(held := hold())
    thread.start("assistant", "Two")
    held.wait_until_reached()
    replay = list(thread.reply())
    assert (
        statuses(replay) == ["running", "running"]
        and data_of(replay, "messages")[-1]["event"] == "message-finish"
    )
    assert statuses(thread.reply(since=0)) == ["running", "completed", "running"]
    pass_time(app, 40)
    assert statuses(thread.reply()) == ["running"]
    held.release()


def test_a_stream_with_no_content_hears_of_the_end_after_one_that_has_it(server, sliced):
    app = server()
    thread = Thread(app.client())
    thread.run("counter", {})
    app.db.rows("UPDATE threadkeep.runs SET updated_at = now()")
    assert statuses(thread.reply(["lifecycle", "input"])) == ["running"]
    pass_time(app, 3)
    assert statuses(thread.reply(["lifecycle", "input"])) == ["running", "completed"]


def test_a_client_hears_of_a_subgraph_a_slice_before_the_runs_end(server, sliced):
    app = server()
    thread = Thread(app.client())
    thread.run("survey", {})
    app.db.rows("UPDATE threadkeep.channel_events SET created_at = now()")
    assert statuses(first := list(thread.reply())) == ["running"] and data_of(first, "lifecycle", 1)
    pass_time(app, 3)
    assert statuses(thread.reply()) == ["running", "interrupted"]


def test_a_run_that_is_too_large_for_a_slice_still_reaches_its_end(server, sliced):
    def grow(state):
        get_stream_writer()("x" * 2_100_000 if state["ticks"] == 1 else "small")
        return {"ticks": state["ticks"] + 1, "url": "x" * 900_000}

    graph = graphs.chain(graphs.Ticks, grow)
    graph.add_conditional_edges("grow", lambda state: "grow" if state["ticks"] < 4 else "__end__")
    app = server({"g": graph})
    thread, paged = Thread(app.client()), []
    since = thread.start("g", {"ticks": 0})["meta"]["applied_through_seq"]
    channels = ["values", "custom", "lifecycle"]
    while not (paged and status(paged[-1]) == "completed"):
        page = list(thread.reply(channels, since=paged[-1]["seq"] if paged else since))[:-1]
        assert len(str(page)) < 2_500_000
        paged += page
    replay = list(thread.reply(channels))
    assert [each["ticks"] for each in data_of(paged, "values")] == [0, 1, 2, 3, 4]
    assert [each["ticks"] for each in data_of(replay, "values")] == [0, 3, 4] and statuses(replay)[
        -1
    ] == "completed"
    gap = {"name": "gap", "payload": {"reason": "too_large", "channel": "custom"}}
    assert data_of(replay, "custom") == data_of(paged, "custom") and data_of(paged, "custom")[1] == gap


def test_an_idle_thread_is_answered_at_once_with_little_and_in_the_end_not_at_all(
    server, sliced, monkeypatch
):
    monkeypatch.setattr(event_stream, "SLICE_SECONDS", 20)
    monkeypatch.setattr(event_stream, "AWAY_SECONDS", 0)
    app = server()
    thread = Thread(app.client())
    thread.run("assistant", "Hi")
    began, wakes = time.monotonic(), len(app.wakes.waiting)
    assert data_of(thread.reply(), "messages")
    pass_time(app, 40)
    assert [each.get("method") for each in thread.reply()] == ["lifecycle", "lifecycle", None]
    assert time.monotonic() - began < 10 and len(app.wakes.waiting) == wakes

    def ask():
        return thread.http.post("/threads/t/stream/events", json={"channels": ["values"]})

    pass_time(app, 900)
    assert (ask().status_code, ask().json()["code"]) == (410, "stream_idle")
    # Once the refusals have lasted longer than a client's retries, the next request is from a new one.
    app.db.rows("UPDATE threadkeep.threads SET watched_at = watched_at - interval '61 seconds'")
    assert ask().status_code == 200 and ask().status_code == 200
    pass_time(app, 901)
    assert ask().status_code == 410
    assert status(thread.run("assistant", "Back")[-1]) == "completed"


def test_a_paused_threads_stream_ends_too_and_a_later_answer_still_counts(server, sliced):
    app = server()
    thread = Thread(app.client())
    thread.run("interview", {})
    [request] = data_of(thread.reply(), "input.requested")
    pass_time(app, 901)
    assert thread.http.post("/threads/t/stream/events", json={"channels": ["input"]}).status_code == 410
    events = thread.events(thread.respond(request, "yes"))
    assert [each["payload"] for each in data_of(events, "input.requested")] == ["Second?"]


def test_the_streaming_endpoint_does_not_hold_an_idle_stream_open(server, monkeypatch):
    monkeypatch.setattr(event_stream, "LINGER_SECONDS", 0.3)
    app = server()
    app.engine.begin_invocation(900)
    thread = Thread(app.client())
    thread.start("counter", {})
    *events, last = thread.reply()
    assert statuses(events) == ["running", "completed"] and last == HEARTBEAT


def test_a_live_stream_ends_when_its_thread_is_deleted(thread):
    thread.run("counter", {})
    for event in thread.reply():
        if status(event) == "completed":
            thread.http.delete("/threads/t")
    assert (event["type"], event["error"]) == ("error", "no_such_run")


@pytest.fixture(params=["live", "sliced"])
def either(request):
    if request.param == "sliced":
        request.getfixturevalue("sliced")


@pytest.mark.filterwarnings("ignore:`client.threads.stream")
def test_the_python_sdk_streams_and_answers(server, either, model):
    app = server(wait_seconds=3)
    model.script(say("One two three", midway=(midway := Hold())), call("book", city="Oslo"), "Enjoy")
    with sdk(app).threads.stream("t", assistant_id="assistant") as thread:
        thread.run.start(input=says("Count"))
        text = ""
        for event in thread.subscribe(["messages"]):
            text += event["params"]["data"].get("delta", {}).get("text", "")
            if text:
                midway.release()
        assert text == "One two three" == contents(thread.output)[-1]

    async def book():
        async with (
            get_client(url=app.url, api_key=None, headers=auth("alice")) as client,
            client.threads.stream("t", assistant_id="assistant") as thread,
        ):
            await thread.run.start(input=says("Book"))
            messages = [each async for each in thread.messages]
            made = [await each.tool_calls for each in messages]
            await asyncio.to_thread(eventually, lambda: thread.interrupted)
            assert thread.interrupts[0]["value"]["action_requests"][0]["args"] == {"city": "Oslo"}
            await thread.run.respond({"decisions": [{"type": "approve"}]})
            return made, await thread.output

    made, output = asyncio.run(book())
    assert [each["args"] for each in made[0]] == [{"city": "Oslo"}]
    assert contents(output)[-2:] == ["Booked Oslo", "Enjoy"]


def test_the_npm_sdk_streams_and_answers(server, sliced, model):
    model.script(calls(call("book", city="Oslo"), text="Booking now"), "Enjoy")
    env = {**os.environ, "URL": server().url, "TOKEN": token("alice")}
    script = [require_program("node"), "thread_stream.mjs"]
    printed = subprocess.run(
        script, cwd=npm.installed_sdk(), env=env, stdout=subprocess.PIPE, check=True, timeout=60
    )
    assert json.loads(printed.stdout) == {
        "text": "Booking now",
        "calls": [{"city": "Oslo"}],
        "messages": ["Book", "Booking now", "Booked Oslo", "Enjoy"],
    }

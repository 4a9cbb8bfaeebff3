"""Event streams: live, in slices, and across hand-overs, retries and deaths."""

import operator
import threading
import time
from typing import Annotated, TypedDict

from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph

from tests.http.protocol import graphs
from tests.support.loopback import Hold
from tests.support.model import say
from tests.support.sdk import assert_ticks, data_of, refused, resume, run, says, sdk, stream
from tests.support.waiting import eventually
from threadkeep.worker.sweep import sweep

ALL = ["values", "updates", "custom"]


def test_tokens_arrive_while_the_model_is_still_speaking(app, model):
    model.script(say("One two three four", midway=(midway := Hold())))
    text = ""
    for part in stream(sdk(app), "agent", says("Count"), stream_mode="messages-tuple"):
        if part.event == "messages" and (piece := part.data[0]["content"]):
            assert part.data[1]["langgraph_node"] == "model"
            text += piece
            midway.release()
    assert text == "One two three four"


def test_a_tool_call_is_streamed_as_it_runs(app):
    run(alice := sdk(app), "agent", says("Transfer 5 to A"))
    parts = stream(alice, "agent", command={"resume": {"type": "approve"}}, stream_mode="tools")
    assert [each["event"] for each in data_of(parts, "tools")] == ["tool-started", "tool-finished"]


def test_every_mode_streams_and_subgraphs_on_request(host):
    outer = StateGraph(graphs.Ticks).add_node("inner", graphs.ticker.compile()).add_edge(START, "inner")
    secretive = outer.compile().with_config(configurable={"vault": "open sesame"})
    alice = sdk(host({"outer": secretive}))
    assert_ticks(list(stream(alice, "ticker", {"total": 3}, stream_mode=ALL)), 3)

    modes = [*ALL, "events", "tasks", "checkpoints", "debug"]
    parts = list(stream(alice, "outer", {"total": 1}, "o", stream_mode=modes, stream_subgraphs=True))
    inner = {part.event.partition(":")[0] for part in parts if "|" in part.event}
    assert inner == {f"{mode}|inner" for mode in modes if mode != "events"}
    ended = [each["name"] for each in data_of(parts, "events") if each["event"] == "on_chain_end"]
    assert "tick" in ended and data_of(parts, "values")[-1]["ticks"] == 1
    assert "open sesame" not in str(
        [part for part in parts if part.event.startswith(("checkpoints", "debug"))]
    )
    plain = list(stream(alice, "outer", {"total": 1}, "p", stream_mode="updates"))
    assert [part.event for part in plain] == ["metadata", "updates"]


def test_a_pause_can_be_answered_the_moment_it_is_streamed(host):
    answered = threading.Event()

    def dawdle(state):
        # Keeps the step open, so that an event sent too early would arrive before its approval.
        answered.wait(0.5)

    builder = StateGraph(graphs.Review).add_node(graphs.ask).add_node(dawdle)
    alice = sdk(host({"both": builder.add_edge(START, "ask").add_edge(START, "dawdle")}))
    parts = stream(alice, "both", {}, stream_mode="updates")
    next(part for part in parts if "__interrupt__" in part.data)
    assert resume(alice, "both", "是") == {"answer": "是"}


def test_a_turn_that_nobody_streams_stores_no_events(app):
    alice = sdk(app)
    app.client().ask("one")
    run(alice, "agent", says("two"))
    made = alice.runs.create("t", "agent", input=says("three"))
    [values] = data_of(alice.runs.join_stream("t", made["run_id"]), "values")
    assert values["messages"][-1]["content"] == "You said: three"
    assert app.db.rows("SELECT FROM threadkeep.events") == []

    list(stream(alice, "agent", says("Transfer 5 to A")))
    streamed = app.db.rows("SELECT FROM threadkeep.events")
    app.client().decide(app.client().get("/approvals").json(), "approve")
    assert len(app.db.rows("SELECT FROM threadkeep.events")) == len(streamed) > 0


def test_a_stream_is_joined_from_any_event_until_it_expires(host):
    app = host()
    alice = sdk(app)
    made = alice.runs.create("t", "ticker", input={"total": 3}, stream_mode=ALL, if_not_exists="create")

    def join(**options):
        return list(alice.runs.join_stream("t", made["run_id"], **options))

    assert_ticks(parts := join(), 3)
    assert join(last_event_id=parts[4].id) == parts[5:]
    assert join(last_event_id=parts[-1].id) == []
    assert [part.event for part in join(stream_mode="custom")] == ["metadata", "custom", "custom", "custom"]
    assert data_of(join(last_event_id="1798184067391-0"), "gap") == [{"reason": "unknown_id"}]
    with refused(422, "unsupported"):
        join(stream_mode="events")

    app.db.rows("UPDATE threadkeep.events SET created_at = now() - interval '2 hours' WHERE id <= 6")
    gap, *rest = join(last_event_id="2")
    assert (gap.event, gap.data, rest) == ("gap", {"reason": "expired"}, parts[7:])
    assert sweep(app.engine.backend)["events_expired"] == 6


def test_large_events_are_spread_over_slices_and_a_huge_one_is_named(host, buffered):
    def shout(state):
        for size in (900_000, 900_000, 3_000_000, 900_000):
            get_stream_writer()("x" * size)

    app = host({"shout": graphs.chain(graphs.Count, shout)})
    parts = list(stream(sdk(app), "shout", {}, stream_mode="custom"))
    assert [part.event for part in parts if part.event != "heartbeat"][1:] == [
        "custom",
        "custom",
        "gap",
        "custom",
    ]
    again = app.client().get(f"/runs/{parts[0].data['run_id']}/stream")
    assert len(again.content) < 2_100_000 and again.headers["location"].startswith("/unread/")


def test_a_run_that_ends_between_two_slices_loses_no_event(host, steps, buffered):
    app = host(wait_seconds=0.3, worker=True)
    alice, held, parts = sdk(app), steps.hold(2), []
    for part in stream(alice, "ticker", {"total": 4, "url": steps.url}, stream_mode=ALL):
        parts.append(part)
        if part.event == "heartbeat" and held.reached.is_set():
            held.release()
            eventually(lambda: alice.threads.get("t")["status"] == "idle")
    assert_ticks(parts, 4)
    assert steps.seen == [1, 2, 3, 4]
    assert app.db.row("SELECT attempt FROM threadkeep.runs")["attempt"] > 1


def test_a_live_stream_that_outlasts_its_invocation_goes_on_in_the_next(host, steps):
    app = host(worker=True)
    app.engine.deadline = time.monotonic() + 2.5
    alice, held, parts = sdk(app), steps.hold(2), []
    for part in stream(alice, "ticker", {"total": 3, "url": steps.url}, stream_mode=ALL):
        parts.append(part)
        if part.event == "heartbeat":
            held.release()
            eventually(lambda: alice.threads.get("t")["status"] == "idle")
            app.engine.begin_invocation(3600)
    assert parts.pop().event == "end"
    assert_ticks(parts, 3)


def test_a_retried_step_repeats_no_event(host):
    class Log(TypedDict):
        log: Annotated[list[str], operator.add]

    failures, finished = [ConnectionError()], threading.Event()

    def steady(state):
        return {"log": ["steady"]}

    def flaky(state):
        get_stream_writer()("starting")
        if failures:
            finished.wait(60)
            raise failures.pop()
        get_stream_writer()("done")
        return {"log": ["flaky"]}

    builder = (
        StateGraph(Log).add_node(steady).add_node(flaky).add_edge(START, "steady").add_edge(START, "flaky")
    )
    parts = []
    for part in stream(sdk(host({"flaky": builder})), "flaky", {"log": []}, stream_mode=ALL):
        parts.append(part)
        if part.event == "updates":
            finished.set()
    assert data_of(parts, "custom") == ["starting", "done"]
    assert data_of(parts, "updates") == [{"steady": {"log": ["steady"]}}, {"flaky": {"log": ["flaky"]}}]
    assert data_of(parts, "values") == [{"log": []}, {"log": ["flaky", "steady"]}]
    assert [each["attempt"] for each in data_of(parts, "metadata")] == [1, 2]


def test_a_process_that_lost_its_lease_stores_no_event(host, steps):
    app = host()
    held, parts = steps.hold(2), []
    for part in stream(sdk(app), "ticker", {"total": 3, "url": steps.url}, stream_mode=ALL):
        parts.append(part)
        if part.data == {"tick": 2}:
            held.wait_until_reached()
            app.db.rows("UPDATE threadkeep.threads SET lease_token = gen_random_uuid(), lease_until = now()")
            held.release()
    assert_ticks(parts, 3)
    assert steps.seen == [1, 2, 2, 3]


def test_a_disconnect_cancels_the_run_only_on_request(host, steps):
    app = host(worker=True)
    alice = sdk(app)
    for wish, status in (("cancel", "interrupted"), ("continue", "success")):
        held = steps.hold(1)
        body = {"assistant_id": "ticker", "input": {"total": 2, "url": steps.url}, "on_disconnect": wish}
        with app.client().stream(
            "POST", f"/threads/{wish}/runs/stream", json=body | {"if_not_exists": "create"}
        ):
            held.wait_until_reached()
        if wish == "continue":
            held.release()
        eventually(lambda wish=wish, status=status: alice.runs.list(wish)[0]["status"] == status)

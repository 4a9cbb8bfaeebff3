"""What a run looks like on the channels of the thread-centric protocol."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.stream import StreamChannel, StreamTransformer
from langgraph.types import RetryPolicy

from tests.http.event_streaming.client import Thread, contents, data_of, status, statuses, streamed
from tests.http.event_streaming.graphs import chat_model
from tests.http.protocol.graphs import chain
from tests.support.loopback import Hold
from tests.support.model import call, say
from tests.support.sdk import run, says, sdk, stream
from threadkeep.errors import Unavailable
from threadkeep.worker.sweep import sweep


class Speaker(BaseChatModel):
    """Streams the chunks of its next reply. An exception among them is raised."""

    replies: list
    _llm_type = property(lambda self: "speaker")

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _astream(self, *_, **__):
        for each in self.replies.pop(0):
            await asyncio.sleep(0.001)
            if isinstance(each, Exception):
                raise each
            yield ChatGenerationChunk(
                message=AIMessageChunk(**each if isinstance(each, dict) else {"content": each})
            )


def speaking(*replies, **options):
    speaker = Speaker(replies=list(replies))

    async def speak(state):
        return {"messages": [await speaker.ainvoke("")]}

    return StateGraph(MessagesState).add_node(speak, **options).add_edge(START, "speak")


def finished(events):
    return [
        each["content"] for each in data_of(events, "messages") if each["event"] == "content-block-finish"
    ]


def test_tokens_arrive_while_the_model_speaks_and_add_up_to_the_message(thread, model):
    model.script(say("One two three four", midway=(midway := Hold())))
    thread.start("assistant", "Count")
    events = []
    for event in thread.follow():
        events.append(event)
        if streamed(events):
            midway.release()
    assert statuses(events) == ["running", "completed"] and streamed(events) == "One two three four"
    first, *_, last = data_of(events, "messages")
    assert finished(events) == [{"type": "text", "text": "One two three four"}]
    assert (first["event"], last["event"]) == ("message-start", "message-finish") and last["usage"][
        "output_tokens"
    ]
    state = thread.http.get("/threads/t/state").json()
    assert (
        data_of(events, "values")[-1] == state["values"]
        and state["values"]["messages"][-1]["id"] == first["id"]
    )
    assert contents(state["values"]) == ["Count", "One two three four"]
    assert data_of(events, "updates")[0]["node"] == "model"
    assert all(
        events[at - 1]["method"] == "checkpoints"
        for at, each in enumerate(events)
        if each["method"] == "values"
    )
    assert data_of(events, "checkpoints")[-1] == {
        "id": state["checkpoint_id"],
        "parent_id": state["parent_checkpoint_id"],
        "step": state["metadata"]["step"],
        "source": "loop",
    }
    assert [each["seq"] for each in events] == sorted({each["seq"] for each in events})


def test_reasoning_tool_calls_and_images_are_blocks_of_their_own(server):
    image = {"type": "image", "url": "https://example.com/a.png"}
    reply = [
        {"content": "", "additional_kwargs": {"reasoning_content": "Let me "}},
        {"content": "", "additional_kwargs": {"reasoning_content": "see"}},
        {
            "content": "Done",
            "tool_call_chunks": [{"index": 0, "id": "a", "name": "book", "args": '{"city":'}],
        },
        {"content": "", "tool_call_chunks": [{"index": 1, "id": "b", "name": "book", "args": "{oops"}]},
        {"content": "", "tool_call_chunks": [{"index": 0, "args": '"Oslo"}'}]},
    ]

    def draws(state):
        return {"messages": [AIMessage([{"type": "text", "text": "Here"}, image])]}

    client = server({"g": speaking(reply), "draws": chain(MessagesState, draws)}).client()
    reasoning, text, valid, invalid = finished(events := Thread(client).run("g", "Hi"))
    assert streamed(events, "reasoning") == reasoning["reasoning"] == "Let me see" and text["text"] == "Done"
    assert valid == {"type": "tool_call", "id": "a", "name": "book", "args": {"city": "Oslo"}}
    assert (invalid["type"], invalid["args"]) == ("invalid_tool_call", "{oops")
    assert finished(Thread(client, "u").run("draws", "Hi")) == [{"type": "text", "text": "Here"}, image]


def test_messages_that_one_node_streams_at_once_can_be_told_apart(server):
    speaker = Speaker(replies=[list("aaaa"), list("bbbb")])

    async def both(state):
        return {"messages": await asyncio.gather(speaker.ainvoke(""), speaker.ainvoke(""))}

    by_node = {}
    for event in Thread(server({"g": chain(MessagesState, both)}).client()).run("g", "Hi"):
        if event["method"] == "messages":
            by_node.setdefault(event["params"]["node"], []).append(event)
    assert sorted(map(streamed, by_node.values())) == ["aaaa", "bbbb"]


def test_a_subagent_has_its_own_namespace_and_a_filter_selects_it(thread, model):
    model.script(
        call("task", description="Oslo", subagent_type="researcher", call_id="c1"), "Cold", "Pack a coat"
    )
    events = thread.run("assistant", "Plan")
    assert [each["event"] for each in data_of(events, "tools")] == ["tool-started", "tool-finished"]
    assert data_of(events, "custom") == [{"name": "progress", "payload": "Asking about Oslo"}]
    about = {"graph_name": "researcher", "cause": {"type": "toolCall", "tool_call_id": "c1"}}
    assert data_of(events, "lifecycle", 1) == [{"event": "started", **about}, {"event": "completed", **about}]
    assert streamed(events) == "Pack a coat" and contents(data_of(events, "values", 1)[-1]) == [
        "Oslo",
        "Cold",
    ]

    def selected(channel, **more):
        found = thread.events(channels=[channel, "lifecycle"], **more)
        return {len(each["params"]["namespace"]) for each in found if each["method"] != "lifecycle"}

    assert selected("values", namespaces=[[]], depth=0) == {0} and selected("values", namespaces=[[]]) == {
        0,
        1,
    }
    for options, states in (({}, 2), ({"namespaces": [[]], "depth": 1}, 1)):
        assert len(data_of(thread.events(**options), "values", 1)) == states
    assert selected("custom:progress") == {0} and selected("custom:other") == set()
    assert next(thread.reply(["values"], namespaces=[["tools"]]))["params"]["namespace"][0].startswith(
        "tools:"
    )


@pytest.mark.filterwarnings("ignore:The `transformers` argument")
def test_a_graphs_stream_transformers_add_channels_and_redact(server, model):
    class Steps(StreamTransformer):
        def init(self):
            self.steps = StreamChannel("steps")
            return {"steps": self.steps}

        def process(self, event):
            if event["method"] == "values":
                self.steps.push(len(event["params"]["data"]["messages"]))
            return True

    def discreet():
        hides = PIIMiddleware("email", apply_to_output=True)
        return create_agent(chat_model(), middleware=[hides], transformers=[Steps])

    model.script("Write to someone@example.com today")
    thread = Thread(server({"g": discreet}).client())
    thread.start("g", "Who?")
    events = thread.events(channels=["messages", "values", "custom:steps", "lifecycle"])
    assert data_of(events, "custom")[0] == {"name": "steps", "payload": 1}
    assert "someone@" not in str(events) and "[REDACTED_EMAIL]" in finished(events)[0]["text"]


def test_a_failure_ends_the_run_with_what_may_be_said_of_it(server):
    def breaks(state):
        raise ValueError("No such city")

    outer = (
        StateGraph(MessagesState)
        .add_node("inner", chain(MessagesState, breaks).compile())
        .add_edge(START, "inner")
    )
    app = server({"g": outer.compile().with_config(metadata={"vault": "open sesame"})})
    events = Thread(app.client()).run("g", "Hi")
    assert status(events[-1]) == "failed" and "No such city" in events[-1]["params"]["data"]["error"]
    assert [each["event"] for each in data_of(events, "lifecycle", 1)] == ["started", "failed"]
    assert "open sesame" not in str(events)


@pytest.mark.parametrize("options", [{}, {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)}])
def test_a_message_that_a_retry_gives_up_is_retracted(server, options):
    graph = speaking(["Half", Unavailable("Down")], ["Whole"], **options)
    events = Thread(server({"g": graph}).client()).run("g", "Hi")
    [given_up] = [each["id"] for each in data_of(events, "messages") if each["event"] == "error"]
    states = [[each["id"] for each in values["messages"]] for values in data_of(events, "values")]
    assert sum(given_up in each for each in states) == 1 and given_up not in states[-1]
    assert contents(data_of(events, "values")[-1]) == ["Hi", "Whole"] and statuses(events) == [
        "running",
        "completed",
    ]


def test_a_step_that_runs_again_does_not_repeat_its_events(server):
    failures = [Unavailable("Down")] * 2

    def flaky(state):
        get_stream_writer()("working")
        if failures:
            raise failures.pop()
        return {"messages": [AIMessage("Done")]}

    def after(state):
        get_stream_writer()("working")

    events = Thread(server({"g": chain(MessagesState, flaky, after)}).client()).run("g", "Hi")
    assert data_of(events, "custom") == [{"payload": "working"}] * 2
    assert [contents(each) for each in data_of(events, "values")] == [["Hi"], ["Hi", "Done"]]


def test_a_stop_keeps_the_text_that_was_shown(server, model):
    model.script(say("One two three four", midway=Hold()), "Next")
    thread, events = Thread(server(lease_seconds=1).client()), []
    run_id = thread.start("assistant", "Count")["result"]["run_id"]
    for event in thread.follow():
        events.append(event)
        if streamed([event]):
            thread.http.post(f"/threads/t/runs/{run_id}/cancel")
    shown = streamed(events)
    assert shown and events[-1]["params"]["data"]["reason"] == "cancelled"
    assert contents(data_of(events, "values")[-1]) == ["Count", shown]
    assert contents(data_of(thread.run("assistant", "Go on"), "values")[-1]) == [
        "Count",
        shown,
        "Go on",
        "Next",
    ]


def test_a_run_from_another_route_shows_its_state_and_stores_nothing(server, model):
    app = server()
    alice, thread = sdk(app), Thread(app.client())
    for start in (
        lambda: thread.http.ask("By chat", graph="assistant"),
        lambda: run(alice, "assistant", says("By wait")),
        lambda: list(stream(alice, "assistant", says("By stream"), stream_mode="messages-tuple")),
    ):
        start()
        events = thread.events()
        assert status(events[-1]) == "completed" and statuses(events).count("completed") == 1
        assert data_of(events, "values") == [alice.threads.get_state("t")["values"]]
    assert app.db.rows("SELECT FROM threadkeep.channel_events") == []


def test_a_turn_that_is_decided_elsewhere_goes_on_streaming(thread, model):
    model.script(call("book", city="Oslo"), "Enjoy")
    paused = thread.run("assistant", "Book")
    [request] = data_of(paused, "input.requested")
    assert status(paused[-1]) == "interrupted" and request["payload"]["action_requests"][0]["name"] == "book"
    thread.http.decide(thread.http.get("/approvals").json(), "approve")
    resumed = thread.events(since=paused[-1]["seq"])
    assert data_of(resumed, "input.answered") == [{"interrupt_ids": [request["interrupt_id"]]}]
    assert streamed(resumed) == "Enjoy" and data_of(thread.events(), "input.requested") == []


def test_a_run_whose_events_have_expired_still_shows_how_it_ended(server):
    app = server()
    thread = Thread(app.client())
    run_id = thread.start("assistant", "Hi")["result"]["run_id"]
    final = data_of(thread.events(), "values")[-1]
    assert [part.data for part in sdk(app).runs.join_stream("t", run_id)][-1] == final
    app.db.rows("UPDATE threadkeep.channel_events SET created_at = now() - interval '2 hours'")
    assert sweep(app.engine.backend)["channel_events_expired"] > 5
    assert [each["params"]["data"].get("event", final) for each in thread.events()] == [
        "running",
        final,
        "completed",
    ]

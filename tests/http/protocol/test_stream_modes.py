"""The stream modes that LangGraph itself lacks: `messages` and `lifecycle`."""

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from tests.http.protocol import graphs
from tests.support.loopback import Hold
from tests.support.model import call, say
from tests.support.sdk import data_of, refused, resume, says, sdk, stream


def test_each_messages_event_holds_the_whole_message_so_far(app, model):
    model.script(say("One two three four", midway=(midway := Hold())))
    alice, parts = sdk(app), []
    for part in stream(alice, "agent", says("Count"), stream_mode="messages"):
        parts.append(part)
        if part.event == "messages/partial" and part.data[0]["content"]:
            midway.release()
    stored = alice.threads.get_state("t")["values"]["messages"][-1]
    [announced] = data_of(parts, "messages/metadata")
    assert announced[stored["id"]]["metadata"]["langgraph_node"] == "model"
    partials = [message for [message] in data_of(parts, "messages/partial")]
    assert {(each["id"], each["type"]) for each in partials} == {(stored["id"], "ai")}
    texts = [each["content"] for each in partials if each["content"]]
    assert texts[0] != texts[-1] == "One two three four" and all(map(texts[-1].startswith, texts))

    run_id = parts[0].data["run_id"]
    assert list(alice.runs.join_stream("t", run_id, stream_mode="messages")) == parts
    with refused(422, "unsupported"):
        list(alice.runs.join_stream("t", run_id, stream_mode="messages-tuple"))


def test_a_tool_call_adds_up_and_its_result_comes_complete(app):
    alice = sdk(app)
    parts = list(stream(alice, "agent", says("Transfer 5 to A"), stream_mode="messages"))
    [made] = data_of(parts, "messages/partial")[-1][0]["tool_calls"]
    assert (made["name"], made["args"]) == ("transfer", {"to": "A", "amount": 5})
    parts = stream(alice, "agent", command={"resume": {"type": "approve"}}, stream_mode="messages")
    [[result]] = data_of(parts, "messages/complete")
    assert (result["type"], result["tool_call_id"]) == ("tool", made["id"])


def test_a_long_message_is_not_stored_once_for_each_token(host):
    text = "word " * 1500

    def write(state):
        # Another event between two tokens keeps them from being joined.
        for _ in GenericFakeChatModel(messages=iter([text])).stream("go"):
            graphs.get_stream_writer()("")

    alice = sdk(host({"write": graphs.chain(MessagesState, write)}))
    parts = stream(alice, "write", says("go"), stream_mode=["messages", "custom"])
    texts = [message["content"] for [message] in data_of(parts, "messages/partial")]
    assert texts[-1] == text and sum(map(len, texts)) < 55 * len(text)


def lifecycle(parts):
    found = [part for part in parts if part.event.startswith("lifecycle")]
    assert all(part.event == "|".join(("lifecycle", *part.data["namespace"])) for part in found)
    return [
        ([name.partition(":")[0] for name in part.data["namespace"]], part.data["event"]) for part in found
    ]


def around(inner, name, **options):
    return StateGraph(graphs.Review).add_node(name, inner.compile(**options)).add_edge(START, name)


@pytest.mark.parametrize("checkpointer", [None, True])
def test_lifecycle_tells_when_each_subgraph_starts_pauses_and_ends(host, checkpointer):
    alice = sdk(host({"outer": around(around(graphs.review, "inner"), "middle", checkpointer=checkpointer)}))
    parts = list(stream(alice, "outer", {}, stream_mode=["lifecycle", "updates"]))
    started = [(["middle"], "started"), (["middle", "inner"], "started")]
    assert lifecycle(parts) == [*started, (["middle", "inner"], "interrupted"), (["middle"], "interrupted")]
    assert [part.event for part in parts if not part.event.startswith("lifecycle")] == ["metadata", "updates"]
    parts = stream(alice, "outer", command={"resume": "yes"}, stream_mode="lifecycle")
    assert lifecycle(parts) == [*started, (["middle", "inner"], "completed"), (["middle"], "completed")]
    with refused(409):
        resume(alice, "outer", "again")


def test_lifecycle_names_the_tool_call_that_started_a_subgraph_and_its_error(host, model):
    def fail(state):
        raise ValueError("No seats")

    @tool
    def book() -> str:
        """Books a seat."""
        return graphs.chain(graphs.Count, fail).compile().invoke({})

    model.script(call("book", call_id="call-1"))
    agent = create_agent(ChatOpenAI(model="m", base_url=model.url, api_key="none"), [book])
    parts = list(stream(sdk(host({"desk": agent})), "desk", says("Book"), stream_mode="lifecycle"))
    assert lifecycle(parts) == [(["tools"], "started"), (["tools"], "failed")]
    started, failed = (part.data for part in parts[1:3])
    assert started["tool_call_id"] == failed["tool_call_id"] == "call-1"
    assert failed["error"] == {"error": "ValueError", "message": "The graph raised ValueError: No seats"}

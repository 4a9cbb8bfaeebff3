"""Whatever follows an unanswered tool call, the model gets a history that it accepts and that is true."""

from typing import TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from langgraph_sdk.errors import UnprocessableEntityError

from tests.support.sdk import run, says, sdk

CALL = {"name": "pay", "args": {}, "id": "call-1"}


def test_a_message_added_by_an_operator_closes_the_call_before_it(app, model, payments):
    root, alice = sdk(app, operator=True), app.client()
    alice.ask("Transfer 5 to A")
    root.threads.update_state("t", says("wait"))
    assert alice.ask("hi")["answer"] == "You said: hi"
    assert [each["role"] for each in alice.history()][:4] == ["user", "assistant", "tool", "user"]
    assert (model.refusals, payments.log) == ([], [])


@pytest.mark.parametrize("beside", [{}, {"goto": "model"}])
def test_a_command_cannot_part_a_waiting_call_from_its_result(app, model, payments, beside):
    root, alice = sdk(app, operator=True), app.client()
    paused = alice.ask("Transfer 6 to A")
    with pytest.raises(UnprocessableEntityError, match="still waits to run"):
        root.runs.create("t", "agent", command={"update": says("instead"), **beside})
    assert alice.decide(paused, "approve")["answer"] == "Done: Transferred 6 to A."
    assert (model.refusals, len(payments.log)) == ([], 1)


def test_an_update_that_edits_a_call_leaves_it_open(app):
    root = sdk(app, operator=True)
    message = run(root, "agent", says("Transfer 5 to A"))["messages"][-1]
    message["tool_calls"][0]["args"]["amount"] = 6
    root.threads.update_state("t", {"messages": [message]}, as_node="model")
    [card] = run(root, "agent")["__interrupt__"]
    assert card["value"]["action_requests"][0]["args"]["amount"] == 6


class Question(TypedDict):
    question: str


class Talk(MessagesState):
    question: str


@pytest.mark.parametrize("input_schema", [Question, Talk])
def test_input_without_messages_closes_the_call_too(serve, input_schema):
    def hear(state: Talk):
        calls = [CALL] if state["question"] == "pay" else []
        return {"messages": [HumanMessage(state["question"]), AIMessage("", tool_calls=calls)]}

    def tools(state: Talk):
        if state["messages"][-1].tool_calls:
            interrupt("Pay?")

    graph = StateGraph(Talk, input_schema=input_schema).add_sequence([hear, tools]).add_edge(START, "hear")
    alice = sdk(serve({"g": graph}))
    run(alice, "g", {"question": "pay"})
    for question in ("hi", "again"):
        run(alice, "g", {"question": question})
    kinds = [each["type"] for each in alice.threads.get_state("t")["values"]["messages"]]
    assert kinds == ["human", "ai", "tool", "human", "ai", "human", "ai"]


class Replaced(TypedDict):
    messages: list


def test_a_history_that_the_input_replaces_gets_no_stray_result(serve):
    def answer(state):
        return {"messages": [*state["messages"], AIMessage("", tool_calls=[CALL])]}

    alice = sdk(serve({"g": StateGraph(Replaced).add_node(answer).add_edge(START, "answer")}))
    run(alice, "g", says("one"))
    assert len(run(alice, "g", says("two"))["messages"]) == 2

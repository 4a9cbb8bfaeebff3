"""Graphs whose pauses, states and answers are as large as their input says."""

import base64
import operator
import random
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

from threadkeep import gate, once


def text(size, kind="noise"):
    """Noise cannot be compressed. Each quote takes two bytes in a reply, and four by the time that it leaves."""
    if kind == "noise":
        return base64.b64encode(random.Random(size).randbytes(size)).decode()[:size]
    return {"quotes": '"', "han": "账", "lines": "\n"}[kind] * size


def _order(state):
    """A question such as "8 900000 noise"."""
    count, size, kind = state["messages"][0].content.split()
    return int(count), text(int(size), kind)


class Filing(MessagesState):
    filed: Annotated[list[int], operator.add]


def file(task):
    decision = gate("file", {"number": task["number"], "document": _order(task)[1]})
    return {"filed": [task["number"]] if decision else []}


def fan_out(state):
    return [Send("file", {**state, "number": number}) for number in range(_order(state)[0])]


def pay_and_answer(state):
    if decision := gate("pay", {"amount": 5}):
        once("pay", lambda: "paid", key=decision.approval_id)
    return {"messages": [AIMessage(_order(state)[1])]}


class Hoard(TypedDict, total=False):
    size: int
    kind: str
    asks: bool
    document: str
    tags: set[str]
    answer: Any


def hoard(state):
    return {"document": text(state["size"], state.get("kind", "noise")), "tags": set("abcdefgh")}


def check(state):
    return {"answer": interrupt(state["document"])} if state.get("asks") else {}


filing = StateGraph(Filing).add_node(file).add_conditional_edges(START, fan_out)
talking = StateGraph(MessagesState).add_node(pay_and_answer).add_edge(START, "pay_and_answer")
hoarding = StateGraph(Hoard).add_sequence([hoard, check]).add_edge(START, "hoard")

"""Threads of graphs that are not the shipped agent, left halfway. `PAID` has the calls that they make."""

import operator
from typing import Annotated, Any, TypedDict

from langchain_core.tools import ToolException
from langgraph.func import entrypoint, task
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.support.graphs import chain
from tests.support.sdk import resume, run
from threadkeep import gate, once

PAID = []
CARRIERS = ("task", "field", "model", "list")


class Review(BaseModel):
    decision: Any


class State(TypedDict, total=False):
    decision: Any
    review: Review
    log: Annotated[list, operator.add]


@task
def review(to):
    return gate("pay", {"to": to})


@entrypoint()
def in_a_task(order):
    decision = review("task").result()
    interrupt("Anything to add?")
    if decision:
        PAID.append("task")
    return {"log": [decision.type]}


def carrying(keep, find):
    def decide(state):
        return keep(gate("pay", {}))

    def note(state):
        """Stores a list again, with whatever a pause has made of its items."""
        return {"log": [interrupt("A note?")]}

    def pay(state):
        interrupt("Anything to add?")
        if decision := find(state):
            PAID.append("state")
        return {"log": [decision.type]}

    return chain(decide, note, pay, state=State)


def sign(state):
    return {"log": [gate("sign", {"digest": b"\xfb\xff"}).type]}


def charge(state):
    def bank():
        if attempt == 1:
            raise ToolException("402")
        PAID.append("second try")

    for attempt in (1, 2):
        try:
            return {"log": [bool(gate("pay", {})) and once("pay", bank, key="A-1"), attempt]}
        except ToolException:
            continue
    return {"log": ["declined"]}


GRAPHS = {
    "task": in_a_task,
    "field": carrying(lambda each: {"decision": each}, lambda state: state["decision"]),
    "model": carrying(lambda each: {"review": Review(decision=each)}, lambda state: state["review"].decision),
    "list": carrying(lambda each: {"log": [each]}, lambda state: state["log"][0]),
    "bytes": chain(sign, state=State),
    "declined": chain(charge, state=State),
}


def fill(client):
    """Each graph gets a thread of its name."""
    for name in GRAPHS:
        run(client, name, {}, name)
    for name in CARRIERS:
        resume(client, name, {"type": "reject"}, name)
        if name != "task":
            resume(client, name, "None", name)
    resume(client, "declined", {"type": "approve"}, "declined")
    client.threads.copy("declined")

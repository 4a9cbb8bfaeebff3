"""A team's graphs, in plain LangGraph. Tests run them on the stock saver first, and on Threadkeep after an import."""

import operator
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send, interrupt
from pydantic import BaseModel

# What has been done to the outside world.
done = []
# Raised by the next call of `act`, in place of returning.
faults = []


def act(what):
    done.append(what)
    if faults:
        raise faults.pop()
    return what


class State(TypedDict, total=False):
    text: Any
    log: Annotated[list, operator.add]


def line(*nodes, state=State, **options):
    builder = StateGraph(state).add_sequence(nodes)
    return builder.add_edge(START, nodes[0].__name__).compile(**options)


def reply(state):
    return {"messages": [AIMessage(f"Reply {len(state['messages'])}")]}


def draft(state):
    return {"log": [act("draft")]}


def ask(state, config):
    answer = interrupt("Publish?")
    return {"log": [act(f"{answer} in {config['configurable'].get('tone', 'no')} tone")]}


def publish(state):
    return {"log": [act("publish")]}


def three_questions(state):
    return {"log": [interrupt(question) for question in ("Name?", "Age?", "Town?")]}


def left(state):
    return {"log": [f"left {interrupt('Left?')}"]}


def right(state):
    return {"log": [f"right {interrupt('Right?')}"]}


chat = line(reply, state=MessagesState)
review = line(draft, ask, publish)
interview = line(three_questions)
before = line(draft, publish, interrupt_before=["publish"])
after = line(draft, publish, interrupt_after=["draft"])
nested = StateGraph(State).add_node("inner", review).add_edge(START, "inner").compile()
before_inside = StateGraph(State).add_node("inner", before).add_edge(START, "inner").compile()
sides = StateGraph(State).add_node(left).add_node(right).add_node(draft)
parallel = sides.add_edge(START, "left").add_edge(START, "right").add_edge(START, "draft").compile()


def built(config):
    return review if config["configurable"].get("tone") else chat


@task
def write():
    return act("write")


@task
def confirm(what):
    return interrupt(f"{what}?")


@entrypoint()
def functional(_):
    written = write().result()
    asked = [confirm("Spelling"), confirm("Facts")]
    return {"log": [written, *(each.result() for each in asked)]}


@entrypoint()
def helpless(_):
    try:
        return write().result()
    except RuntimeError:
        return interrupt("That failed. What now?")


@dataclass
class Address:
    town: str


class Order(BaseModel):
    total: Decimal


class Orders(TypedDict, total=False):
    order: Order
    address: Address
    log: list


def take(state):
    return {"order": Order(total=Decimal("9.90")), "address": Address("Oslo")}


def ship(state):
    interrupt("Ship?")
    return {"log": [repr(state["order"]), repr(state["address"])]}


orders = line(take, ship, state=Orders)


def each_part(part):
    return {"log": [f"{part} {interrupt(part)}"]}


parts = StateGraph(State).add_node(each_part)
fan_out = parts.add_conditional_edges(START, lambda _: [Send("each_part", name) for name in "ab"]).compile()

"""Graphs of plain nodes. Each pays with `once`, keyed by the order's recipient.

An edit can count as a node's output and so skip that node, which is why they take no field for granted.
"""

import asyncio
import random
from dataclasses import asdict
from typing import Any

import bank
from bank import Order
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send, interrupt
from typing_extensions import TypedDict

from threadkeep import agate, aonce, gate


class Payment(TypedDict, total=False):
    to: str
    amount: int
    outcome: str


class State(MessagesState, Payment):
    decision: Any


def read(state):
    # As code does that wants repeatable samples. Every sandbox then has the same random state.
    random.seed(0)
    orders = bank.orders_in(state["messages"][-1])
    return {"decision": None, **asdict(orders[0] if orders else Order("", 0))}


def review(state):
    if not state.get("to"):
        return {"decision": None}
    return {"decision": gate("pay", {"to": state["to"], "amount": state["amount"]})}


def confirm(state):
    interrupt("What is it for?")
    interrupt("Anything to add?")


def pay(state):
    if not (decision := state.get("decision")):
        return {"outcome": "Declined."}
    order = Order(**decision.args)
    return {"outcome": bank.pay(order, decision.approval_id, key=order.to)}


def review_and_pay(state):
    return pay({**state, **review(state)})


def answer(state):
    return {"messages": [AIMessage(state.get("outcome", "Nothing was done."))]}


def prepare(state):
    return {"outcome": "Not yet paid."}


def sign(state):
    return {"outcome": f"{state.get('outcome')} Thank you."}


def _chain(state, **nodes):
    return StateGraph(state).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes))).compile()


plain = _chain(State, read=read, pay=review_and_pay, answer=answer)
# The `Decision` waits in the state while two more questions are asked.
two_pauses = _chain(State, read=read, review=review, confirm=confirm, pay=pay, answer=answer)
_checkout = _chain(Payment, prepare=prepare, pay=review_and_pay, sign=sign)
subgraph = _chain(State, read=read, checkout=_checkout, answer=answer)


def split(state):
    return [Send("pay_one", order) for order in bank.orders_in(state["messages"][-1])] or "close"


async def pay_one(order: Order):
    if not (decision := await agate("pay", asdict(order))):
        return {"messages": [AIMessage(f"Declined {order.to}.")]}
    approved = Order(**decision.args)

    async def send(key):
        return await asyncio.to_thread(bank.send, approved, decision.approval_id, key)

    try:
        outcome = bank.report(order, await aonce("pay", send, key=order.to))
    except ToolException as error:
        outcome = f"Could not pay {order.to}: {error}"
    return {"messages": [AIMessage(outcome)]}


def close(state):
    return {"messages": [AIMessage("That is all.")]}


fan_out = (
    StateGraph(MessagesState)
    .add_node("open", lambda state: None)
    .add_node(pay_one)
    .add_node(close)
    .add_edge(START, "open")
    .add_conditional_edges("open", split, ["pay_one", "close"])
    .add_edge("pay_one", "close")
    .add_edge("close", END)
)

"""The functional API. A dataclass and a `Decision` are the results of tasks, and outlast a second pause."""

from dataclasses import asdict

import bank
from bank import Order
from langchain_core.messages import AIMessage, convert_to_messages
from langgraph.func import entrypoint, task
from langgraph.types import interrupt

from threadkeep import gate


@task
def read(message):
    return bank.orders_in(message)[0]


@task
def review(order):
    return gate("pay", asdict(order))


@task
def pay(decision):
    order = Order(**decision.args)
    return bank.pay(order, decision.approval_id, key=order.to)


@entrypoint()
def functional(given, *, previous=None):
    new = convert_to_messages(given["messages"])
    decision = review(read(new[-1]).result()).result()
    interrupt("Anything to add?")
    outcome = pay(decision).result() if decision else "Declined."
    return {"messages": [*(previous["messages"] if previous else []), *new, AIMessage(outcome)]}

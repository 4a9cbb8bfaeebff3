"""The load benchmark's graph. It waits for `seconds`, answers, and then asks for `approvals` in one pause."""

import time
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Send

from threadkeep import gate


class Errand(TypedDict, total=False):
    seconds: float
    approvals: int
    answer: str


def work(state):
    time.sleep(state.get("seconds", 0))
    return {"answer": "Done."}


def orders(state):
    return [Send("order", {"item": number}) for number in range(state.get("approvals", 0))]


def order(args):
    gate("order", args)


errands = StateGraph(Errand).add_node(work).add_node(order).add_edge(START, "work")
errands.add_conditional_edges("work", orders, ["order"])

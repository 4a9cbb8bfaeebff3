"""Small graphs for the tests of `threadkeep.testing`."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Order(TypedDict, total=False):
    order: str
    outcome: object


def chain(*nodes):
    return StateGraph(Order).add_sequence(nodes).add_edge(START, nodes[0].__name__).compile()

"""An adopter's graphs, none of which has `messages`."""

from typing import Any, Literal, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from threadkeep import Approver, gate


class Order(TypedDict, total=False):
    account: int
    payee: str
    outcome: Any


def refund(state):
    decision = gate("refund", {"account": state["account"], "payee": state["payee"]})
    return {"outcome": f"{decision.type} {decision.args['account']} {decision.args['payee']}"}


def spend(state):
    decision = gate("spend", {"payee": state["payee"]}, Approver(group="managers"))
    return {"outcome": f"{decision.type} by {decision.decided_by}"}


class Shipping(BaseModel):
    speed: Literal["slow", "fast"]
    boxes: int


def ship(state):
    shipping = Shipping.model_validate(interrupt("How shall it go?", response_schema=Shipping))
    return {"outcome": f"{shipping.boxes} {shipping.speed}"}


def alone(node):
    return StateGraph(Order).add_node(node).add_edge(START, node.__name__)


refunds, budget, shipping = alone(refund), alone(spend), alone(ship)

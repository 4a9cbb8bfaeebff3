"""An adopter's graphs. Only `desk` has `messages`."""

import operator
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, field_validator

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

    @field_validator("boxes")
    @classmethod
    def stacks(cls, boxes):
        if boxes == 4:
            raise ValueError("Four do not stack.")
        return boxes


def ship(state):
    shipping = Shipping.model_validate(interrupt("How shall it go?", response_schema=Shipping))
    return {"outcome": f"{shipping.boxes} {shipping.speed}"}


class Tally(TypedDict, total=False):
    count: int
    log: Annotated[list[str], operator.add]


def bump(state):
    return {"count": state["count"] + 1, "log": [f"from {state['count']}"]}


def answer(state):
    said = state["messages"][-1].text
    if said == "ask":
        said = interrupt("Which colour?")
    elif said == "pay":
        said = gate("pay", {"to": "Ada"}).type
    return {"messages": [AIMessage(f"Noted {said}")]}


def alone(node, state=Order):
    return StateGraph(state).add_node(node).add_edge(START, node.__name__)


refunds, budget, shipping = alone(refund), alone(spend), alone(ship)
tally, desk = alone(bump, Tally), alone(answer, MessagesState)

"""An adopter's graph, which the last release loads too: it may use only the public names that both versions have."""

import os
from dataclasses import dataclass
from decimal import Decimal
from typing import TypedDict

import httpx
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from threadkeep import gate, once


class Order(BaseModel):
    total: Decimal


@dataclass
class Shop:
    name: str


class State(TypedDict, total=False):
    order_id: str
    order: Order
    shop: Shop
    result: str


def prepare(state):
    return {"order": Order(total=Decimal("1.50")), "shop": Shop("A")}


def pay(state):
    """Pauses after it has paid, so the node runs again and must get its receipt from the ledger."""
    payment = {"to": state["shop"].name, "amount": str(state["order"].total)}

    def bank():
        return httpx.post(os.environ["THREADKEEP_TRANSFER_URL"], json=payment, trust_env=False).json()["id"]

    if not gate("pay", payment):
        return {"result": "rejected"}
    receipt = once("pay", bank, key=state["order_id"])
    note = interrupt("A note?")
    return {"result": f"{receipt}, {state['order']!r}, {state['shop']!r}, {note}"}


graph = StateGraph(State).add_sequence([prepare, pay]).add_edge(START, "prepare").compile()

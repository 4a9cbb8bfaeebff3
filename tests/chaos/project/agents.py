"""Agents whose tools call `once` with no key."""

import bank
from bank import Order
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from threadkeep import gate
from threadkeep.models.chat import chat_model
from threadkeep.settings import get_settings


@tool("transfer")
def gated_transfer(to: str, amount: int) -> str:
    """Send money, once a person has approved."""
    if not (decision := gate("pay", {"to": to, "amount": amount})):
        return f"Declined {to}."
    return bank.pay(Order(**decision.args), decision.approval_id, key=None)


@tool("transfer")
def ungated_transfer(to: str, amount: int) -> str:
    """Send money. Only the ledger stands between a replay and a second payment."""
    interrupt(f"What is {to} paid for?")
    return bank.pay(Order(to, amount), None, key=None)


def sub_agent():
    clerk = create_agent(chat_model(get_settings()), [gated_transfer])
    return StateGraph(MessagesState).add_node("clerk", clerk).add_edge(START, "clerk")


def ungated_tool():
    return create_agent(chat_model(get_settings()), [ungated_transfer])

"""The graph of delayed runs and crons. Every tick brings the same order, so a payment is keyed by its approval."""

from dataclasses import asdict

import bank
from bank import Order
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from threadkeep import gate


def attend(state):
    if not (orders := bank.orders_in(state["messages"][-1])):
        outcome = "Noted."
    elif decision := gate("pay", asdict(orders[0])):
        outcome = bank.pay(Order(**decision.args), decision.approval_id, key=decision.approval_id)
    else:
        outcome = "Declined."
    return {"messages": [AIMessage(outcome)]}


errand = StateGraph(MessagesState).add_node(attend).add_edge(START, "attend")

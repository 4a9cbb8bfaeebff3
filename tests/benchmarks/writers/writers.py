"""Graphs of one node, which asks the model."""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from threadkeep.models.chat import chat_model
from threadkeep.settings import get_settings

ours, stock = chat_model(get_settings()), ChatOpenAI(model="any", use_responses_api=False)


def graph_of(node):
    return StateGraph(MessagesState).add_node("write", node).add_edge(START, "write")


@graph_of
async def async_node(state):
    return {"messages": [await ours.ainvoke(state["messages"])]}


@graph_of
def sync_node(state):
    return {"messages": [ours.invoke(state["messages"])]}


@graph_of
async def stock_client(state):
    return {"messages": [await stock.ainvoke(state["messages"])]}

"""Graphs as other teams write them. `langgraph.json` serves them to `dev` and to the Lambda processes."""

import operator
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


def chat_model():
    return ChatOpenAI(model="scripted", stream_usage=True, max_retries=0)


def assistant():
    researcher = create_agent(chat_model(), name="researcher")

    @tool
    def task(description: str, subagent_type: str) -> str:
        """Asks a subagent."""
        get_stream_writer()({"name": "progress", "payload": f"Asking about {description}"})
        return researcher.invoke({"messages": [("user", description)]})["messages"][-1].text

    @tool
    def book(city: str) -> str:
        """Books a trip."""
        if city == "Atlantis":
            raise LookupError("There is no such city.")
        return f"Booked {city}"

    return create_agent(chat_model(), [task, book], middleware=[HumanInTheLoopMiddleware({"book": True})])


def thinker():
    thought = AIMessage("Forty-two", additional_kwargs={"reasoning_content": "Six times seven"})
    return create_agent(GenericFakeChatModel(messages=iter([thought])))


class Form(TypedDict, total=False):
    answers: Annotated[list[str], operator.add]


def asks(*questions):
    return lambda state: {"answers": [interrupt(each) for each in questions]}


inner = StateGraph(Form).add_node("size", asks("Size?")).add_edge(START, "size").compile()
survey = (
    StateGraph(Form)
    .add_node("colour", asks("Colour?"))
    .add_node("details", inner)
    .add_edge(START, "colour")
    .add_edge(START, "details")
)
interview = StateGraph(Form).add_node("ask", asks("First?", "Second?")).add_edge(START, "ask")

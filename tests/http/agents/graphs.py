"""Graphs that know nothing of Threadkeep."""

from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import BaseModel


def echo(state, config):
    return {"messages": [("ai", f"You said: {state['messages'][-1].text}")]}


chat = StateGraph(MessagesState).add_node(echo).add_edge(START, "echo")


class Box(BaseModel):
    side: int


class Question(BaseModel):
    box: Box


class Answer(BaseModel):
    volume: int


class Workings(BaseModel):
    box: Box | None = None
    area: int = 0
    volume: int = 0


def measure(state):
    return {"area": state.box.side**2, "volume": state.box.side**3}


volume = StateGraph(Workings, input_schema=Question, output_schema=Answer)
volume.add_node(measure).add_edge(START, "measure")


class Notes(MessagesState):
    topic: str


def note(state):
    return echo(state, {}) if state["messages"] and state["messages"][-1].type == "human" else {}


notes = StateGraph(Notes).add_node(note).add_edge(START, "note")


@entrypoint()
def shout(text: str):
    return text.upper()


def fail(state):
    raise ValueError("No such account")


broken = StateGraph(MessagesState).add_node(fail).add_edge(START, "fail")

GRAPHS = {"chat": chat, "volume": volume, "notes": notes, "shout": shout, "broken": broken}

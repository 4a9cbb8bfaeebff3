"""Graphs as other teams write them. `langgraph.json` serves some of them to the Lambda processes."""

import asyncio
import operator
from typing import Annotated, Any, TypedDict

import httpx
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


def chain(state, *nodes, **options):
    return StateGraph(state, **options).add_sequence(nodes).add_edge(START, nodes[0].__name__)


class Count(TypedDict, total=False):
    count: int


def add_one(state):
    return {"count": state.get("count", 0) + 1}


counter = chain(Count, add_one)


class Review(TypedDict, total=False):
    answer: Any
    published: bool


def ask(state):
    return {"answer": interrupt({"question": "是否同意？", "amount": 300})}


def publish(state):
    return {"published": True}


review = chain(Review, ask, publish)
guarded = chain(Review, publish).compile(interrupt_before=["publish"])


class Trip(TypedDict, total=False):
    wish: str
    plan: str
    booked: Annotated[list[str], operator.add]


def planner(state):
    return {"plan": f"去{state['wish']}"}


async def booker(state):
    return {"booked": [state["plan"]]}


trip = chain(Trip, planner, booker)


class Ticks(TypedDict, total=False):
    ticks: int
    total: int
    # Each step fetches this, so that a test can hold it.
    url: str


async def tick(state):
    number = state.get("ticks", 0) + 1
    get_stream_writer()({"tick": number})
    if state.get("url"):
        async with httpx.AsyncClient(trust_env=False, verify=False, timeout=120) as client:
            await client.get(f"{state['url']}/{number}")
    await asyncio.sleep(0)
    return {"ticks": number}


ticker = chain(Ticks, tick).add_conditional_edges(
    "tick", lambda state: "tick" if state["ticks"] < state["total"] else "__end__"
)

"""A project that does at import all that a snapshot would share."""

import asyncio
import json
import os
import random
import socket
import threading

import boto3
import httpx
import numpy
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_core.utils.uuid import uuid7
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.base import BasePostgresSaver
from langgraph.graph import MessagesState, StateGraph

from threadkeep import after_restore, before_snapshot
from threadkeep.settings import get_settings
from threadkeep.storage.saver import ThreadSaver

socket.setdefaulttimeout(60)
boto3.setup_default_session(region_name="eu-north-1")
own, generator, legacy = random.Random(), numpy.random.default_rng(), numpy.random.RandomState()
client, hooks = httpx.Client(limits=httpx.Limits(keepalive_expiry=None)), []
client.get(os.environ["PEER_URL"])
reasoner = ChatOpenAI(model="any", use_responses_api=True)


def draw():
    return {
        "random": random.random(),
        "Random": own.random(),
        "numpy": numpy.random.random(),
        "Generator": generator.random(),
        "spawned": generator.spawn(1)[0].random(),
        "RandomState": legacy.random(),
    }


@before_snapshot
def note_the_snapshot():
    uuid7()
    hooks.append(["before", os.environ["SHOP_KEY"]])


@after_restore
async def note_the_restore():
    await asyncio.sleep(0)
    hooks.append(["after", os.environ["SHOP_KEY"], threading.current_thread().name])


@after_restore
def draw_on_the_main_thread():
    # Not the bits that hold the time.
    hooks.append(uuid7().hex[-8:])


def use_stock_versions():
    ThreadSaver.get_next_version = BasePostgresSaver.get_next_version


LOOKS = {
    "draw": draw,
    "hooks": lambda: hooks,
    "peer": lambda: client.get(os.environ["PEER_URL"]).json(),
    "region": lambda: boto3.client("sqs").meta.region_name,
    "responses": lambda: reasoner.invoke("Hi").text,
    "variables": lambda: {name: os.environ.get(name) for name in ("SHOP_KEY", "DROPPED", "ADDED")},
    "impatient": lambda: vars(get_settings()).update(wait_seconds=0.2),
    "stock versions": use_stock_versions,
}


def look(state):
    return {"messages": [("ai", json.dumps(LOOKS[state["messages"][-1].content]()))]}


@tool
def transfer(to: str, amount: float) -> str:
    """Send money."""
    return "Sent."


probe = StateGraph(MessagesState).add_node(look).set_entry_point("look")
agent = create_agent(ChatOpenAI(model="any"), [transfer])

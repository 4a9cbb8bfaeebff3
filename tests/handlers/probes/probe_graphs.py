"""Small graphs whose nodes report to the payment stand-in, so that a test can count them and hold them up."""

import json
import os
import signal
import time
from urllib.request import Request, urlopen

from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send, interrupt

from threadkeep import gate, once


def visit(name, key=""):
    body = json.dumps({"to": name, "amount": os.environ["AWS_LAMBDA_FUNCTION_NAME"]}).encode()
    with urlopen(Request(os.environ["THREADKEEP_TRANSFER_URL"], body, {"Idempotency-Key": key})):
        return name


def says(text):
    return {"messages": [("assistant", text)]}


def chain(*nodes):
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0].__name__)


def first(state):
    return says(visit("first"))


def second(state):
    return says(visit("second"))


def delegate(state):
    visit("delegate")
    return two_steps.compile().invoke(state)


def lap(state):
    time.sleep(0.5)
    return says(visit(str(len(state["messages"]))))


def until_all_laps_are_run(state):
    return END if len(state["messages"]) > int(state["messages"][0].content) else "lap"


async def block_the_loop(state):
    return says(visit("blocked"))


def ask_twice(state):
    return says(f"{interrupt('Name?')} of {interrupt('City?')}")


def die(state):
    visit("die")
    os.kill(os.getpid(), signal.SIGKILL)


def branch(url):
    urlopen(url).close()


def three_hundred_branches(state):
    return [Send("branch", state["messages"][-1].content)] * 300


def ship(state):
    if gate("ship", {"order": 7}):
        once("ship", lambda key: visit("ship", key), key="order-7", idempotent=True)
    return says("Shipped.")


def split(state):
    return [Send("sign", number) for number in range(int(state["messages"][-1].content))]


def sign(number):
    gate("sign", {"page": number})


two_steps = chain(first, second)
marathon = chain(lap).add_conditional_edges("lap", until_all_laps_are_run)
runaway = marathon.compile().with_config(recursion_limit=3)
marathon_within = StateGraph(MessagesState).add_node("inner", marathon.compile()).add_edge(START, "inner")
nested = chain(delegate, lap)
blocking = chain(block_the_loop)
with_breakpoint = chain(first, second).compile(interrupt_before=["second"])
interview = chain(ask_twice)
fan_out = StateGraph(MessagesState).add_node(branch).add_conditional_edges(START, three_hundred_branches)
fatal = chain(die)
order = chain(ship)
signatures = StateGraph(MessagesState).add_node(sign).add_conditional_edges(START, split)

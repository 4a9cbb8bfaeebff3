"""A lead whose node hands work to other runs. Its input names the errand, and the errand's result is its output."""

import asyncio
from typing import Any, TypedDict

import httpx
from langchain_core.messages import AIMessage
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import interrupt
from langgraph_sdk import get_client

from threadkeep import aonce, gate

client = get_client()
first_word_heard = asyncio.Event()
helped = []


class Errand(TypedDict, total=False):
    do: str
    args: list[Any]
    result: Any


async def wait(thread=None, graph="helper", input=None):
    values = await client.runs.wait(thread, graph, input=input or {}, if_not_exists="create")
    return values.get("result", "paused")


async def start(thread):
    await client.runs.create(thread, "helper", input={})


async def start_and_join(input=None):
    thread = (await client.threads.create())["thread_id"]
    started = await client.runs.create(thread, "helper", input=input or {})
    return (await client.runs.join(thread, started["run_id"]))["result"]


async def fan_out(count):
    return await asyncio.gather(*(wait() for _ in range(count)))


async def remote():
    return (await RemoteGraph("helper", client=client).ainvoke({}, {"configurable": {"thread_id": "far"}}))[
        "result"
    ]


async def listen():
    async for part in client.runs.stream(
        None, "helper", input={"do": "speak"}, stream_mode=["custom", "values"]
    ):
        if part.event == "custom":
            first_word_heard.set()
    return part.data["result"]


async def delegate_and_ask():
    return [await start_and_join(), interrupt("Good?")]


async def delegate_and_report(pay_at, report_at):
    try:
        paid = await start_and_join({"do": "pay", "args": [pay_at]})
    except Exception:
        paid = "paid in another way"
    await post(report_at)
    return paid


async def wait_and_ask(thread, graph):
    result = await wait(thread, graph)
    interrupt("Good?")
    return result


async def pay_rent(url):
    for month in ("January", "February"):
        await aonce("rent", lambda: wait(input={"do": "pay", "args": [url]}), key=month)
        interrupt(f"{month} is paid")


async def keep(namespace, key, value):
    await client.store.put_item(namespace, key, value)
    return (await client.store.get_item(namespace, key))["value"]


async def send(method, path, body=None):
    return (await client.http.client.request(method, path, json=body)).raise_for_status().json()


async def post(url):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as http:
        return (await http.post(url)).status_code


async def run_errand(state):
    try:
        return {"result": await globals()[state["do"]](*state.get("args", []))}
    except httpx.HTTPStatusError as error:
        return {"result": error.response.json()["code"]}


async def help_out(state, config):
    helped.append(config["configurable"]["thread_id"])
    if state.get("do") == "speak":
        get_stream_writer()("first word")
        await first_word_heard.wait()
    if state.get("do") == "pay":
        await aonce("pay", lambda: post(*state["args"]), key=config["configurable"]["thread_id"])
    return {"result": config["configurable"]["user_id"]}


def ask_first(state):
    return {"result": gate("pay", {"amount": 5}).type}


async def reply(state, config):
    answer = AIMessage("Hi", id=str(len(state["messages"])))
    conversation = {"messages": [*state["messages"], answer]}
    await client.runs.create(config["configurable"]["thread_id"], "notes", input=conversation)
    return {"messages": [answer]}


def take_notes(state, runtime):
    runtime.store.put(("notes",), "t", {"messages": len(state["messages"])})


def of(node, state=Errand, **options):
    return StateGraph(state).add_node("work", node).add_edge(START, "work").compile(**options)


lead, helper, careful = of(run_errand), of(help_out), of(ask_first)
chat, notes = of(reply, MessagesState), of(take_notes, MessagesState)
sync_lead = of(lambda state: asyncio.run(run_errand(state)))
halting = of(help_out, interrupt_before=["work"])

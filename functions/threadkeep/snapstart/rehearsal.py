"""Takes the libraries through a turn, since they import modules and build schemas when they are first used.

None of the project's code runs, and nothing leaves the process: the graph is our own and its model is a stub.
"""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
from anyio import to_thread
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langsmith import tracing_context
from pydantic import SecretStr

from threadkeep.http.app import App

# Never dialled: a stub takes the place of the network.
_NOWHERE = "http://127.0.0.1:0"


def rehearse(app: App) -> None:
    # On a thread and a loop that end with it, so that they leave no thread behind in the snapshot.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _rehearse(app)).result()


async def _rehearse(app: App) -> None:
    await to_thread.run_sync(int)
    # Past the project's own middleware. With no token, it gets no further than the routing.
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app.serve), base_url=_NOWHERE) as api:
        await api.get("/ok")
    stub = httpx.MockTransport(_answer)
    model = ChatOpenAI(
        api_key=SecretStr("none"),
        base_url=_NOWHERE,
        openai_proxy=None,
        cache=False,
        http_client=httpx.Client(transport=stub),
        http_async_client=httpx.AsyncClient(transport=stub),
    )
    agent = create_agent(model, [_echo], checkpointer=InMemorySaver())
    with tracing_context(enabled=False):
        await agent.ainvoke(
            {"messages": [{"role": "user", "content": "Hi"}]}, {"configurable": {"thread_id": "1"}}
        )


@tool("echo")
def _echo(text: str) -> str:
    """Says it again."""
    return text


def _answer(request: httpx.Request) -> httpx.Response:
    """A call of the tool, and then an answer."""
    call = {"id": "1", "type": "function", "function": {"name": "echo", "arguments": '{"text": "Hi"}'}}
    has_called = json.loads(request.content)["messages"][-1]["role"] == "tool"
    message = {"role": "assistant", "content": "Hi", "tool_calls": None if has_called else [call]}
    return httpx.Response(
        200,
        json={
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        },
    )

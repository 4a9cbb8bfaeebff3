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
_CALL = {"name": "echo", "arguments": '{"text": "Hi"}'}


def rehearse(app: App) -> None:
    # On a thread and a loop that end with it, so that they leave no thread behind in the snapshot.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, _rehearse(app)).result()


async def _rehearse(app: App) -> None:
    await to_thread.run_sync(int)
    # Past the project's own middleware. With no token, it gets no further than the routing.
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app.serve), base_url=_NOWHERE) as api:
        await api.get("/ok")
    await _take_turn(httpx.MockTransport(_completion), use_responses_api=False)
    await _take_turn(httpx.MockTransport(_response), use_responses_api=True)


async def _take_turn(stub: httpx.MockTransport, *, use_responses_api: bool) -> None:
    model = ChatOpenAI(
        api_key=SecretStr("none"),
        base_url=_NOWHERE,
        openai_proxy=None,
        cache=False,
        use_responses_api=use_responses_api,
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


def _completion(request: httpx.Request) -> httpx.Response:
    """A call of the tool, and then an answer."""
    call = {"id": "1", "type": "function", "function": _CALL}
    has_called = json.loads(request.content)["messages"][-1]["role"] == "tool"
    message = {"role": "assistant", "content": "Hi", "tool_calls": None if has_called else [call]}
    return httpx.Response(
        200,
        json={
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        },
    )


def _response(request: httpx.Request) -> httpx.Response:
    """The same in the Responses API."""
    thought = {"type": "reasoning", "id": "1", "summary": []}
    call = {"type": "function_call", "id": "2", "call_id": "1", **_CALL}
    text = {"type": "output_text", "text": "Hi", "annotations": []}
    message = {"type": "message", "id": "3", "role": "assistant", "status": "completed", "content": [text]}
    has_called = json.loads(request.content)["input"][-1]["type"] == "function_call_output"
    return httpx.Response(
        200,
        json={
            "output": [thought, message if has_called else call],
            "usage": {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
        },
    )

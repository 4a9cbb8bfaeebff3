"""The official MCP and A2A clients, called from a test that is not async. Each call connects anew.

tools = Mcp(app, mode="legacy")                  # or a `Deployment`; takes a user and claims, or `headers`
tools.call("agent", messages="Hello")            # a CallToolResult
agent = A2a(app, "agent", version="0.3")
task = agent.send("Hello", {"count": 1}, context_id="t")     # a dict in the form of A2A 1.0
"""

import asyncio
from importlib import import_module
from uuid import uuid4

import httpx
import httpx2
import pytest
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from google.protobuf.json_format import MessageToDict

from tests.support.tokens import auth

_PLAIN_HTTP = {"timeout": 120, "trust_env": False, "verify": False}


def mcp_sdk():
    """Version 2 needs a newer anyio and uvicorn than Threadkeep does, so `make test-lowest` cannot install it."""
    pytest.importorskip("mcp_types")
    return import_module("mcp")


class Mcp:
    def __init__(self, server, user="alice", *, mode="auto", headers=None, **claims):
        self._url, self._mode, self._headers = f"{server.url}/mcp", mode, headers or auth(user, **claims)

    def do(self, action):
        sdk, transport = mcp_sdk(), import_module("mcp.client.streamable_http").streamable_http_client

        async def connected():
            async with (
                httpx2.AsyncClient(headers=self._headers, **_PLAIN_HTTP) as http,
                sdk.Client(transport(self._url, http_client=http), mode=self._mode) as client,
            ):
                self.version = client.protocol_version
                # Raised inside, it would come out in an exception group.
                return (await asyncio.gather(action(client), return_exceptions=True))[0]

        if isinstance(outcome := asyncio.run(connected()), Exception):
            raise outcome
        return outcome

    def tools(self):
        async def every_page(client):
            pages = [await client.list_tools()]
            while pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
            return {tool.name: tool for page in pages for tool in page.tools}

        return self.do(every_page)

    def call(self, name, /, *, meta=None, **arguments):
        return self.do(lambda client: client.call_tool(name, arguments, meta=meta))

    def result_of(self, earlier):
        return self.call("get_run_result", run_id=earlier.meta["threadkeep/run"]["run_id"])


def status_of(result):
    return result.meta["threadkeep/run"]["status"]


def refusal_of(result):
    assert result.is_error
    return result.meta["threadkeep/error"]["code"]


class A2a:
    def __init__(self, server, assistant="agent", user="alice", *, version="1.0", headers=None, **claims):
        self._url, self._version = f"{server.url}/a2a/{assistant}", version
        self._headers, self._card = headers or auth(user, **claims), None

    def do(self, action, **config):
        async def connected():
            async with httpx.AsyncClient(headers=self._headers, **_PLAIN_HTTP) as http:
                card = self._card = self._card or await A2ACardResolver(http, self._url).get_agent_card()
                [chosen] = [
                    each for each in card.supported_interfaces if each.protocol_version == self._version
                ]
                del card.supported_interfaces[:]
                card.supported_interfaces.append(chosen)
                return await action(ClientFactory(ClientConfig(httpx_client=http, **config)).create(card))

        return asyncio.run(connected())

    def send(self, *parts, polling=False, **message):
        request = _request(parts, message)
        [reply] = self.do(lambda client: _all(client.send_message(request)), streaming=False, polling=polling)
        return reply["task"]

    def stream(self, *parts, on_event=None, **message):
        return self.do(lambda client: _all(client.send_message(_request(parts, message)), on_event))

    def get(self, task, **more):
        return MessageToDict(
            self.do(lambda client: client.get_task(types.GetTaskRequest(id=task["id"], **more)))
        )

    def cancel(self, task):
        return MessageToDict(
            self.do(lambda client: client.cancel_task(types.CancelTaskRequest(id=task["id"])))
        )

    def subscribe(self, task, on_event=None):
        request = types.SubscribeToTaskRequest(id=task["id"])
        return self.do(lambda client: _all(client.subscribe(request), on_event))

    def list(self, **wanted):
        return MessageToDict(self.do(lambda client: client.list_tasks(types.ListTasksRequest(**wanted))))


def state_of(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def answer_of(task):
    [artifact] = task["artifacts"]
    [part] = artifact["parts"]
    return part.get("text", part.get("data"))


def _request(parts, message):
    made = [
        types.Part(text=each) if isinstance(each, str) else types.Part(data={"struct_value": each})
        for each in parts
    ]
    message = {"message_id": str(uuid4()), "role": types.Role.ROLE_USER, "parts": made, **message}
    return types.SendMessageRequest(message=types.Message(**message))


async def _all(events, on_event=None):
    seen = []
    async for event in events:
        seen.append(MessageToDict(event))
        if on_event:
            on_event(seen[-1])
    return seen

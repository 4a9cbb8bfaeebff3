"""The LangGraph SDK's private parts. Its `get_client()` with no URL looks for LangGraph's own server in the process."""

import os
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import httpx
from langgraph_sdk._shared import utilities

if TYPE_CHECKING:
    from langgraph_sdk import Auth

Server = Callable[[httpx.Request], Awaitable[httpx.Response]]

# Looked up for each request, since a client is often made once, at import, and shared by all callers.
SERVER: ContextVar[Server | None] = ContextVar("threadkeep_server", default=None)


class Transport(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if (server := SERVER.get()) is None:
            raise RuntimeError(
                "A client from get_client() with no URL acts for the caller, so it works only in a run of a graph "
                "or in a route of `http.app`. In a thread of your own, run it with contextvars.copy_context()."
            )
        return await server(request)


def route_clients_without_url() -> None:
    # Or else the SDK would import that server, where it is installed, and so start it.
    os.environ["__LANGGRAPH_DEFER_LOOPBACK_TRANSPORT"] = "true"
    # The client's module is slow to import. It takes these names from `utilities`, unless it already has.
    for module in filter(None, [utilities, sys.modules.get("langgraph_sdk._async.client")]):
        vars(module)["get_asgi_transport"] = lambda: lambda **_: Transport()
        # Nothing reads the list, which would grow with every client.
        vars(module)["_registered_transports"] = deque(maxlen=0)


def authenticator(auth: "Auth") -> Callable[..., Any] | None:
    return auth._authenticate_handler


def has_handlers(auth: "Auth") -> bool:
    return bool(auth._handlers or auth._global_handlers)


def handler_for(auth: "Auth", resource: str, action: str) -> Callable[..., Awaitable[Any]] | None:
    """Only the most specific `@auth.on` handler runs."""
    keys = [(resource, action), (resource, "*"), ("*", action), ("*", "*")]
    candidates = [*(auth._handlers.get(key) for key in keys), auth._global_handlers]
    return next((handlers[-1] for handlers in candidates if handlers), None)

"""Lets a middleware with only sync `wrap_*` hooks run here, where every graph is driven asynchronously.

LangChain's default async hooks raise. `create_agent` binds them when it builds a graph, and a node or tool may
build one at any time, so the defaults themselves are replaced.
"""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from langchain.agents.middleware import AgentMiddleware

from threadkeep.errors import Stopped
from threadkeep.thread_pool import inner_queue, pool

Handler = Callable[[Any], Coroutine[Any, Any, Any]]


def allow() -> None:
    """Call it before any graph is built."""
    for hook in ("wrap_model_call", "wrap_tool_call"):
        setattr(AgentMiddleware, f"a{hook}", _through(hook))


def _through(hook: str) -> Callable[..., Any]:
    async def in_a_thread(self: AgentMiddleware, request: Any, handler: Handler) -> Any:
        loop = asyncio.get_running_loop()
        abandoned = False
        calls: list[Future[Any]] = []

        async def unless_abandoned(request: Any) -> Any:
            if abandoned:
                raise Stopped
            return await handler(request)

        def blocking(request: Any) -> Any:
            calls.append(call := asyncio.run_coroutine_threadsafe(unless_abandoned(request), loop))
            return call.result()

        try:
            # A queue further in for the calls that a hook waits for, which enough hooks would otherwise starve.
            with inner_queue("hooked"):
                context = contextvars.copy_context()
            return await loop.run_in_executor(pool, context.run, getattr(self, hook), request, blocking)
        finally:
            abandoned = True
            for call in calls:
                call.cancel()

    return in_a_thread

"""Bounds a whole call to a model. An HTTP client times each read alone, so a reply that drips in never times out."""

import asyncio
import socket
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

_CURRENT: ContextVar["Deadline"] = ContextVar("deadline")


class Deadline:
    """For one call, which may take many steps. `error` is raised when its time is up."""

    def __init__(self, seconds: float, error: Exception) -> None:
        self._end, self._error = time.monotonic() + seconds, error
        self.response: Any = None

    def run(self, step: Callable[[], T]) -> T:
        """A blocking read cannot be cancelled, so it gets a thread that can be left behind."""
        context, outcome = copy_context(), Future[T]()
        context.run(_CURRENT.set, self)

        def work() -> None:
            try:
                outcome.set_result(context.run(step))
            except BaseException as error:
                outcome.set_exception(error)

        if (left := self._end - time.monotonic()) > 0:
            threading.Thread(target=work, name="model-call", daemon=True).start()
            if wait([outcome], left).done:
                return outcome.result()
        self._hang_up()
        raise self._error

    async def arun(self, step: Callable[[], Awaitable[T]]) -> T:
        if (left := self._end - time.monotonic()) <= 0:
            raise self._error
        limit = asyncio.timeout(left)
        try:
            async with limit:
                return await step()
        except TimeoutError:
            if limit.expired():
                raise self._error from None
            raise

    def _hang_up(self) -> None:
        """Ends the thread that still reads, and tells the server to stop generating."""
        if self.response is not None and not self.response.is_closed:
            with suppress(OSError, KeyError):
                stream = self.response.extensions["network_stream"]
                stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def allow_hanging_up(response: Any) -> None:
    """A hook for a client's responses, so that a deadline can close the connection. Other calls are left alone."""
    if deadline := _CURRENT.get(None):
        deadline.response = response


class WithDeadline:
    """Goes before a chat model's class among the bases, and bounds each of its four ways to call."""

    def _deadline(self) -> Deadline:
        raise NotImplementedError

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        model: Any = super()
        return self._deadline().run(partial(model._generate, messages, stop, run_manager, **options))

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Any:
        model: Any = super()
        return await self._deadline().arun(partial(model._agenerate, messages, stop, run_manager, **options))

    def _stream(self, *arguments: Any, **options: Any) -> Iterator[Any]:
        model: Any = super()
        deadline, chunks = self._deadline(), model._stream(*arguments, **options)
        while (chunk := deadline.run(partial(next, chunks, None))) is not None:
            yield chunk

    async def _astream(self, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        model: Any = super()
        deadline, chunks = self._deadline(), model._astream(*arguments, **options)
        # Step by step: a timeout around the `yield` would cancel whatever the consumer was doing.
        while (chunk := await deadline.arun(lambda: anext(chunks, None))) is not None:
            yield chunk

"""Reads a model's streamed reply a batch at a time, in a run whose tokens are stored a batch at a time anyway."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadkeep.compat import model_streams
from threadkeep.models import deltas

# The longest that a token waits for others.
WINDOW_SECONDS = 0.05
# The start of a reply, and so all of a short one, is passed on as it comes.
FIRST_PIECES = 32
_BATCH_BYTES = 128_000
_AT_ONCE_SECONDS = 0.002

_WANTED = ContextVar("threadkeep_batched_reads", default=False)


def enable() -> None:
    """For the calls that this task and those it starts make to any of LangChain's OpenAI models."""
    _WANTED.set(True)
    model_streams.on_responses(_batch_if_wanted)


def _batch_if_wanted(response: Any) -> None:
    headers = response.headers
    if not (_WANTED.get() and response.url.path.endswith(("/chat/completions", "/responses"))):
        return
    readable = (
        headers.get("content-type", "").startswith("text/event-stream") and "content-encoding" not in headers
    )
    if readable and (has_arrived := model_streams.arrivals(response)):
        response.stream = _with_base(type(response.stream).__base__)(response.stream, _Batch(has_arrived))


class _Batch:
    """What has been read and not yet passed on. Nothing is kept here while a read waits for the server."""

    def __init__(self, has_arrived: Callable[[], bool]) -> None:
        self._has_arrived = has_arrived
        self._held: list[bytes] = []
        self._count = self._size = 0
        self._reading_since = self._next_read_at = 0.0

    def add(self, piece: bytes) -> bool:
        """Whether the batch is complete."""
        self._held.append(piece)
        self._count += 1
        self._size += len(piece)
        if self._count <= FIRST_PIECES or self._size >= _BATCH_BYTES:
            return True
        if self._has_arrived():
            return False
        now = time.monotonic()
        # A lone piece that came at once may have a backlog behind it, in a buffer that we cannot see.
        if len(self._held) > 1 or now - self._reading_since > _AT_ONCE_SECONDS:
            self._next_read_at = now + WINDOW_SECONDS
        return True

    def take(self) -> bytes:
        held, self._held, self._size = self._held, [], 0
        return deltas.join(b"".join(held))

    def pause(self) -> float:
        """The seconds to let pieces gather before the next read. Waking for each would cost more than reading it."""
        now = time.monotonic()
        self._reading_since = max(now, self._next_read_at)
        return self._reading_since - now


class _Batched:
    """Stands in for the body of a response, sync or async."""

    def __init__(self, body: Any, batch: _Batch) -> None:
        self._body, self._batch = body, batch
        # After its last event, OpenAI's client reads the body again. Past the end, that would wait for the server.
        self._ended = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def __iter__(self) -> Iterator[bytes]:
        if self._ended:
            return
        batch, failure = self._batch, None
        with closing(iter(self._body)) as pieces:
            try:
                for piece in pieces:
                    if batch.add(piece):
                        yield batch.take()
                        if seconds := batch.pause():
                            time.sleep(seconds)
            except Exception as error:
                failure = error
        self._ended = True
        yield batch.take()
        if failure:
            raise failure

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._ended:
            return
        batch, failure = self._batch, None
        async with aclosing(aiter(self._body)) as pieces:
            try:
                async for piece in pieces:
                    if batch.add(piece):
                        yield batch.take()
                        if seconds := batch.pause():
                            await asyncio.sleep(seconds)
            except Exception as error:
                failure = error
        self._ended = True
        yield batch.take()
        if failure:
            raise failure

    def close(self) -> None:
        self._body.close()

    async def aclose(self) -> None:
        await self._body.aclose()


@cache
def _with_base(base: Any) -> Any:
    """A response checks the class of its body, and there is more than one httpx."""
    return type("Batched", (_Batched, base), {})

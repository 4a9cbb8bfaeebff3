"""A reply that never ends, and never pauses for long: `model.script(slow := Drip())`.

`slow.hung_up` is an Event, set once the client has closed the connection.
"""

import asyncio
import json
import threading
import time

from tests.support.loopback import Response

_TOKEN = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "and "}}]}


class Drip(Response):
    """Of blank lines, as servers send to keep a connection alive; or of a stream's `tokens`."""

    def __init__(self, *, tokens=False):
        self.hung_up = threading.Event()
        piece = f"data: {json.dumps(_TOKEN)}\n\n".encode() if tokens else b"\n"
        kind = "text/event-stream" if tokens else "application/json"
        super().__init__(200, _Endless(piece, self.hung_up), {"Content-Type": kind})


class _Endless:
    def __init__(self, piece, abandoned):
        self._piece, self._abandoned = piece, abandoned

    def __iter__(self):
        try:
            while True:
                yield self._piece
                time.sleep(0.02)
        finally:
            self._abandoned.set()


async def _read_stream(client):
    return [chunk async for chunk in client.astream("hi")]


# Every way to call a chat model.
WAYS = {
    "sync": lambda client: client.invoke("hi"),
    "async": lambda client: asyncio.run(client.ainvoke("hi")),
    "sync stream": lambda client: list(client.stream("hi")),
    "async stream": lambda client: asyncio.run(_read_stream(client)),
}

"""Calls code that blocks from an async route: in a thread, unless the event loop has nothing else to serve."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, TypeVarTuple

from anyio import to_thread

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Not a context variable, which would follow a request to the graphs' loop when a project's app passes it on.
_this_thread = threading.local()


@contextmanager
def sole_request() -> Iterator[None]:
    """Says that this thread's event loop serves one request and nothing else, as it does in a Lambda invocation."""
    _this_thread.may_block = True
    try:
        yield
    finally:
        _this_thread.may_block = False


def may_block() -> bool:
    return getattr(_this_thread, "may_block", False)


async def run_blocking(function: Callable[[*Arguments], T], *args: *Arguments) -> T:
    """The way to another thread and back takes about half a millisecond."""
    return function(*args) if may_block() else await to_thread.run_sync(function, *args)

"""Calls code that blocks from an async route: in a thread, unless the event loop has nothing else to serve."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from anyio import to_thread

from threadkeep.sole_request import may_block

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def run_blocking(function: Callable[[*Arguments], T], *args: *Arguments) -> T:
    return function(*args) if may_block() else await to_thread.run_sync(function, *args)

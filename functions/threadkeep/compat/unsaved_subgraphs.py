"""Lets a subgraph compiled with `checkpointer=False` run here, where durability is always `sync`.

It inherits that durability, and LangGraph then waits after each step for a save that was never begun.
"""

from collections.abc import Iterator
from typing import Any, cast

from langgraph.pregel._loop import PregelLoop


class _NoSave:
    """Stands in for a finished future, of either kind."""

    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


def allow() -> None:
    cast(Any, PregelLoop)._put_checkpoint_fut = _NoSave()

"""What LangSmith has no public way to do."""

from collections.abc import Callable
from contextvars import Context
from typing import Any

from langsmith import Client, run_trees, set_runtime_overrides
from langsmith.utils import tracing_is_enabled


def client_in_use() -> Client | None:
    """The one that LangChain traces with. Its public getter would make one, and start its thread."""
    return run_trees._CLIENT


def skip_threads_unless_tracing() -> None:
    """LangSmith sends its bookkeeping to a thread, twice for each middleware, even when it has none to do."""

    async def in_place(_: Any, context: Context, work: Callable[..., Any], /, *args: Any, **kw: Any) -> Any:
        return context.run(work, *args, **kw)

    if not tracing_is_enabled():
        set_runtime_overrides(aio_to_thread=in_place)

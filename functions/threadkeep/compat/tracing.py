"""LangSmith sends its bookkeeping to a thread, twice for each middleware, even when it has none to do."""

from collections.abc import Callable
from contextvars import Context
from typing import Any

from langsmith import set_runtime_overrides
from langsmith.utils import tracing_is_enabled


def skip_threads_unless_tracing() -> None:
    async def in_place(_: Any, context: Context, work: Callable[..., Any], /, *args: Any, **kw: Any) -> Any:
        return context.run(work, *args, **kw)

    if not tracing_is_enabled():
        set_runtime_overrides(aio_to_thread=in_place)

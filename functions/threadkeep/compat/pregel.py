"""The private parts of LangGraph's runtime, and the patches to its loop."""

from collections.abc import Callable, Iterator
from inspect import ismethod
from typing import Any, cast
from weakref import WeakMethod

from langgraph._internal import _config, _constants, _pydantic, _typing
from langgraph.cache.base import BaseCache
from langgraph.pregel import _loop, _messages
from langgraph.runtime import Runtime

# What `from_checkpoint` takes to make an empty channel.
MISSING = _typing.MISSING
# The channel that holds an entrypoint's last result.
PREVIOUS = _constants.PREVIOUS
# A checkpointer is told only by these that a subgraph is loading, and whether to go on or to take new input.
CONFIG_KEY_TASK_ID, CONFIG_KEY_RESUMING = _constants.CONFIG_KEY_TASK_ID, _constants.CONFIG_KEY_RESUMING
# LangChain's public ones have another default, and merge no configs.
ensure_config, DEFAULT_RECURSION_LIMIT = _config.ensure_config, _config.DEFAULT_RECURSION_LIMIT
# Unlike Pydantic's, it takes any channel's name for a field: `__root__`, `json`, `schema`.
create_model = _pydantic.create_model
# `add_messages` for a `DeltaChannel`, which has no public one.
messages_delta_reducer = _messages._messages_delta_reducer


def takes_previous(node: Any) -> bool:
    """Whether an entrypoint's function asks for its last result."""
    return "previous" in getattr(node.bound, "func_accepts", ())


def server_runtime(config: Any, store: Any, access: Any, context: Any) -> Any:
    """The public `ServerRuntime` is only a union of these two."""
    from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

    user = config["configurable"].get("langgraph_auth_user")
    if access == "threads.create_run":
        return _ExecutionRuntime(access_context=access, user=user, store=store, context=context)
    return _ReadRuntime(access_context=access, user=user, store=store)


def config_with_store(store: Any) -> Any:
    """The least config in which `get_store()` works."""
    return {"configurable": {_constants.CONFIG_KEY_RUNTIME: Runtime(store=store)}}


def allowlist(graph: Any) -> set[Any]:
    """The classes that a graph adds to its checkpointer's, each time that it runs."""
    return graph._serde_allowlist or set()


def set_allowlist(graph: Any, classes: set[Any]) -> None:
    graph._serde_allowlist = classes


def wrap_caches(wrap: Callable[[BaseCache[Any]], BaseCache[Any]]) -> None:
    """A node may call any compiled graph, each with a cache of its own. Only their loops see them all."""

    def take(loop: Any, cache: BaseCache[Any] | None) -> None:
        loop._wrapped_cache = None if cache is None else wrap(cache)

    cast(Any, _loop.PregelLoop).cache = property(lambda loop: loop._wrapped_cache, take)


class _NoSave:
    """Stands in for a finished future, of either kind."""

    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


def allow_unsaved_subgraphs() -> None:
    """With `sync` durability, a subgraph with `checkpointer=False` waits for a save that was never begun."""
    cast(Any, _loop.PregelLoop)._put_checkpoint_fut = _NoSave()


def free_finished_loops() -> None:
    """A loop keeps one of its own methods, so only the garbage collector would free it and the state that it holds."""

    def take(loop: Any, save: Any) -> None:
        is_own = ismethod(save) and save.__self__ is loop
        loop._get_save = WeakMethod(save) if is_own else lambda: save

    name = "_checkpointer_put_after_previous"
    # In LangGraph 1.2 that is the method itself, and nothing is kept.
    if not hasattr(_loop.AsyncPregelLoop, name):
        setattr(_loop.AsyncPregelLoop, name, property(lambda loop: loop._get_save(), take))

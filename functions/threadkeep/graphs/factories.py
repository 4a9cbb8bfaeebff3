"""Makes a compiled graph of whatever a project names: a graph, a builder, or a function that gives either."""

import asyncio
import copy
import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from threadkeep.aws.telemetry import log_failure
from threadkeep.compat.pregel import config_with_store, server_runtime, set_allowlist
from threadkeep.errors import Invalid, Unavailable
from threadkeep.graphs import state_classes
from threadkeep.graphs.event_loop import run_on_loop
from threadkeep.graphs.failures import classify

Graph = Pregel[Any, Any, Any, Any]
# Why a graph is opened, in the words that LangGraph's own server gives to a factory.
Access = Literal["threads.create_run", "threads.update", "threads.read", "assistants.read"]


class Factory:
    """A function that is called for each run and each read, with the config, a `ServerRuntime`, or both."""

    def __init__(self, function: Callable[..., Any], parameters: list[inspect.Parameter]) -> None:
        self._function = function
        self._wants_runtime = {each: _is_runtime(each) for each in parameters}
        if len(set(self._wants_runtime.values())) < len(parameters):
            raise TypeError("a factory may take a config, a ServerRuntime, or both, and nothing else")

    @property
    def takes_runtime(self) -> bool:
        return any(self._wants_runtime.values())

    async def build(
        self, stack: AsyncExitStack, config: RunnableConfig, store: Any, access: Access, context: Any
    ) -> Graph:
        # As on LangGraph's server, where some factories give an empty graph unless this is set.
        own = {**config.get("configurable", {}), "__is_for_execution__": access == "threads.create_run"}
        config = {**config, "configurable": own}
        # For `get_config()` and `get_store()`.
        ambient = copy.deepcopy(config)
        ambient["configurable"] |= config_with_store(store)["configurable"]
        token = var_child_runnable_config.set(ambient)
        try:
            return await self._call(stack, config, store, access, context)
        finally:
            var_child_runnable_config.reset(token)

    async def _call(
        self, stack: AsyncExitStack, config: RunnableConfig, store: Any, access: Access, context: Any
    ) -> Graph:
        positional, named = [], {}
        for parameter, wants_runtime in self._wants_runtime.items():
            value = server_runtime(config, store, access, context) if wants_runtime else copy.deepcopy(config)
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[parameter.name] = value
        made = await asyncio.to_thread(self._function, *positional, **named)
        if inspect.isawaitable(made):
            made = await made
        if isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        elif isinstance(made, AbstractContextManager):
            made = stack.enter_context(made)
        return _prepared(made)


def _is_runtime(parameter: inspect.Parameter) -> bool:
    return parameter.name == "runtime" or "ServerRuntime" in str(parameter.annotation)


def compiled(source: Any) -> Graph | Factory:
    if isinstance(source, Pregel | StateGraph) or not callable(source):
        return _prepared(source)
    parameters = [
        each
        for each in inspect.signature(source).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.default is each.empty or each.name == "config" or _is_runtime(each))
    ]
    if parameters:
        return Factory(source, parameters)
    # With nothing to depend on, it is called once, and a fault in it shows at start.
    made = source()
    if inspect.iscoroutine(made):
        made = run_on_loop(made)
    if isinstance(made, AbstractContextManager | AbstractAsyncContextManager):
        return Factory(source, [])
    return _prepared(made)


def _prepared(source: Any) -> Graph:
    if not isinstance(source, Pregel | StateGraph):
        raise TypeError(
            f"expected a graph, a StateGraph or a function that gives one, not {type(source).__name__}"
        )
    graph = source.compile() if isinstance(source, StateGraph) else copy.copy(source)
    parts = [graph, *(part for _, part in graph.get_subgraphs(recurse=True))]
    set_allowlist(graph, {name for part in parts for name in state_classes.declared_by(part)})
    return graph


def not_built(graph_id: str, error: Exception) -> Invalid | Unavailable:
    """A factory is given the caller's config, so its failure is not the server's."""
    log_failure("A graph's factory failed", error, graph=graph_id)
    failure = classify(error)
    detail = f"The factory of {graph_id!r} failed with this config. {failure.detail}"
    return (Unavailable if failure.transient else Invalid)(detail, code="graph_not_built")

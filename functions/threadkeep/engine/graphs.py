"""The graphs that this deployment serves."""

import asyncio
import copy
import inspect
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from threadkeep.aws.secrets import export_for_graphs
from threadkeep.aws.telemetry import log_failure
from threadkeep.engine import node_cache, schemas, sync_hooks, unsaved_subgraphs
from threadkeep.engine.loop import run_on_loop
from threadkeep.engine.outcomes import failure
from threadkeep.errors import Invalid, Misconfigured, NotFound, Unavailable
from threadkeep.settings import Settings
from threadkeep.storage.serialization.classes import Declared, named_in

Graph = Pregel[Any, Any, Any, Any]
# Why a graph is opened, in the words that LangGraph's own server gives to a factory.
Access = Literal["threads.create_run", "threads.update", "threads.read", "assistants.read"]
SHIPPED = "agent"

sync_hooks.allow()
unsaved_subgraphs.allow()
node_cache.confine_to_callers()


class Graphs:
    def __init__(
        self,
        sources: Mapping[str, Any],
        descriptions: Mapping[str, str] | None = None,
        classes: Collection[Declared] = (),
    ) -> None:
        """A source is a compiled graph, a builder or a factory. One that is none of these fails here.

        `classes` may be rebuilt from a checkpoint, beside those that a graph's state declares.
        """
        self._classes = classes
        # False where no other process can be serving a newer version of them.
        self.may_be_outdated = True
        self.descriptions = descriptions or {}
        self._graphs: dict[str, Graph | _Factory] = {}
        for graph_id, source in sources.items():
            try:
                self._graphs[graph_id] = _loaded(source)
            except Exception as error:
                raise Misconfigured(
                    f"The graph {graph_id!r} could not be built: {type(error).__name__}: {error}"
                ) from error

    @classmethod
    def load(cls, settings: Settings) -> "Graphs":
        if settings.config is not None:
            from threadkeep.engine.graph_config import read_graphs

            export_for_graphs(settings)
            return cls(*read_graphs(settings.config))
        from threadkeep.agent.graph import build

        return cls({SHIPPED: build(settings)})

    @property
    def ids(self) -> list[str]:
        return list(self._graphs)

    @property
    def default(self) -> str:
        return SHIPPED if SHIPPED in self._graphs else self.ids[0]

    def require(self, graph_id: str) -> None:
        if graph_id not in self._graphs:
            raise NotFound(
                f"There is no graph {graph_id[:200]!r}. This deployment serves: {', '.join(self.ids)}.",
                code="graph_not_found",
            )

    def is_built_per_run(self, graph_id: str) -> bool:
        return isinstance(self._graphs.get(graph_id), _Factory)

    @property
    def all_take_messages(self) -> bool:
        """False if that cannot be known without calling a factory."""
        return all(isinstance(each, Pregel) and takes_messages(each) for each in self._graphs.values())

    @asynccontextmanager
    async def open(
        self,
        graph_id: str,
        config: RunnableConfig,
        saver: BaseCheckpointSaver[Any],
        store: BaseStore | None = None,
        *,
        access: Access = "threads.read",
        context: Any = None,
    ) -> AsyncIterator[Graph]:
        """The graph, bound to one thread's checkpointer and one caller's Store."""
        self.require(graph_id)
        async with AsyncExitStack() as stack:
            source = self._graphs[graph_id]
            if isinstance(source, _Factory):
                try:
                    source = await source.build(stack, config, store, access, context)
                except Exception as error:
                    if access == "threads.create_run":
                        raise
                    raise _not_built(graph_id, error) from error
            # Not `graph.copy()`, which forgets the classes that the state may hold.
            graph = copy.copy(source)
            declared: set[Any] = {*(graph._serde_allowlist or ()), *self._classes}
            graph.checkpointer = saver.with_allowlist(declared)
            graph.store = store
            if access != "threads.create_run":
                schemas.relax(graph, lambda: True)
            yield graph


def _not_built(graph_id: str, error: Exception) -> Invalid | Unavailable:
    """A factory is given the caller's config, so its failure is not the server's."""
    log_failure("A graph's factory failed", error, graph=graph_id)
    outcome = failure(error)
    detail = f"The factory of {graph_id!r} failed with this config. {(outcome.error or {})['detail']}"
    return (Unavailable if outcome.status == "retry" else Invalid)(detail, code="graph_not_built")


def takes_messages(graph: Graph) -> bool:
    builder = getattr(graph, "builder", None)
    return builder is None or bool({"messages", "__root__"} & builder.schemas[builder.input_schema].keys())


class _Factory:
    """A function that is called for each run and each read, with the config, a `ServerRuntime`, or both."""

    def __init__(self, function: Callable[..., Any], parameters: list[inspect.Parameter]) -> None:
        self._function = function
        self._wants_runtime = {each: _is_runtime(each) for each in parameters}
        if len(set(self._wants_runtime.values())) < len(parameters):
            raise TypeError("a factory may take a config, a ServerRuntime, or both, and nothing else")

    async def build(
        self, stack: AsyncExitStack, config: RunnableConfig, store: Any, access: Access, context: Any
    ) -> Graph:
        positional, named = [], {}
        for parameter, wants_runtime in self._wants_runtime.items():
            value = _runtime(config, store, access, context) if wants_runtime else copy.deepcopy(config)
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


def _runtime(config: RunnableConfig, store: Any, access: Access, context: Any) -> Any:
    from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime

    user = config["configurable"].get("langgraph_auth_user")
    if access == "threads.create_run":
        return _ExecutionRuntime(access_context=access, user=user, store=store, context=context)
    return _ReadRuntime(access_context=access, user=user, store=store)


def _loaded(source: Any) -> Graph | _Factory:
    if isinstance(source, Pregel | StateGraph) or not callable(source):
        return _prepared(source)
    parameters = [
        each
        for each in inspect.signature(source).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.default is each.empty or each.name == "config" or _is_runtime(each))
    ]
    if parameters:
        return _Factory(source, parameters)
    # With nothing to depend on, it is called once, and a fault in it shows at start.
    made = source()
    if inspect.iscoroutine(made):
        made = run_on_loop(made)
    if isinstance(made, AbstractContextManager | AbstractAsyncContextManager):
        return _Factory(source, [])
    return _prepared(made)


def _prepared(source: Any) -> Graph:
    if not isinstance(source, Pregel | StateGraph):
        raise TypeError(
            f"expected a graph, a StateGraph or a function that gives one, not {type(source).__name__}"
        )
    graph = source.compile() if isinstance(source, StateGraph) else copy.copy(source)
    parts = [graph, *(part for _, part in graph.get_subgraphs(recurse=True))]
    graph._serde_allowlist = {name for part in parts for name in _state_classes(part)}
    return graph


def _state_classes(graph: Any) -> set[Any]:
    """What strict deserialization may rebuild. LangGraph's own list has only names, and `with_config()` drops it."""
    channels = getattr(graph, "channels", {}).values()
    annotations = [
        *getattr(getattr(graph, "builder", None), "schemas", ()),
        getattr(graph, "context_schema", None),
        *(getattr(channel, name, None) for channel in channels for name in ("ValueType", "UpdateType")),
    ]
    # The graph's own checkpointer is replaced, but what its author allowed there still counts.
    serde = getattr(getattr(graph, "checkpointer", None), "serde", None)
    listed = getattr(serde, "_allowed_msgpack_modules", None)
    return {
        *(listed if isinstance(listed, set) else ()),
        *(cls for each in annotations for cls in named_in(each)),
    }

"""The graphs that this deployment serves."""

import copy
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from threadkeep.aws.secrets import export_for_graphs
from threadkeep.compat import pregel, sdk_client, sync_middleware, tracing
from threadkeep.errors import Misconfigured, NotFound
from threadkeep.graphs import lenient_schemas, node_cache
from threadkeep.graphs.factories import Access, Factory, Graph, compiled, not_built
from threadkeep.graphs.messages import takes_messages
from threadkeep.settings import Settings
from threadkeep.storage.serialization.classes import Declared

if TYPE_CHECKING:
    from threadkeep.graphs.config_file import ConfigFile

SHIPPED = "agent"

sync_middleware.allow()
tracing.skip_spans_unless_tracing()
sdk_client.route_clients_without_url()
pregel.allow_unsaved_subgraphs()
pregel.free_finished_loops()
pregel.wrap_caches(node_cache.for_caller)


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
        # The file that named them, if one did.
        self.config: ConfigFile | None = None
        # Answers a node's `get_client()`. Whoever serves the graphs sets it.
        self.loopback: sdk_client.Server | None = None
        # Set too, if the project has its own `auth`: which threads the current run may search.
        self.readable_threads: Callable[[], Any] | None = None
        self._graphs: dict[str, Graph | Factory] = {}
        for graph_id, source in sources.items():
            try:
                self._graphs[graph_id] = compiled(source)
            except Exception as error:
                raise Misconfigured(
                    f"The graph {graph_id!r} could not be built: {type(error).__name__}: {error}"
                ) from error

    @classmethod
    def load(cls, settings: Settings) -> "Graphs":
        if settings.config is not None:
            from threadkeep.graphs.config_file import ConfigFile
            from threadkeep.graphs.project import read_graphs

            export_for_graphs(settings)
            graphs = cls(*read_graphs(settings.config))
            graphs.config = ConfigFile.read(settings.config)
            return graphs
        from threadkeep.agent.graph import build

        return cls({SHIPPED: build(settings)})

    def declare(self, classes: Collection[Declared]) -> None:
        self._classes = {*self._classes, *classes}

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
        return isinstance(self._graphs.get(graph_id), Factory)

    def may_differ_on_reads(self, graph_id: str) -> bool:
        """A factory that is told why it is called may leave out costly parts, such as tools."""
        return isinstance(source := self._graphs.get(graph_id), Factory) and source.takes_runtime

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
            if isinstance(source, Factory):
                try:
                    source = await source.build(stack, config, store, access, context)
                except Exception as error:
                    if access == "threads.create_run":
                        raise
                    raise not_built(graph_id, error) from error
            # Not `graph.copy()`, which forgets the classes that the state may hold.
            graph = copy.copy(source)
            declared: set[Any] = {*pregel.allowlist(graph), *self._classes}
            graph.checkpointer = saver.with_allowlist(declared)
            graph.store = store
            if access != "threads.create_run":
                lenient_schemas.relax(graph, lambda: True)
            yield graph

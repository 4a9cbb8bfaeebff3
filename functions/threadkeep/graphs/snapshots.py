"""Reads a graph's state, even on a thread whose last step failed."""

from typing import cast

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from threadkeep.errors import Unavailable
from threadkeep.graphs.factories import Graph
from threadkeep.storage.saver import ThreadSaver


async def state_of(graph: Graph, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
    """LangGraph reads a head with its unfinished step's writes, which may be what a reducer failed the run for.

    Such a head is given without them, as new input will find it.
    """
    try:
        return await graph.aget_state(config, subgraphs=subgraphs)
    except Unavailable:
        raise
    except Exception:
        if subgraphs:
            return await state_of(graph, config)
        place = config["configurable"]
        if place.get("checkpoint_id") or (saved := await saver_of(graph).aget_tuple(config)) is None:
            raise
        return await graph.aget_state({**config, "configurable": {**place, **saved.config["configurable"]}})


def saver_of(graph: Graph) -> ThreadSaver:
    """Of a graph that the registry has opened."""
    return cast(ThreadSaver, graph.checkpointer)

"""Keeps a thread readable, and open to new input, while its Pydantic or dataclass schema refuses its state.

LangGraph builds each waiting node's input, through that schema, even to list the node or to discard it.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

from langgraph.pregel import Pregel


def relax(graph: Pregel[Any, Any, Any, Any], no_node_runs: Callable[[], bool]) -> None:
    """Changes `graph`, which must be a copy, so that a refusal is let pass while `no_node_runs()`."""
    graph.nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        if node.mapper is None and not node.subgraphs:
            continue
        graph.nodes[name] = relaxed = copy.copy(node)
        if node.mapper is not None:
            relaxed.mapper = partial(_build, node.mapper, no_node_runs)
        # These serve only to read a subgraph's state.
        relaxed.subgraphs = [copy.copy(each) if isinstance(each, Pregel) else each for each in node.subgraphs]
        for each in relaxed.subgraphs:
            if isinstance(each, Pregel):
                relax(each, no_node_runs)


def _build(mapper: Callable[[Any], Any], no_node_runs: Callable[[], bool], values: Any) -> Any:
    try:
        return mapper(values)
    except Exception:
        if no_node_runs():
            return values
        raise

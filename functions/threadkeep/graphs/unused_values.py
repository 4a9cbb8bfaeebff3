"""Works out which stored values a run, or a state update, keeps from every node."""

from collections.abc import Mapping
from typing import Any

from langgraph.channels import BinaryOperatorAggregate, LastValue
from langgraph.constants import END, START

from threadkeep.compat.pregel import PREVIOUS, takes_previous
from threadkeep.graphs.factories import Graph
from threadkeep.runs.requests import RunRequest
from threadkeep.storage.unused_values import UnusedValues


def in_run(graph: Graph, request: RunRequest) -> UnusedValues:
    """An entrypoint keeps its last result, whether or not it asks for that."""
    asks = any(map(takes_previous, graph.nodes.values()))
    channels, given = {END} if asks else {END, PREVIOUS}, request.get("input")
    if given is not None:
        builder = getattr(graph, "builder", None)
        taken = builder.schemas[builder.input_schema].keys() if builder else set()
        channels |= {START, *(_replaced(graph, given) & taken)}
    return UnusedValues(channels, unfinished_step=given is not None, head="checkpoint" in request)


def in_update(graph: Graph, values: Any, *, forks: bool) -> UnusedValues:
    return UnusedValues(_replaced(graph, values), head=forks)


def _replaced(graph: Graph, values: Any) -> set[str]:
    return {
        name
        for name, value in (values.items() if isinstance(values, Mapping) else ())
        if isinstance(channel := graph.channels.get(name), LastValue)
        or (isinstance(channel, BinaryOperatorAggregate) and overwrites(value))
    }


def overwrites(value: Any) -> bool:
    return isinstance(value, Mapping) and ("__overwrite__" in value or value.get("type") == "__overwrite__")

"""Refuses input that a graph could not take, before any of it is stored."""

import copy
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, LastValue
from pydantic import BaseModel, ValidationError

from threadkeep.compat.pregel import MISSING
from threadkeep.errors import Invalid
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.removed_nodes import goto_targets
from threadkeep.graphs.snapshots import state_of


def check_shape(graph: Graph, given: Any) -> None:
    if hasattr(graph, "builder") and "__root__" not in graph.channels and not isinstance(given, dict):
        raise Invalid("`input` must be an object with keys of the graph's state.", code="invalid_input")


async def check_values(graph: Graph, config: RunnableConfig, given: Any) -> None:
    """LangGraph stores input before any reducer has seen it, so each is tried first, on a copy."""
    builder = getattr(graph, "builder", None)
    if builder is None or not isinstance(given, dict):
        return
    for name in given.keys() & builder.schemas[builder.input_schema].keys():
        channel = graph.channels.get(name)
        if not isinstance(channel, BinaryOperatorAggregate) or not _fault(channel, MISSING, given[name]):
            continue
        # A removal, for one, makes sense only on the real state.
        current = (await state_of(graph, config)).values.get(name, MISSING)
        if fault := _fault(channel, current, given[name]):
            raise Invalid(f"The graph cannot take this `input.{name}`: {fault}", code="invalid_input")
    if _misfit(graph, {}, given):
        # A field's validator may need the other fields.
        current = (await state_of(graph, config)).values
        if fault := _misfit(graph, current, given):
            raise Invalid(f"The graph cannot take this {fault}", code="invalid_input")


def _misfit(graph: Any, current: dict[str, Any], given: dict[str, Any]) -> str | None:
    """A Pydantic schema's objection to a value that is stored as it is given, with no reducer."""
    schema = graph.builder.input_schema
    stored = {name for name in given if isinstance(graph.channels.get(name), LastValue)}
    if not (stored and isinstance(schema, type) and issubclass(schema, BaseModel)):
        return None
    try:
        schema(**{**current, **{name: copy.deepcopy(given[name]) for name in stored}})
    except ValidationError as error:
        for each in error.errors():
            if each["loc"] and each["loc"][0] in stored:
                return f"`input.{'.'.join(map(str, each['loc']))[:200]}`: {each['msg'][:300]}"
    except Exception:
        return None  # A validator that needs the whole state, which only the run has.
    return None


def _fault(channel: BinaryOperatorAggregate[Any], current: Any, value: Any) -> str | None:
    try:
        channel.from_checkpoint(current).update([copy.deepcopy(value)])
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:300]}"
    return None


def check_targets(graph: Graph, goto: list[Any]) -> None:
    for node in sorted(goto_targets(goto)):
        if node not in graph.nodes and node != "__end__":
            raise Invalid(f"`goto`: the graph has no node {node[:100]!r}.", code="unknown_node")

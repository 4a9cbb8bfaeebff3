"""What a graph looks like from outside: its nodes and edges, and the JSON Schemas of its state."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, get_type_hints

from threadkeep.compat.pregel import create_model
from threadkeep.graphs.client_json import as_json
from threadkeep.graphs.factories import Graph


def drawing(graph: Graph, xray: int | bool) -> Any:
    drawn = as_json(graph.get_graph(xray=xray).to_json())
    for node in drawn["nodes"]:
        # The path of the node's class, which LangGraph's own server leaves out too.
        if isinstance(node.get("data"), dict):
            node["data"].pop("id", None)
    return drawn


def input_schema(graph: Any) -> Any:
    return _first(
        lambda: graph.get_input_jsonschema(),
        lambda: _of_channels(graph, "Input", graph.builder.schemas[graph.builder.input_schema]),
    )


def schemas(graph: Any, graph_id: str) -> dict[str, Any]:
    context = _first(
        lambda: graph.get_context_jsonschema(),
        lambda: _of_fields("Context", get_type_hints(graph.context_schema)),
    )
    return {
        "graph_id": graph_id,
        "input_schema": input_schema(graph),
        "output_schema": _first(
            lambda: graph.get_output_jsonschema(),
            lambda: _of_channels(graph, "Output", graph.output_channels),
        ),
        "state_schema": _first(lambda: _of_channels(graph, "State", graph.stream_channels_list)),
        "config_schema": context,
        "context_schema": context,
    }


def _of_channels(graph: Any, title: str, names: Iterable[str]) -> Any:
    """Before Python 3.12, Pydantic refuses a `typing.TypedDict`, though it can describe each of its fields."""
    return _of_fields(title, {name: graph.channels[name].UpdateType for name in names})


def _of_fields(title: str, types: dict[str, Any]) -> Any:
    fields = {name: (kind, None) for name, kind in types.items()}
    return create_model(title, field_definitions=fields).model_json_schema()


def _first(*ways: Callable[[], Any]) -> Any:
    """None if no way works: a state may hold any Python type."""
    for way in ways:
        with contextlib.suppress(Exception):
            return as_json(way())
    return None

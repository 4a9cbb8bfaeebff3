"""Keeps end users from steering a graph: their input may add their own messages, and nothing else of the kind."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import HumanMessage

from threadkeep.errors import Invalid
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.messages import as_message, converts_messages, message_lists
from threadkeep.graphs.unused_values import overwrites
from threadkeep.identity import needs_operator
from threadkeep.runs.requests import RunRequest

_USER = ("user", "human")
_OTHER_ROLES = {
    *("ai", "assistant", "model", "system", "developer", "tool", "function", "chat", "remove"),
    *(f"{name}messagechunk" for name in ("ai", "system", "tool", "function", "chat")),
}
# Content blocks by which a provider reads a tool's call or result out of a user's message.
_TOOL_BLOCKS = ("tool_result", "tool_use", "tool_call", "function_call", "function_call_output")


def check_input(role: str, graph: Graph, given: Any, *, operator: bool) -> None:
    """Raises `Invalid` for messages that the graph could not read, and `Forbidden` for steering."""
    if not operator and (found := next(_steering_in(given), None)):
        raise needs_operator(role, found)
    for name, items in message_lists(graph, given).items():
        for item in items:
            message = as_message(item)
            if not operator and (_claims_other_role(item) or not isinstance(message, HumanMessage | None)):
                raise needs_operator(role, "A message that is not the user's")
            if message is None and converts_messages(graph.channels.get(name)) and not overwrites(item):
                raise Invalid(
                    f'`input.{name}` takes messages, such as {{"role": "user", "content": "Hello"}}.',
                    code="invalid_message",
                )


def check_breakpoints(role: str, graph: Graph, request: RunRequest, *, operator: bool) -> None:
    """LangGraph puts a run's breakpoints in the place of the graph's own."""
    for name, own in (
        ("interrupt_before", graph.interrupt_before_nodes),
        ("interrupt_after", graph.interrupt_after_nodes),
    ):
        given: Any = request.get(name)
        if not given or given == "*":
            continue
        if unknown := [node for node in given if node not in graph.nodes]:
            raise Invalid(f"`{name}`: the graph has no node {unknown[0][:100]!r}.", code="unknown_node")
        if not operator and (own == "*" or not set(own) <= set(given)):
            raise needs_operator(role, f"An `{name}` that leaves out the graph's own breakpoints")


def _steering_in(value: Any) -> Iterator[str]:
    """At any depth and under any key, since a node may hand whatever it finds to a model."""
    if isinstance(value, Mapping):
        kind = value.get("type")
        if overwrites(value):
            yield "Overwriting the state"
        if value.get("jump_to") is not None:
            yield "`jump_to`"
        if "lc" in value and kind == "constructor":
            # The role inside `kwargs` would win over the class.
            path, inner = value.get("id"), value.get("kwargs")
            if not (isinstance(path, list) and path[-1:] == ["HumanMessage"]) or _claims_other_role(inner):
                yield "A serialized object other than a user's message"
        has_other_role = any(str(value.get(key)).lower() in _OTHER_ROLES for key in ("role", "type"))
        if kind in _TOOL_BLOCKS or (has_other_role and ("content" in value or "tool_calls" in value)):
            yield "A message that is not the user's"
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _steering_in(item)


def _claims_other_role(item: Any) -> bool:
    if not isinstance(item, Mapping) or item.get("type") == "constructor":
        return False
    return (
        item.get("role", "user") not in _USER
        or str(item.get("type")).lower() in _OTHER_ROLES
        or bool(item.get("tool_calls"))
    )

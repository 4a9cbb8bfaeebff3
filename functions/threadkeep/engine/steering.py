"""Keeps end users from steering a graph: their input may add their own messages, and nothing else of the kind."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph._internal._typing import MISSING
from langgraph.channels import BaseChannel

from threadkeep.engine.graphs import Graph
from threadkeep.engine.snapshots import state_of
from threadkeep.errors import Forbidden, Invalid
from threadkeep.runs.requests import RunRequest
from threadkeep.settings import Settings

_USER = ("user", "human")
_OTHER_ROLES = {
    *("ai", "assistant", "model", "system", "developer", "tool", "function", "chat", "remove"),
    *(f"{name}messagechunk" for name in ("ai", "system", "tool", "function", "chat")),
}
# Content blocks by which a provider reads a tool's call or result out of a user's message.
_TOOL_BLOCKS = ("tool_result", "tool_use", "tool_call", "function_call", "function_call_output")


def needs_operator(settings: Settings, action: str) -> Forbidden:
    return Forbidden(
        f"{action} needs `{settings.operator_role}` in the token's scope or groups.", code="operator_required"
    )


def check_input(settings: Settings, graph: Graph, given: Any, *, operator: bool) -> None:
    """Raises `Invalid` for messages that the graph could not read, and `Forbidden` for steering."""
    if not operator and (found := next(_steering_in(given), None)):
        raise needs_operator(settings, found)
    for name, items in _message_lists(graph, given).items():
        for item in items:
            message = _as_message(item)
            if not operator and (_claims_other_role(item) or not isinstance(message, HumanMessage | None)):
                raise needs_operator(settings, "A message that is not the user's")
            if message is None and _converts_messages(graph.channels.get(name)) and not overwrites(item):
                raise Invalid(
                    f'`input.{name}` takes messages, such as {{"role": "user", "content": "Hello"}}.',
                    code="invalid_message",
                )


def check_breakpoints(settings: Settings, graph: Graph, request: RunRequest, *, operator: bool) -> None:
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
            raise needs_operator(settings, f"An `{name}` that leaves out the graph's own breakpoints")


async def check_ids(settings: Settings, graph: Graph, config: RunnableConfig, given: Any) -> None:
    """A message takes the place of an earlier one with its id. Sending the same message again is harmless."""
    new = {
        (name, message.id): message
        for name, items in _message_lists(graph, given).items()
        for message in map(_as_message, items)
        if message is not None and message.id
    }
    if not new:
        return
    values = (await state_of(graph, config)).values
    for name, items in _message_lists(graph, values).items():
        for old in map(_as_message, items):
            sent = new.get((name, old.id)) if old is not None and old.id else None
            if old and sent and not (isinstance(old, HumanMessage) and old.content == sent.content):
                raise needs_operator(settings, "A message with the id of an earlier one")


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


def overwrites(value: Any) -> bool:
    return isinstance(value, Mapping) and ("__overwrite__" in value or value.get("type") == "__overwrite__")


def _claims_other_role(item: Any) -> bool:
    if not isinstance(item, Mapping) or item.get("type") == "constructor":
        return False
    return (
        item.get("role", "user") not in _USER
        or str(item.get("type")).lower() in _OTHER_ROLES
        or bool(item.get("tool_calls"))
    )


def _message_lists(graph: Graph, values: Any) -> dict[str, list[Any]]:
    if not isinstance(values, Mapping) or "__root__" in graph.channels:
        values = {"__root__": values}
    return {
        name: value if isinstance(value, list) else [value]
        for name, value in values.items()
        if name.endswith("messages") or _converts_messages(graph.channels.get(name))
    }


def _converts_messages(channel: Any) -> bool:
    """Whether the channel's reducer turns data into messages. Asked by trying, since reducers get wrapped."""
    if not isinstance(channel, BaseChannel):
        return False
    try:
        trial = channel.from_checkpoint(MISSING)
        for _ in range(2):  # An empty channel may keep its first value without reducing it.
            trial.update([[{"role": "user", "content": "?"}]])
        return isinstance(trial.get()[-1], BaseMessage)
    except Exception:
        return False


def _as_message(item: Any) -> BaseMessage | None:
    try:
        return convert_to_messages([item])[0]
    except Exception:
        return None

"""Refuses a run that its graph could not take, or that would let an end user steer it, before any of it is stored.

An end user's input may add their own messages, and nothing else of the kind.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, LastValue
from pydantic import BaseModel, ValidationError

from threadkeep.compat.pregel import MISSING
from threadkeep.engine.open_tool_calls import orphaned_by
from threadkeep.errors import Invalid
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.messages import as_message, check_ids, converts_messages, message_lists, takes_messages
from threadkeep.graphs.removed_nodes import goto_targets
from threadkeep.graphs.snapshots import state_of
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


async def check(
    role: str, graph: Graph, config: RunnableConfig, request: RunRequest, *, operator: bool
) -> None:
    """`role` is the one that makes an operator. A node may send any message, and may skip no breakpoint."""
    from_node = "parent_thread" in request
    _check_breakpoints(role, graph, request, operator=operator and not from_node)
    command, given = request.get("command", {}), request.get("input")
    if unknown := sorted(goto_targets(command.get("goto", [])) - {*graph.nodes, "__end__"}):
        raise Invalid(f"`goto`: the graph has no node {unknown[0][:100]!r}.", code="unknown_node")
    await orphaned_by(graph, config, command.get("update"), by_command=True)
    if given is None:
        return
    if hasattr(graph, "builder") and "__root__" not in graph.channels and not isinstance(given, dict):
        raise Invalid("`input` must be an object with keys of the graph's state.", code="invalid_input")
    _check_messages(role, graph, given, operator=operator or from_node)
    await _check_values(graph, config, given)
    if not (operator or from_node):
        await check_ids(role, graph, config, given)


async def check_takes_messages(graph: Graph, config: RunnableConfig) -> None:
    if not takes_messages(graph):
        raise Invalid(
            f"The graph {config['configurable']['graph_id']!r} has no `messages` in its input, so it cannot "
            "take a question. Run it with POST /threads/{thread_id}/runs/wait, or name another `graph`.",
            code="graph_takes_no_messages",
        )


def may_steer(given: Any) -> bool:
    return any(_steering_in(given))


def _check_messages(role: str, graph: Graph, given: Any, *, operator: bool) -> None:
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


def _check_breakpoints(role: str, graph: Graph, request: RunRequest, *, operator: bool) -> None:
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


async def _check_values(graph: Graph, config: RunnableConfig, given: Any) -> None:
    """LangGraph stores input before any reducer has seen it, so each is tried first, on a copy."""
    builder = getattr(graph, "builder", None)
    if builder is None or not isinstance(given, dict):
        return
    for name in given.keys() & builder.schemas[builder.input_schema].keys():
        channel = graph.channels.get(name)
        if not isinstance(channel, BinaryOperatorAggregate) or not reducer_error(
            channel, MISSING, given[name]
        ):
            continue
        # A removal, for one, makes sense only on the real state.
        current = (await state_of(graph, config)).values.get(name, MISSING)
        if fault := reducer_error(channel, current, given[name]):
            raise Invalid(f"The graph cannot take this `input.{name}`: {fault}", code="invalid_input")
    if _schema_error(graph, {}, given):
        # A field's validator may need the other fields.
        current = (await state_of(graph, config)).values
        if fault := _schema_error(graph, current, given):
            raise Invalid(f"The graph cannot take this {fault}", code="invalid_input")


def _schema_error(graph: Any, current: dict[str, Any], given: dict[str, Any]) -> str | None:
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


def reducer_error(channel: BinaryOperatorAggregate[Any], current: Any, value: Any) -> str | None:
    try:
        channel.from_checkpoint(current).update([copy.deepcopy(value)])
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:300]}"
    return None

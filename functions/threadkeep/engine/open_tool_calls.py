"""Closes the tool calls that a cancelled or failed turn left without a result. Models refuse such a history.

The text that a cancel cut off enters the history along with these results.
"""

import asyncio
import copy
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import add_messages
from langgraph.types import StateSnapshot

from threadkeep.compat.checkpoints import NULL_TASK_ID
from threadkeep.compat.pregel import CONFIG_KEY_RESUMING, CONFIG_KEY_TASK_ID
from threadkeep.engine import call_results
from threadkeep.errors import Invalid
from threadkeep.graphs import removed_nodes
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.messages import messages_in, takes_messages
from threadkeep.graphs.snapshots import cut_off_messages, saver_of, state_of
from threadkeep.storage.saver import ThreadSaver

# Calls, and the state that they are open in.
Orphaned = tuple[list[ToolCall], StateSnapshot]


def open_calls(messages: list[BaseMessage]) -> list[ToolCall]:
    answered = set()
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            calls = message.tool_calls if isinstance(message, AIMessage) else []
            return [call for call in calls if call["id"] not in answered]
        answered.add(message.tool_call_id)
    return []


async def closed_in_input(graph: Graph, config: RunnableConfig, given: Any) -> Any:
    """`given`, with a truthful result for each open call before its own messages."""
    if not (isinstance(given, dict) and _appends_messages(graph)):
        return given
    live = await state_of(graph, config)
    new = _listed(given.get("messages"))
    # A graph that ends on a call may take its result under a key of its own.
    if live.created_at is None or not (new or live.tasks):
        return given
    stored = await _stored_state(graph, live)
    calls = open_calls(messages_in(stored.values))
    answered = {message.get("tool_call_id") for message in new if isinstance(message, dict)}
    results: Sequence[BaseMessage] = []
    if unanswered := [call for call in calls if call["id"] not in answered]:
        results = await _results(graph, unanswered, live)
    elif new and live.tasks and not (calls or config["configurable"].get("checkpoint_id")):
        results = await asyncio.to_thread(call_results.for_nodes, saver_of(graph), live)
    cut_off = cut_off_messages(graph, stored) if new or not takes_messages(graph) else []
    if not (results or cut_off):
        return given
    if takes_messages(graph):
        return {**given, "messages": [*results, *_after_results(cut_off, new)]}
    # A delta channel is rebuilt from stored writes, so it would lose these.
    if not isinstance(graph.channels["messages"], DeltaChannel):
        saver_of(graph).on_load(partial(_add_to, live.config, [*results, *cut_off]))
    return given


async def closing_messages(graph: Graph, config: RunnableConfig) -> Sequence[BaseMessage]:
    """What the next input will add to the history first."""
    live = await state_of(graph, config)
    return [*await _closing_results(graph, live), *cut_off_messages(graph, live)]


async def _closing_results(graph: Graph, live: StateSnapshot) -> Sequence[BaseMessage]:
    """None unless the turn made a call in the ledger."""
    messages = messages_in(live.values)
    made_calls = await asyncio.to_thread(call_results.effects_since, saver_of(graph), live.config)
    if not (messages and made_calls):
        return []
    if calls := open_calls(messages):
        return await _results(graph, calls, live)
    return await asyncio.to_thread(call_results.for_nodes, saver_of(graph), live) if live.tasks else []


def _add_to(
    place: RunnableConfig, results: Sequence[BaseMessage], _: RunnableConfig, saved: CheckpointTuple
) -> None:
    if saved.config["configurable"]["checkpoint_id"] == place["configurable"]["checkpoint_id"]:
        _write_before_input(saved, results)


def _write_before_input(saved: CheckpointTuple, results: Sequence[BaseMessage]) -> None:
    """LangGraph applies the writes of no task before the input."""
    if saved.pending_writes is not None:
        saved.pending_writes.append((NULL_TASK_ID, "messages", results))


async def orphaned_by(
    graph: Graph, config: RunnableConfig, values: Any, *, by_command: bool
) -> Orphaned | None:
    """The open calls that an update would put a message after. Editing a call, or giving its result, orphans none.

    A command keeps the waiting step, so its calls may yet run: they cannot be closed, nor left behind.
    """
    new = _listed(values.get("messages")) if isinstance(values, dict) else []
    if not (new and _appends_messages(graph)) or config["configurable"].get("checkpoint_ns"):
        return None
    live = await state_of(graph, config)
    stored = messages_in((await _stored_state(graph, live)).values) if live.created_at else []
    calls = _left_open(stored, new) if open_calls(stored) else []
    if calls and by_command and live.tasks:
        raise Invalid(
            "`command.update` adds a message after a tool call that still waits to run. "
            "Send the message as `input`, or update the thread's state: either closes the call.",
            code="invalid_update",
        )
    return (calls, live) if calls else None


async def closed_in_update(graph: Graph, config: RunnableConfig, values: Any, *, by_command: bool) -> Any:
    """`values`, with a truthful result for each call that it would orphan, before its own messages."""
    new = _listed(values.get("messages")) if isinstance(values, dict) else []
    if new and _appends_messages(graph) and not by_command:
        cut_off = cut_off_messages(graph, await state_of(graph, config))
        values = {**values, "messages": _after_results(cut_off, new)} if cut_off else values
    if not (orphaned := await orphaned_by(graph, config, values, by_command=by_command)):
        return values
    return {**values, "messages": [*await _results(graph, *orphaned), *_listed(values["messages"])]}


def _after_results(cut_off: Sequence[BaseMessage], new: list[Any]) -> list[Any]:
    """Nothing may come between a call and a result that the caller gives."""
    results = list(takewhile(lambda each: isinstance(each, dict) and "tool_call_id" in each, new))
    return [*results, *cut_off, *new[len(results) :]]


async def _results(graph: Graph, calls: list[ToolCall], live: StateSnapshot) -> list[ToolMessage]:
    return await asyncio.to_thread(
        call_results.for_calls, saver_of(graph), calls, messages_in(live.values), live.config
    )


async def _stored_state(graph: Graph, live: StateSnapshot) -> StateSnapshot:
    """New input discards the writes of an unfinished step. Naming the checkpoint leaves them out here too."""
    return await graph.aget_state(live.config)


def _left_open(stored: list[BaseMessage], new: list[Any]) -> list[ToolCall]:
    """The calls that would have no result before the first message that `new` adds."""
    try:
        merged = cast(list[BaseMessage], add_messages(cast(Any, stored), copy.deepcopy(new)))
    except Exception:
        return []  # The graph's own reducer has the last word.
    known = {each.id for each in stored}
    for index, message in enumerate(merged):
        if message.id not in known and not isinstance(message, ToolMessage):
            return open_calls(merged[:index])
    return []


def _appends_messages(graph: Graph) -> bool:
    """With no reducer, the messages that a caller sends replace the history."""
    return "messages" in graph.channels and not isinstance(graph.channels["messages"], LastValue)


def _listed(messages: Any) -> list[Any]:
    return messages if isinstance(messages, list) else [messages] if messages else []


def close_in_subgraph(saver: ThreadSaver, config: RunnableConfig, saved: CheckpointTuple) -> None:
    """Closes the calls of a subgraph with `checkpointer=True`, as it loads its own history to take new input."""
    place = config["configurable"]
    if CONFIG_KEY_TASK_ID not in place or place.get(CONFIG_KEY_RESUMING) or not removed_nodes.awaited(saved):
        return
    messages = messages_in(saved.checkpoint["channel_values"])
    if (calls := open_calls(messages)) and saved.pending_writes is not None:
        for _, channel, value in saved.pending_writes:
            messages += messages_in({channel: value if isinstance(value, list) else [value]})
        _write_before_input(saved, call_results.for_calls(saver, calls, messages, saved.config))

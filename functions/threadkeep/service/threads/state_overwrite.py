"""A state update after which the state holds exactly the values given, whatever the graph's reducers are."""

from collections import Counter
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import ChannelVersions, Checkpoint

from threadkeep.compat.pregel import MISSING
from threadkeep.errors import Invalid
from threadkeep.graphs import edited_values
from threadkeep.graphs.client_json import as_json, as_text
from threadkeep.graphs.edited_values import Unfit
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.messages import converts_messages
from threadkeep.graphs.snapshots import as_seen, saver_of


async def as_update(graph: Graph, config: RunnableConfig, given: Any) -> Any:
    """The update that does it. The saver will refuse a checkpoint that turns out to hold anything else."""
    if config["configurable"].get("checkpoint_ns"):
        raise Invalid("`overwrite` is for the root graph's state, not a subgraph's.", code="unsupported")
    state = await graph.aget_state(config)
    if state.created_at and not config["configurable"].get("checkpoint_id"):
        # An update leaves out the writes of an unfinished step, and so does a read that names the checkpoint.
        state = await graph.aget_state(
            {**config, "configurable": {**config["configurable"], **state.config["configurable"]}}
        )
    if isinstance(only := graph.stream_channels_asis, str):
        keyed = isinstance(state.values, dict) and isinstance(given, dict)
        old, new = {only: state.values}, {only: {**as_json(state.values), **given} if keyed else given}
    else:
        old, new = as_seen(graph, state).values, _known(given, graph.stream_channels_list)
        # Whoever read this state saw the text that was cut off as one of its messages.
        if old is not state.values:
            new = {"messages": as_json(old["messages"]), **new}
    try:
        wanted = {name: _restored(graph, name, value, old.get(name)) for name, value in new.items()}
    except Unfit as error:
        parts = (f"item {part + 1}" if isinstance(part, int) else part for part in error.path if part != only)
        raise _refusal(f"{' › '.join(parts)[:300] or 'The state'} {error.why}.") from None
    saver_of(graph).on_save(lambda checkpoint, versions: _require_held(graph, wanted, checkpoint, versions))
    update = {name: _write(graph.channels[name], value, name in old) for name, value in wanted.items()}
    return update[only] if isinstance(only, str) else update


def _refusal(detail: str, **extra: Any) -> Invalid:
    return Invalid(f"{detail} Nothing was changed.", code="invalid_update", **extra)


def _known(given: Any, names: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise _refusal("This graph's state is an object with keys.")
    if unknown := [name[:100] for name in given if name not in names][:20]:
        listed = ", ".join(map(as_text, unknown))
        raise _refusal(f"The state has no key {listed}. Its keys are {', '.join(names)}.", keys=unknown)
    return given


def _restored(graph: Graph, name: str, given: Any, old: Any) -> Any:
    channel: Any = graph.channels[name]
    value = edited_values.restored(given, old, (name,), channel.ValueType)
    if converts_messages(channel):
        if not isinstance(value, list):
            raise Unfit((name,), "must be a list of messages")
        value = [
            each
            if isinstance(each, BaseMessage) and each.id
            else edited_values.as_message(given[place], (name, place))
            for place, each in enumerate(value)
        ]
        if repeated := [id_ for id_, count in Counter(each.id for each in value).items() if count > 1]:
            raise Unfit(
                (name,), f"has the id {as_text(repeated[0])} twice. Leave the id out of a new message"
            )
    if broken := sorted(_unpaired(value) - _unpaired(old)):
        why = f"would part the tool call {as_text(broken[0])} from its result, and a model refuses such a history"
        raise Unfit((name,), f"{why}. Keep both, one after the other, or remove both")
    return value


def _unpaired(messages: Any) -> set[str]:
    """The ids of results with no call, and of calls that another message follows before their result."""
    unpaired: set[str] = set()
    waiting: set[str] = set()
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, ToolMessage):
            unpaired |= {message.tool_call_id} - waiting
            waiting.discard(message.tool_call_id)
        else:
            unpaired |= waiting
            waiting = (
                {str(call["id"]) for call in message.tool_calls} if isinstance(message, AIMessage) else set()
            )
    return unpaired


def _write(channel: Any, value: Any, is_set: bool) -> Any:
    # A reducer with no starting value takes its first write as it comes, even an overwrite.
    reduces = isinstance(channel, DeltaChannel) or (
        isinstance(channel, BinaryOperatorAggregate)
        and (is_set or channel.from_checkpoint(MISSING).is_available())
    )
    return {"__overwrite__": value} if reduces else value


def _require_held(
    graph: Graph, wanted: dict[str, Any], checkpoint: Checkpoint, written: ChannelVersions
) -> None:
    for name, value in wanted.items():
        channel: Any = graph.channels[name]
        stored = checkpoint["channel_values"].get(name, MISSING)
        if name not in written:
            raise _refusal(
                f"{as_text(name)} cannot be set at this step: only the graph's input can be, before a node has run. "
                "Edit a later checkpoint, or name a node."
            )
        # A delta channel may store only the write.
        if isinstance(channel, DeltaChannel):
            continue
        held = channel.from_checkpoint(stored)
        if not (held.is_available() and edited_values.same(as_json(held.get()), as_json(value))):
            raise _refusal(
                f"{as_text(name)} is a {type(channel).__name__} channel, which cannot be overwritten."
            )

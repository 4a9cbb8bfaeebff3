"""Finds the messages in a graph's state or input, whatever its channels are called."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel

from threadkeep.compat.pregel import MISSING
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.snapshots import as_seen, state_of
from threadkeep.identity import needs_operator


def takes_messages(graph: Graph) -> bool:
    builder = getattr(graph, "builder", None)
    return builder is None or bool({"messages", "__root__"} & builder.schemas[builder.input_schema].keys())


def messages_in(values: Any) -> list[BaseMessage]:
    found = values.get("messages") if isinstance(values, dict) else getattr(values, "messages", None)
    return [each for each in found if isinstance(each, BaseMessage)] if isinstance(found, list) else []


async def check_ids(role: str, graph: Graph, config: RunnableConfig, given: Any) -> None:
    """A message replaces an earlier one with its id, which only an operator may do. The same one again is harmless."""
    new = {
        (name, message.id): message
        for name, items in message_lists(graph, given).items()
        for message in map(as_message, items)
        if message is not None and message.id
    }
    if not new:
        return
    values = as_seen(graph, await state_of(graph, config)).values
    for name, items in message_lists(graph, values).items():
        for old in map(as_message, items):
            sent = new.get((name, old.id)) if old is not None and old.id else None
            if old and sent and not (isinstance(old, HumanMessage) and old.content == sent.content):
                raise needs_operator(role, "A message with the id of an earlier one")


async def without_echoes(graph: Graph, config: RunnableConfig, given: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the graph's own messages that a client sends back, so that the stored ones stand."""
    stored, kept = message_lists(graph, as_seen(graph, await state_of(graph, config)).values), dict(given)
    for name, items in given.items():
        if isinstance(items, list) and len(_after_two_messages(graph.channels.get(name))) == 2:
            known = {each.id: each for each in map(as_message, stored.get(name, [])) if each and each.id}
            kept[name] = [item for item in items if not _is_echo(as_message(item), known)]
    return kept


def _is_echo(sent: BaseMessage | None, known: Mapping[str, BaseMessage]) -> bool:
    if sent is None or isinstance(sent, HumanMessage) or (old := known.get(sent.id or "")) is None:
        return False
    return isinstance(old, type(sent)) and old.content == sent.content


def message_lists(graph: Graph, values: Any) -> dict[str, list[Any]]:
    if not isinstance(values, Mapping) or "__root__" in graph.channels:
        values = {"__root__": values}
    return {
        name: value if isinstance(value, list) else [value]
        for name, value in values.items()
        if name.endswith("messages") or converts_messages(graph.channels.get(name))
    }


def converts_messages(channel: Any) -> bool:
    """Whether the channel's reducer turns data into messages. Asked by trying, since reducers get wrapped."""
    return bool(_after_two_messages(channel))


def _after_two_messages(channel: Any) -> list[Any]:
    """What the channel then holds, or nothing if it does not make messages of them."""
    if not isinstance(channel, BaseChannel):
        return []
    try:
        trial = channel.from_checkpoint(MISSING)
        for _ in range(2):  # An empty channel may keep its first value without reducing it.
            trial.update([[{"role": "user", "content": "?"}]])
        return list(trial.get()) if isinstance(trial.get()[-1], BaseMessage) else []
    except Exception:
        return []


def as_message(item: Any) -> BaseMessage | None:
    try:
        return convert_to_messages([item])[0]
    except Exception:
        return None

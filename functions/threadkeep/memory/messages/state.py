"""Finds the list of messages in a checkpoint, and reads its items, without the graph that made it."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite

from threadkeep.compat.checkpoints import DeltaSnapshot

MESSAGES, SAVED = "messages", "__previous__"
# The others hold the whole state of a `StateGraph(dict)`, what an entrypoint saved, and what it returned.
CHANNELS = (MESSAGES, "__root__", SAVED, "__end__")


def messages_in(values: Mapping[str, Any]) -> list[Any] | None:
    """A copy of the list, which a reducer may go on to change. None if there is none, as between two snapshots."""
    for channel in CHANNELS:
        value = values.get(channel)
        if isinstance(value, DeltaSnapshot):
            value = value.value
        if channel != MESSAGES and not (channel == SAVED and _ends_in_a_message(value)):
            value = value.get(MESSAGES) if isinstance(value, dict) else None
        if isinstance(value, list):
            return list(value)
    return None


def with_writes(messages: list[Any], writes: Iterable[Any]) -> list[Any]:
    """Appends, replaces and removes as `add_messages` does. That would convert each item and make up ids."""
    by_id = {id_of(item) or object(): item for item in messages}
    for value in writes:
        if isinstance(value, Overwrite) or (isinstance(value, dict) and "__overwrite__" in value):
            by_id.clear()
            value = value.value if isinstance(value, Overwrite) else value["__overwrite__"]
        for item in value if isinstance(value, list) else [value]:
            if not _is_removal(item):
                by_id[id_of(item) or object()] = item
            elif id_of(item) == REMOVE_ALL_MESSAGES:
                by_id.clear()
            else:
                by_id.pop(id_of(item), None)
    return list(by_id.values())


def id_of(item: Any) -> str | None:
    found = item.get("id") if isinstance(item, dict) else getattr(item, "id", None)
    return str(found) if found else None


def content_of(item: Any) -> Any:
    """Far quicker than `as_message`."""
    if isinstance(item, dict):
        return item.get("content")
    return item[-1] if item and isinstance(item, list | tuple) else getattr(item, "content", item)


def as_message(item: Any) -> BaseMessage | None:
    """None for whatever else a channel of that name may hold."""
    try:
        return item if isinstance(item, BaseMessage) else convert_to_messages([item])[0]
    except Exception:
        return None


def _ends_in_a_message(value: Any) -> bool:
    last = value[-1] if value and isinstance(value, list) else None
    return isinstance(last, BaseMessage) or (isinstance(last, dict) and last.keys() >= {"role", "content"})


def _is_removal(item: Any) -> bool:
    if isinstance(item, dict):
        return item.get("type", item.get("role")) == "remove"
    return isinstance(item, RemoveMessage)

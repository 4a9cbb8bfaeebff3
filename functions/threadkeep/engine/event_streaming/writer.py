"""Stores an attempt's events, once each, in the form in which they are sent."""

import json
from collections import Counter
from typing import Any, Self

from threadkeep.engine.event_streaming.messages import GROWING, Json, StreamedMessage
from threadkeep.engine.message_chunks import MAX_CHARACTERS
from threadkeep.graphs.client_json import as_json, as_text
from threadkeep.runs.channel_events import GAP, Namespace, Past, Topic, gap
from threadkeep.runs.events import MAX_BYTES, Event, Outbox

_GROWS = {delta: name for name, delta in GROWING.values()}
_STATES = ("values", "checkpoints")


class Writer:
    def __init__(self, outbox: Outbox, past: Past) -> None:
        self._outbox = outbox
        # A continued graph announces its state again, and a step that runs again repeats itself.
        self._states = {row["name"]: row["data"] for row in past.states}
        self._said = Counter((row["name"], row["data"]) for row in past.last_step)
        self._checkpoint_id = past.checkpoint_id
        # For each message that has not ended, its topic and `node`.
        self._open: dict[str, tuple[Topic, str]] = {}
        # Messages that were begun for the root's state, and may never reach it.
        self._abandoned: list[str] = []
        # The tool calls that have begun, and have no result.
        self._calls: dict[str, Namespace] = {}
        for topic, params in past.messages():
            self._track(topic, params["data"], params["node"])
            if params["data"]["event"] == "message-start":
                self._abandoned.append(params["data"]["id"])
        self.cut_off_messages()

    def write(self, event: Any) -> None:
        """Takes an event in the form that LangGraph's stream transformers work on."""
        method, params = event["method"], event["params"]
        topic, data = Topic(method, tuple(params["namespace"])), params["data"]
        if method == "messages":
            self._write_message(topic, data[0], data[1].get("langgraph_node") or "")
        elif method == "values":
            self._write_values(topic, as_json(data))
        elif method.startswith("custom"):
            self._write_custom(topic, as_json(data))
        elif method == "updates":
            updates = {} if data.get("__metadata__") == {"cached": True} else as_json(data)
            for node in [node for node in updates if not node.startswith("__")]:
                values = updates[node] if isinstance(updates[node], dict) else {"value": updates[node]}
                self._add(topic, {"node": node, "values": values}, node)
        elif method == "tasks":
            # A task's input is the whole state, and its metadata may hold what the graph was configured with.
            self._add(topic, as_json({key: data[key] for key in data if key not in ("input", "metadata")}))
        elif method == "checkpoints":
            self._write_checkpoint(topic, data)
        elif method == "tools":
            self._write_tool_event(topic, as_json(data))
        elif method == "lifecycle":
            self._add(topic, as_json(data))

    def cut_off_messages(self) -> None:
        for message_id, (topic, node) in list(self._open.items()):
            self._abandoned.append(message_id)
            self._write_message(topic, StreamedMessage(message_id).cut_off(), node)

    def cancel(self) -> None:
        """Follows `cut_off_messages`. The next state then shows whether the thread has kept them."""
        if last := self._states.get(Topic("values").name):
            self._announce_abandoned(json.loads(last)["data"])
        for call_id, namespace in self._calls.items():
            message = "The run was stopped before this call reported its result."
            ending = {"event": "tool-error", "tool_call_id": call_id, "message": message, "code": "cut_off"}
            self._add(Topic("tools", namespace), ending)

    def _write_message(self, topic: Topic, data: Json, node: str) -> None:
        node = self._track(topic, data, node)
        if data["event"] == "content-block-delta" and data["delta"]["type"] in _GROWS:
            self._outbox.add_draft((data["id"], data["index"]), _Delta(topic, data, node))
        else:
            self._outbox.add(_event(topic, as_json(data), node))

    def _track(self, topic: Topic, data: Json, node: str) -> str:
        """The event's `node`. JavaScript puts together one message at a time for each namespace and node."""
        if data["event"] == "message-start":
            taken = (topic, node) in self._open.values()
            self._open[data["id"]] = topic, f"{node}:{data['id']}" if taken else node
        _, node = self._open.get(data["id"], (topic, node))
        if data["event"] in ("message-finish", "error"):
            self._open.pop(data["id"], None)
        return node

    def _write_tool_event(self, topic: Topic, data: Json) -> None:
        if data["event"] == "tool-started":
            self._calls[data["tool_call_id"]] = topic.namespace
        elif data["event"] in ("tool-finished", "tool-error"):
            self._calls.pop(data["tool_call_id"], None)
        self._add(topic, data)

    def _write_checkpoint(self, topic: Topic, data: Json) -> None:
        if not topic.namespace and self._checkpoint_id not in (None, data["id"]):
            # The step that an earlier attempt was in has ended, so nothing of it will come again.
            self._checkpoint_id = None
            self._said.clear()
            self._abandoned.clear()
        self._add(topic, data)

    def _write_values(self, topic: Topic, values: Any) -> None:
        if isinstance(values, dict) and "__interrupt__" in values:
            # A pause is announced from its approval, so that nobody can answer it before that is stored.
            del values["__interrupt__"]
            if not values:
                return
        if not topic.namespace:
            # A step has ended, so a message that has not was given up, as when a node is retried.
            self.cut_off_messages()
            self._announce_abandoned(values)
        self._add(topic, values)

    def _announce_abandoned(self, values: Any) -> None:
        """The React hook drops a streamed message only when one state has it and the next does not."""
        messages = values.get("messages") if isinstance(values, dict) else None
        abandoned, self._abandoned = dict.fromkeys(self._abandoned), []
        if abandoned and isinstance(messages, list):
            kept = [each.get("id") for each in messages if isinstance(each, dict)]
            gone = [{"type": "ai", "id": each, "content": ""} for each in abandoned if each not in kept]
            self._add(Topic("values"), {**values, "messages": messages + gone})

    def _write_custom(self, topic: Topic, data: Any) -> None:
        if name := topic.channel.partition(":")[2]:
            data = {"name": name, "payload": data}
        elif isinstance(data, dict) and data.keys() == {"name", "payload"} and isinstance(data["name"], str):
            topic = topic._replace(channel=f"custom:{data['name']}")
        else:
            data = {"payload": data}
        self._add(topic, data)

    def _add(self, topic: Topic, data: Any, node: str | None = None) -> None:
        event = _event(topic, data, node)
        if topic.channel in _STATES:
            if self._states.get(event.name) == event.data:
                return
            self._states[event.name] = event.data
        elif self._said[event.name, event.data]:
            self._said[event.name, event.data] -= 1
            return
        self._outbox.add(event)


class _Delta:
    """Takes in the later deltas of its block, so that one event holds many tokens."""

    def __init__(self, topic: Topic, data: Json, node: str) -> None:
        self._topic, self._data, self._node = topic, data, node
        self._name = _GROWS[data["delta"]["type"]]
        self.text: str = data["delta"][self._name]

    def absorb(self, later: Self) -> bool:
        if fits := len(self.text) + len(later.text) <= MAX_CHARACTERS:
            self.text += later.text
        return fits

    def event(self) -> Event:
        data = {**self._data, "delta": {**self._data["delta"], self._name: self.text}}
        if self._name == "args":
            # The SDK of `@langchain/react` 1.1 knows no `tool-call-delta`, and reads this older form instead.
            data["content"] = {"type": "tool_call_chunk", "args": self.text}
        return _event(self._topic, as_json(data), self._node)


def _event(topic: Topic, data: Any, node: str | None = None) -> Event:
    params = {"namespace": topic.namespace, **({} if node is None else {"node": node}), "data": data}
    text = as_text(params)
    if len(text.encode()) <= MAX_BYTES:
        return Event(topic.name, text)
    return _event(Topic(GAP, topic.namespace), gap(topic.channel))

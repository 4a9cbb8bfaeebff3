"""Streams a graph for an attempt, and records the events that its caller asked for."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained
from langgraph.types import StreamMode

from threadkeep.authoring.context import RunContext
from threadkeep.graphs.client_json import as_json, as_text, checkpoint_of
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.snapshots import output_of
from threadkeep.runs import events
from threadkeep.runs.events import WHOLE_MESSAGES, Earlier, Event, Outbox
from threadkeep.storage.write_buffer import WriteBuffer

# The attempt itself reads these.
_NEEDED: list[StreamMode] = ["values", "updates"]
# The modes that LangGraph lacks, and those of its own that they are made from.
_MADE_FROM = {WHOLE_MESSAGES: "messages", "lifecycle": "tasks"}


async def stream(
    run: RunContext, buffer: WriteBuffer, graph: Graph, given: Any, config: RunnableConfig, **options: Any
) -> AsyncIterator[tuple[str, Any]]:
    """The root graph's `values` and `updates`. A run that nobody streams does nothing more."""
    claim = run.claim
    wanted = claim.request.get("stream")
    if not wanted and claim.request.get("event_streaming"):
        from threadkeep.engine.event_streaming import recorder as for_channels

        async for pair in for_channels.stream(run, buffer, graph, given, config, **options):
            yield pair
        return
    if not wanted:
        async for pair in graph.astream(given, config, stream_mode=_NEEDED, **options):
            yield pair
        return
    past = await asyncio.to_thread(events.earlier, run.db, claim) if claim.attempt > 1 else Earlier(0, {}, [])
    recorder = _Recorder(run, buffer, wanted["modes"], past)
    # A task's update then reaches us before its step is saved, and is stored in the same batch.
    graph.stream_eager = True
    options |= {
        "stream_mode": list(
            {*_NEEDED, *(_MADE_FROM.get(mode, mode) for mode in wanted["modes"])} - {"events"}
        ),
        "subgraphs": wanted["subgraphs"] or "lifecycle" in wanted["modes"],
    }
    try:
        async for part in _parts(recorder, graph, given, config, options):
            mode, chunk = part[-2:]
            namespace = part[0] if options["subgraphs"] else ()
            if mode == "tasks":
                recorder.record_lifecycle(chunk, namespace)
            if wanted["subgraphs"] or not namespace:
                is_output = mode == "values" and not namespace
                recorder.record(mode, output_of(graph, chunk) if is_output else chunk, namespace)
            if not namespace and mode in _NEEDED:
                yield mode, chunk
    except BaseException as error:
        recorder.close(error)
        raise
    recorder.close(None)


async def _parts(
    recorder: "_Recorder", graph: Graph, given: Any, config: RunnableConfig, options: dict[str, Any]
) -> AsyncIterator[Any]:
    if "events" not in recorder.modes:
        async for part in graph.astream(given, config, **options):
            yield part
        return
    async for event in graph.astream_events(given, config, version="v2", **options):
        if not event["parent_ids"] and event["event"] == "on_chain_stream":
            yield event["data"]["chunk"]
        elif event["parent_ids"] or event["event"] != "on_chain_start" or not recorder.continues:
            recorder.record("events", event)


class _Recorder:
    """A continued graph announces its state again, and a step that runs again repeats itself. Neither is stored."""

    def __init__(self, run: RunContext, buffer: WriteBuffer, modes: list[str], past: Earlier) -> None:
        claim = run.claim
        self.modes, self.continues = modes, past.last_id > 0
        self._buffer, self._last_states, self._said = buffer, dict(past.states), Counter[str]()
        self._outbox = buffer.attachment = Outbox(claim, past.last_id)
        # These imports are not at the top, so that they cost a cold start nothing.
        if "messages" in modes or WHOLE_MESSAGES in modes:
            from threadkeep.engine.message_chunks import Joiner
            from threadkeep.engine.whole_messages import WholeMessages
            from threadkeep.models import batched_reads

            self._joiner = Joiner(self._outbox, _message_event)
            self._whole = WholeMessages(self._outbox, _message_event)
            batched_reads.enable()
        if "lifecycle" in modes:
            from threadkeep.engine.subgraph_events import Subgraphs

            self._subgraphs = Subgraphs()
        if self.continues and (claim.failures or claim.rescued):
            self._said.update(past.custom)
            # Tells a client to drop the unfinished message that it was putting together.
            self._outbox.add(Event("metadata", as_text({"run_id": claim.run_id, "attempt": claim.attempt})))

    def record(self, mode: str, chunk: Any, namespace: tuple[str, ...] = ()) -> None:
        if WHOLE_MESSAGES in self.modes:
            if mode == "messages":
                self._whole.add(*chunk)
            elif mode in _NEEDED:
                self._whole.catch_up()
        if mode not in self.modes:
            return
        name = "|".join((mode, *namespace))
        if mode == "messages" and self._joiner.add(name, *chunk):
            return
        data = as_json(_without_configs(mode, chunk))
        text = as_text(data)
        if self._is_repeat(name, data, text):
            return
        event = events.bounded(name, text)
        # A client may answer a pause the moment it sees one, so its approval must be stored first.
        pauses = mode in _NEEDED and isinstance(data, dict) and "__interrupt__" in data
        hold = pauses or (name == "values" and self._outbox.holding)
        self._outbox.add(event, hold=hold and event.name == name)

    def record_lifecycle(self, task: dict[str, Any], namespace: tuple[str, ...]) -> None:
        if "lifecycle" in self.modes:
            for change in self._subgraphs.changes(namespace, task):
                self.record("lifecycle", change, change["namespace"])

    def close(self, error: BaseException | None) -> None:
        if WHOLE_MESSAGES in self.modes:
            self._whole.catch_up()
        if "lifecycle" in self.modes and not isinstance(error, GraphDrained):
            for change in self._subgraphs.end_all(error):
                self.record("lifecycle", change, change["namespace"])

    def _is_repeat(self, name: str, data: Any, text: str) -> bool:
        if name == "custom" and self._said[text] and not self._buffer.steps_saved:
            self._said[text] -= 1
            return True
        if name.startswith("updates") and self.continues and isinstance(data, dict):
            return data.get("__metadata__") == {"cached": True}
        last = self._last_states.pop(name, None)
        return last is not None and json.loads(last) == data


def _message_event(name: str, chunk: Any) -> Event:
    return events.bounded(name, as_text(as_json(chunk)))


def _without_configs(mode: str, chunk: Any) -> Any:
    """A config may hold the secrets that a graph was compiled with."""
    if mode == "debug" and chunk.get("type") == "checkpoint":
        return {**chunk, "payload": _without_configs("checkpoints", chunk["payload"])}
    if mode != "checkpoints":
        return chunk
    places = {name: checkpoint_of(chunk.get(name)) for name in ("config", "parent_config")}
    return {**chunk, **{name: place and {"configurable": place} for name, place in places.items()}}

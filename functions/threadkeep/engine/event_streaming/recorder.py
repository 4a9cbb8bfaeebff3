"""Streams a graph in the modes that the protocol's channels are made from."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphDrained

from threadkeep.authoring.context import RunContext
from threadkeep.compat import stream_transformers
from threadkeep.engine.event_streaming.messages import Json, StreamedMessage
from threadkeep.engine.event_streaming.writer import Writer
from threadkeep.engine.subgraph_events import Subgraphs
from threadkeep.graphs.factories import Graph
from threadkeep.models import batched_reads
from threadkeep.runs import channel_events
from threadkeep.runs.channel_events import Namespace, Past
from threadkeep.runs.events import Outbox
from threadkeep.storage.write_buffer import WriteBuffer

_MODES = {"values", "updates", "messages", "tools", "custom", "tasks", "checkpoints"}


async def stream(
    run: RunContext, buffer: WriteBuffer, graph: Graph, given: Any, config: RunnableConfig, **options: Any
) -> AsyncIterator[tuple[str, Any]]:
    """Gives the root graph's `values` and `updates`, as `engine.streaming` does."""
    claim = run.claim
    fenced = partial(run.db.batch, claim.fence.check())
    past = await asyncio.to_thread(channel_events.past, fenced, claim.run_id) if claim.attempt > 1 else Past()
    outbox = buffer.attachment = Outbox(claim, past.last_id, channel_events.APPEND)
    recorder = _Recorder(run, graph, Writer(outbox, past))
    batched_reads.enable()
    graph.stream_eager = True
    options |= {"stream_mode": recorder.modes, "subgraphs": True}
    parts: AsyncIterator[Any] = graph.astream(given, config, **options)
    try:
        async for namespace, mode, chunk in parts:
            await recorder.record(namespace, mode, chunk)
            if not namespace and mode in ("values", "updates"):
                yield mode, chunk
    except BaseException as error:
        await recorder.close(error)
        raise
    await recorder.close(None)


class _Recorder:
    """Passes each event through the graph's stream transformers, which may redact it or add their own."""

    def __init__(self, run: RunContext, graph: Graph, writer: Writer) -> None:
        self._run, self._writer = run, writer
        self._pipeline = stream_transformers.pipeline(graph.stream_transformers, self._write_transformed)
        self.modes = list(_MODES | stream_transformers.required_modes(self._pipeline))
        self._messages: dict[str, StreamedMessage] = {}
        self._subgraphs = Subgraphs()
        self._names: dict[Namespace, str] = {}
        # LangGraph gives a state and then its checkpoint. Clients expect the checkpoint first.
        self._state: tuple[Namespace, Any] | None = None

    async def record(self, namespace: Namespace, mode: str, chunk: Any) -> None:
        if mode == "checkpoints":
            await self._push(namespace, mode, self._envelope(chunk))
        await self._push_state()
        if mode == "values":
            self._state = namespace, chunk
        elif mode == "messages":
            await self._record_message(namespace, *chunk)
        elif mode == "tasks":
            for change in self._subgraphs.changes(namespace, chunk):
                self._write_lifecycle(change, (chunk.get("metadata") or {}).get("lc_agent_name"))
            # LangChain's own transformers withhold every task, and the Python SDK follows a subgraph by them.
            self._writer.write(_event(namespace, mode, chunk))
            await self._push(namespace, mode, chunk)
        elif mode != "checkpoints":
            await self._push(namespace, mode, chunk)

    async def close(self, error: BaseException | None) -> None:
        await self._push_state()
        if not isinstance(error, GraphDrained):
            for change in self._subgraphs.end_all(error):
                self._write_lifecycle(change)
        await (self._pipeline.afail(error) if error else self._pipeline.aclose())
        self._writer.cut_off_messages()
        if isinstance(error, asyncio.CancelledError):
            self._writer.cancel()

    def _write_transformed(self, event: Any) -> None:
        if event["method"] != "tasks":
            self._writer.write(event)

    async def _record_message(self, namespace: Namespace, message: Any, metadata: Json) -> None:
        """Messages of other roles reach a client with the state."""
        if not (isinstance(message, AIMessage) and message.id):
            return
        events = []
        if message.id not in self._messages:
            self._messages[message.id] = StreamedMessage(message.id)
            events.append(self._messages[message.id].start(metadata.get("langgraph_node")))
        if not self._messages[message.id].ended:
            events += self._messages[message.id].add(message)
        for event in events:
            # Transformers tell messages apart by `run_id`.
            await self._push(namespace, "messages", (event, {**metadata, "run_id": message.id}))

    def _envelope(self, checkpoint: Json) -> Json:
        envelope = {
            "id": checkpoint["config"]["configurable"]["checkpoint_id"],
            "source": checkpoint["metadata"]["source"],
        }
        if parent := checkpoint["parent_config"]:
            envelope["parent_id"] = parent["configurable"]["checkpoint_id"]
        # The React hook takes a lower step for a stale replay, and would go on showing the branch that a fork left.
        return envelope if self._run.rewound else {**envelope, "step": checkpoint["metadata"]["step"]}

    def _write_lifecycle(self, change: Json, agent: str | None = None) -> None:
        namespace = tuple(change["namespace"])
        name = self._names.setdefault(namespace, agent or namespace[-1].partition(":")[0])
        data = {"event": change["event"], "graph_name": name}
        if "tool_call_id" in change:
            data["cause"] = {"type": "toolCall", "tool_call_id": change["tool_call_id"]}
        if "error" in change:
            data["error"] = change["error"]["message"]
        self._writer.write(_event(namespace, "lifecycle", data))

    async def _push_state(self) -> None:
        if self._state:
            (namespace, values), self._state = self._state, None
            await self._push(namespace, "values", values)

    async def _push(self, namespace: Namespace, method: str, data: Any) -> None:
        await self._pipeline.apush(_event(namespace, method, data))


def _event(namespace: Namespace, method: str, data: Any) -> Any:
    params = {"namespace": list(namespace), "timestamp": int(time.time() * 1000), "data": data}
    return {"type": "event", "method": method, "params": params}

"""Opens a thread of the source with the project's graph, to see that it loads and what it waits for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory, PendingWrite
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.base import CipherProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.store.base import BaseStore
from langgraph.types import Interrupt, StateSnapshot

from threadkeep.approvals import pauses
from threadkeep.approvals.pauses import Pause, Schema
from threadkeep.cli.importing.outcomes import NotTaken
from threadkeep.cli.importing.source import Source, SourceFailed, reading
from threadkeep.cli.importing.thread_rows import task_path
from threadkeep.compat.checkpoints import NULL_TASK_ID
from threadkeep.engine import breakpoints, pause_limit
from threadkeep.engine.attempt import tool_schema
from threadkeep.engine.open_tool_calls import open_calls
from threadkeep.engine.run_config import config_for
from threadkeep.errors import Conflict, ThreadkeepError, Unavailable
from threadkeep.graphs import removed_nodes
from threadkeep.graphs.event_loop import run_on_loop
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.messages import messages_in
from threadkeep.graphs.registry import Graphs
from threadkeep.runs.leases import Claim
from threadkeep.storage.serialization.serializer import Serializer

# Those of the head's own tasks, and of the subgraphs that have run since.
_ANSWERS_USED = f"""
SELECT type, blob FROM checkpoint_writes
WHERE thread_id = %(id)s AND checkpoint_id >= %(head_id)s AND channel = '{RESUME}' AND task_id <> '{NULL_TASK_ID}'
"""


@dataclass(frozen=True)
class Standing:
    """A thread is paused, in mid-run, or at rest."""

    pauses: list[Pause] = field(default_factory=list)
    mid_run: bool = False
    # In mid-run: the tool calls that may or may not have been made.
    open_calls: list[ToolCall] = field(default_factory=list)


class SourceSaver(PostgresSaver):
    """The stock reader with our serializer, so that what loads here will load in a run."""

    def __init__(self, source: Source, thread_id: str, cipher: CipherProtocol | None, run_id: str) -> None:
        exact = Serializer(exact=True)
        super().__init__(source.connection, serde=EncryptedSerializer(cipher, exact) if cipher else exact)
        self.SELECT_SQL = self.SELECT_SQL.replace("cw.task_path", task_path(source))
        self.SELECT_PENDING_SENDS_SQL = self.SELECT_PENDING_SENDS_SQL.replace("task_path", task_path(source))
        self.source, self.thread_id, self._run_id = source, thread_id, run_id

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with reading():
            saved = self.get_tuple(self._stored(config))
        # `breakpoints.reached` looks only at the checkpoints of the run that asks.
        return saved and saved._replace(metadata={**saved.metadata, "run_id": self._run_id})

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        with reading():
            return self.get_delta_channel_history(config=self._stored(config), channels=channels)

    def _stored(self, config: RunnableConfig) -> RunnableConfig:
        return {"configurable": {**config["configurable"], "thread_id": self.thread_id}}


def of(graphs: Graphs, saver: SourceSaver, store: BaseStore, claim: Claim) -> Standing:
    """Runs no node."""
    config = config_for(claim.caller, claim.thread_id, claim.graph_id, claim.request)

    async def look() -> Standing:
        async with graphs.open(claim.graph_id, config, saver, store) as graph:
            return await _standing(graph, config, claim)

    try:
        standing = run_on_loop(look())
    except (NotTaken, SourceFailed, Unavailable):
        raise
    except Conflict as error:
        # Its own advice is for a thread that is here already.
        cause = error.detail.partition(". ")[0]
        raise NotTaken(
            error.code, f"{cause}. Check its graph, or change the code, and import again."
        ) from None
    except ThreadkeepError as error:
        raise NotTaken.of(error) from None
    except Exception as error:
        # The error's text could quote the state.
        detail = f"The graph {claim.graph_id!r} could not read its state ({type(error).__name__})."
        raise NotTaken("unreadable", detail) from None
    if excess := pause_limit.excess(standing.pauses):
        raise NotTaken.of(excess)
    return standing


async def _standing(graph: Graph, config: RunnableConfig, claim: Claim) -> Standing:
    saver = cast(SourceSaver, graph.checkpointer)
    saved = cast(CheckpointTuple, await saver.aget_tuple(config))
    removed_nodes.check(graph, config, saved)
    writes = saved.pending_writes or []
    state = await graph.aget_state(config, subgraphs=True)
    raised = _unanswered(writes)
    if not (state.tasks or raised):
        return Standing()
    waiting: list[Pause] = []
    failed, asked = ({task for task, channel, _ in writes if channel == mark} for mark in (ERROR, INTERRUPT))
    # A task that has both asked and failed has most likely had its answer, and may have acted on it.
    if not (failed & asked or _has_unused_answer(saver, saved)):
        passed = _passed_in_subgraphs(state)
        for each in raised:
            if each.id not in passed:
                schema = cast(Schema | None, each.response_schema)
                waiting += pauses.from_interrupt(
                    each.id, each.value, schema, lambda name: tool_schema(graph, name)
                )
        waiting += [] if failed else await breakpoints.reached(graph, config, claim)
    if waiting:
        return Standing(waiting)
    return Standing(mid_run=True, open_calls=open_calls(messages_in(state.values)))


def _unanswered(writes: list[PendingWrite]) -> list[Interrupt[Any]]:
    """A task keeps its last interrupt after it has finished, and so does the entrypoint that called it."""
    finished = {task for task, channel, _ in writes if channel not in (INTERRUPT, RESUME, ERROR)}
    raised = [(task, each) for task, channel, value in writes if channel == INTERRUPT for each in value]
    answered = {each.id for task, each in raised if task in finished}
    return list({each.id: each for _, each in raised if each.id not in answered}.values())


def _has_unused_answer(saver: SourceSaver, saved: CheckpointTuple) -> bool:
    """The question has been answered, and its node has not come back. It may be paying at this moment."""
    given = [value for *key, value in saved.pending_writes or () if key == [NULL_TASK_ID, RESUME]]
    if not given:
        return False
    rows = saver.source.rows(_ANSWERS_USED, id=saver.thread_id, head_id=saved.checkpoint["id"])
    used = [saver.serde.loads_typed((row["type"], row["blob"])) for row in rows]
    # An answer by id leaves the earlier one in place, so that need not be the last that was used.
    return not any(given[0] in (each if isinstance(each, list) else [each]) for each in used)


def _passed_in_subgraphs(state: StateSnapshot) -> set[str]:
    """The interrupts that a task still shows, though its subgraph has gone on."""
    return {
        each.id
        for task in state.tasks
        if isinstance(task.state, StateSnapshot) and task.state.next and not task.state.interrupts
        for each in task.interrupts
    }

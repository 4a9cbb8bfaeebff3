"""Pages backwards through the messages of a thread's current branch.

A graph that drops old messages from its state can leave `earlier_messages` there, naming a checkpoint and how
many of its first messages were dropped. Following those pointers costs the same at any length of thread.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from threadkeep.engine import open_tool_calls
from threadkeep.engine.call_results import CallHistory
from threadkeep.engine.engine import Engine
from threadkeep.errors import Invalid
from threadkeep.graphs.event_loop import run_on_loop
from threadkeep.graphs.snapshots import state_of
from threadkeep.runs.threads import Thread
from threadkeep.service import state_read
from threadkeep.storage.saver import ThreadSaver

_CUT_SHORT = """
SELECT loose_ends FROM threadkeep.threads WHERE thread_key = %(key)s AND loose_ends
    AND NOT EXISTS (SELECT FROM threadkeep.runs WHERE thread_key = %(key)s AND status IN ('queued', 'running'))
    AND NOT EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = %(key)s AND status = 'pending')
"""


@dataclass(frozen=True)
class Position:
    """Stands before message number `index` of a checkpoint. Later turns do not move it."""

    checkpoint_id: str
    index: int


def page(
    engine: Engine, thread: Thread, limit: int, before: Position | None = None
) -> tuple[list[BaseMessage], Position | None]:
    """The newest `limit` messages before a position, oldest first, and the position of the first if more remain."""
    if thread.graph_id is None:
        return [], None
    return run_on_loop(_page(engine, thread, limit, before))


def closing_messages(engine: Engine, thread: Thread) -> Sequence[BaseMessage]:
    """What a turn that was cut short has paid, or may have. The state gets these only with the next input."""

    async def read() -> Sequence[BaseMessage]:
        async with state_read.reading(engine, thread) as graph:
            history = CallHistory(engine.db, thread.key, cast(ThreadSaver, graph.checkpointer).serde)
            return await open_tool_calls.closing_messages(
                history, graph, {"configurable": {"thread_id": thread.thread_id}}
            )

    return run_on_loop(read()) if thread.graph_id and engine.db.row(_CUT_SHORT, key=thread.key) else []


async def _page(
    engine: Engine, thread: Thread, limit: int, before: Position | None
) -> tuple[list[BaseMessage], Position | None]:
    head: RunnableConfig = {"configurable": {"thread_id": thread.thread_id}}
    found: list[BaseMessage] = []
    async with state_read.reading(engine, thread) as graph:

        async def state_at(position: Position) -> StateSnapshot:
            state = await graph.aget_state(
                {"configurable": {**head["configurable"], "checkpoint_id": position.checkpoint_id}}
            )
            if state.created_at is None:
                raise Invalid(
                    "This cursor is not from this thread's history. Start again without it.",
                    code="invalid_cursor",
                )
            # Only the head, read without its id, shows the results of a step that is partly finished.
            return state if position.index <= len(_messages(state.values)) else await state_of(graph, head)

        while True:
            state = await (state_at(before) if before else state_of(graph, head))
            messages = _messages(state.values)[: before.index if before else None]
            start = max(0, len(messages) - (limit - len(found)))
            found = messages[start:] + found
            earlier = state.values.get("earlier_messages") if isinstance(state.values, dict) else None
            if start:
                return found, Position(state.config["configurable"]["checkpoint_id"], start)
            before = Position(earlier["checkpoint_id"], earlier["count"]) if earlier else None
            if before is None or len(found) == limit:
                return found, before


def _messages(values: Any) -> list[BaseMessage]:
    stored = values.get("messages") if isinstance(values, dict) else None
    try:
        messages = convert_to_messages(stored) if isinstance(stored, list) else []
    except (ValueError, NotImplementedError):
        return []  # A channel of that name that holds something else.
    return messages

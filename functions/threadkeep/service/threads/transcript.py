"""Pages backwards through the messages of a thread's current branch.

A graph that drops old messages from its state can leave `earlier_messages` there, naming a checkpoint and how
many of its first messages were dropped. Following those pointers costs the same at any length of thread.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from threadkeep.engine import open_tool_calls
from threadkeep.engine.engine import Engine
from threadkeep.errors import Invalid
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.snapshots import cut_off_messages, state_of
from threadkeep.runs.pending_work import IN_LINE
from threadkeep.runs.threads import Thread
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState

# Lambda refuses a response over 6 MB, and escapes the body once more on its way out.
MAX_PAGE_CHARACTERS = 500_000

_CUT_SHORT = f"""
SELECT loose_ends FROM threadkeep.threads WHERE thread_key = %(key)s AND loose_ends
    AND NOT EXISTS (SELECT FROM threadkeep.runs WHERE thread_key = %(key)s AND {IN_LINE})
    AND NOT EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = %(key)s AND status = 'pending')
"""


@dataclass(frozen=True)
class Position:
    """Stands before message number `index` of a checkpoint. Later turns do not move it."""

    checkpoint_id: str
    index: int


Page = tuple[list[BaseMessage], Position | None]


def page(engine: Engine, thread: Thread, limit: int, before: Position | None = None) -> Page:
    """The newest `limit` messages before a position, oldest first, and the position of the first if more remain."""
    if thread.graph_id is None:
        return [], None
    return page_of(ThreadState(engine, thread), limit, before)


def page_of(stored: ThreadState, limit: int, before: Position | None = None) -> Page:
    return stored.inspect(partial(_page, limit, before))


def end_of(engine: Engine, thread: Thread, checkpoint_id: str) -> tuple[Position, Sequence[BaseMessage]]:
    """After the last message of a checkpoint on whichever branch, and the text that was cut off there."""
    place, stored = CheckpointAddress(checkpoint_id), ThreadState(engine, thread)
    stored.locate(place)

    async def look(graph: Graph, head: RunnableConfig) -> tuple[Position, Sequence[BaseMessage]]:
        state = await graph.aget_state(place.within(head))
        return Position(checkpoint_id, len(_messages(state.values))), cut_off_messages(graph, state)

    return stored.inspect(look)


def closing_messages(engine: Engine, thread: Thread) -> Sequence[BaseMessage]:
    """What a turn that was cut short has said, paid or may have paid. The state gets these with the next input."""
    cut_short = thread.graph_id and engine.db.row(_CUT_SHORT, key=thread.key)
    return ThreadState(engine, thread).inspect(open_tool_calls.closing_messages) if cut_short else []


async def _page(limit: int, before: Position | None, graph: Graph, head: RunnableConfig) -> Page:
    found: list[BaseMessage] = []
    while True:
        state = await (_state_at(graph, head, before) if before else state_of(graph, head))
        messages = _messages(state.values)[: before.index if before else None]
        start = max(0, len(messages) - (limit - len(found)))
        found = messages[start:] + found
        earlier = state.values.get("earlier_messages") if isinstance(state.values, dict) else None
        if start:
            return found, Position(state.config["configurable"]["checkpoint_id"], start)
        before = Position(earlier["checkpoint_id"], earlier["count"]) if earlier else None
        if before is None or len(found) == limit:
            return found, before


async def _state_at(graph: Graph, head: RunnableConfig, position: Position) -> StateSnapshot:
    state = await graph.aget_state(CheckpointAddress(position.checkpoint_id).within(head))
    if state.created_at is None:
        raise Invalid(
            "This cursor is not from this thread's history. Start again without it.", code="invalid_cursor"
        )
    # Only the head, read without its id, shows the results of a step that is partly finished.
    return state if position.index <= len(_messages(state.values)) else await state_of(graph, head)


def _messages(values: Any) -> list[BaseMessage]:
    stored = values.get("messages") if isinstance(values, dict) else None
    try:
        return convert_to_messages(stored) if isinstance(stored, list) else []
    except (ValueError, NotImplementedError):
        return []  # A channel of that name that holds something else.

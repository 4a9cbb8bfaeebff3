"""A command's `update` and `goto`, which reach the graph once however many attempts their run takes."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from threadkeep.compat.checkpoints import NULL_TASK_ID
from threadkeep.engine import open_tool_calls
from threadkeep.engine.run_config import as_command
from threadkeep.graphs import removed_nodes
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.snapshots import saver_of

# LangGraph stores a command as writes of no task, on the checkpoint that it starts from.
_WRITTEN = """
SELECT FROM threadkeep.runs, jsonb_array_elements(added_writes) key
WHERE run_id = %(run_id)s AND key ->> 0 = '' AND key ->> 2 = %(task_id)s LIMIT 1
"""


def updates_in(command: Mapping[str, Any]) -> list[tuple[str, Any]]:
    update = command.get("update") or {}
    return [(name, value) for name, value in (update.items() if isinstance(update, dict) else update)]


def steers(command: Mapping[str, Any]) -> bool:
    """Whether it can choose the node or the tool call that comes next, and so repeat one."""
    return bool(command.get("goto")) or any(
        name in ("messages", "jump_to", "__root__") or _holds_calls(value)
        for name, value in updates_in(command)
    )


def _holds_calls(value: Any) -> bool:
    """A `ToolNode` may be told to read its messages from any key."""
    if isinstance(value, dict):
        return "tool_calls" in value or _holds_calls(list(value.values()))
    return isinstance(value, list) and any(map(_holds_calls, value))


async def is_stored(graph: Graph, run_id: str) -> bool:
    """For a run with no checkpoint of its own. Its first step's writes may have been stored without one."""
    return bool(
        await asyncio.to_thread(saver_of(graph).db.rows, _WRITTEN, run_id=run_id, task_id=NULL_TASK_ID)
    )


async def for_graph(
    graph: Graph, config: RunnableConfig, command: Mapping[str, Any], resume: dict[str, Any] | None = None
) -> Command[Any]:
    update = await open_tool_calls.closed_in_update(graph, config, command.get("update"), by_command=True)
    removed_nodes.require_nodes(graph, removed_nodes.goto_targets(command.get("goto", [])))
    return replace(as_command({**command, "update": update}), resume=resume)

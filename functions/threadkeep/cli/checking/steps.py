"""Compares the step at which a turn waits, in its graph and in each subgraph, with the code."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS
from langgraph.constants import END
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Send

from threadkeep.cli.checking.reach import Reach
from threadkeep.cli.checking.report import Cause
from threadkeep.cli.checking.waiting import Turn
from threadkeep.compat import tasks
from threadkeep.compat.checkpoints import ERROR_SOURCE_NODE
from threadkeep.graphs import removed_nodes
from threadkeep.graphs.factories import Graph
from threadkeep.storage.database import Row

Path = tuple[str, ...]
# What these nodes of the graph at this path could call.
ReachOf = Callable[[Graph, Path, frozenset[str]], Reach]

_FOR_TOOLS = ("middleware", "batch", "per_call")
_ENTRYPOINT = re.compile(rf"{tasks.BEFORE_NODE}(\w+)(?:, \d{{10}}|$)")


@dataclass(frozen=True)
class Step:
    """`code` is the graph that it belongs to or, if a function calls that graph, all that the function reaches."""

    saved: CheckpointTuple
    task_paths: dict[str, str]
    code: Graph | Reach
    path: Path = ()

    @property
    def nodes(self) -> set[str]:
        """An `@entrypoint` has no edges, and is named only by what it has written."""
        written = {found[1] for each in self.task_paths.values() if (found := _ENTRYPOINT.search(each))}
        return (removed_nodes.awaited(self.saved) or written) - {END}

    def nodes_of(self, task_id: str) -> set[str]:
        """Those that the task may belong to."""
        path = self.task_paths.get(task_id, "") + ", "
        return {each for each in self.nodes if f"{tasks.BEFORE_NODE}{each}, " in path} or self.nodes

    def has_finished(self, task_id: str) -> bool:
        unfinished = (INTERRUPT, RESUME, ERROR, ERROR_SOURCE_NODE)
        return any(
            task == task_id and name not in unfinished for task, name, _ in self.saved.pending_writes or ()
        )

    def interrupts(self) -> dict[str, str]:
        """The task that raised each."""
        writes = [(task, value) for task, name, value in self.saved.pending_writes or () if name == INTERRUPT]
        return {
            getattr(each, "id", ""): task
            for task, value in writes
            for each in (value if isinstance(value, list | tuple) else [value])
        }


class Steps:
    def __init__(
        self, turn: Turn, places: list[Row], load: Callable[[Row], CheckpointTuple | None], reach_of: ReachOf
    ) -> None:
        self._graph_id, self._places, self._load, self._reach_of = turn.graph_id, places, load, reach_of
        # Each graph above a pause has it too, so the deepest takes it off this list.
        self._approvals = [each for each in turn.approvals if each["origin"] not in ("ledger", "breakpoint")]

    def causes(self, step: Step) -> Iterator[Cause]:
        code = step.code
        gone = [
            cause
            for name in step.nodes
            for cause in self._unless(
                code.has("node", name) if isinstance(code, Reach) else name in code.nodes,
                "node",
                name,
                step.path,
            )
        ]
        if gone:
            self._take_approvals(step)
            yield from gone
            return
        for inner in self._inner_steps(step):
            yield from self.causes(inner)
        yield from self._renamed_tasks(step)
        for approval, task_id in self._take_approvals(step):
            yield from self._missing_pause(step, step.nodes_of(task_id), approval)

    def _unless(self, present: bool | None, kind: str, name: str, path: Path) -> list[Cause]:
        return [] if present else [Cause(kind, self._graph_id, name, path, certain=present is False)]

    def _reach(self, step: Step, nodes: set[str]) -> Reach:
        return (
            step.code
            if isinstance(step.code, Reach)
            else self._reach_of(step.code, step.path, frozenset(nodes))
        )

    def _take_approvals(self, step: Step) -> list[tuple[Row, str]]:
        raised, waiting = step.interrupts(), self._approvals
        self._approvals = [each for each in waiting if each["interrupt_id"] not in raised]
        return [(each, raised[each["interrupt_id"]]) for each in waiting if each["interrupt_id"] in raised]

    def _inner_steps(self, step: Step) -> Iterator[Step]:
        here = step.saved.config["configurable"]
        for place in self._places:
            parents = place["parents"]
            if not parents or parents[max(parents, key=len)] != here["checkpoint_id"]:
                continue
            # A node's second call of a subgraph adds a number.
            name, _, task_id = [each for each in place["ns"].split("|") if not each.isdigit()][-1].partition(
                ":"
            )
            if step.has_finished(task_id) or (saved := self._load(place)) is None:
                continue
            node = step.code.nodes.get(name) if isinstance(step.code, Pregel) else None
            if node and isinstance(node.bound, Pregel):
                yield Step(saved, place["task_paths"], node.bound, (*step.path, name))
            else:
                reach = self._reach(step, {name} & step.nodes or step.nodes)
                yield Step(saved, place["task_paths"], reach, (*step.path, name))

    def _renamed_tasks(self, step: Step) -> Iterator[Cause]:
        if any(each.startswith(tasks.TASK_CALL) for each in step.task_paths.values()):
            reach = self._reach(step, step.nodes)
            for task_id in tasks.unmatched_calls(
                step.saved, step.task_paths, step.nodes, reach.names["task"]
            ):
                yield from self._unless(reach.has("task"), "task", "", _within(step, step.nodes_of(task_id)))

    def _missing_pause(self, step: Step, nodes: set[str], approval: Row) -> list[Cause]:
        reach, origin, name = self._reach(step, nodes), approval["origin"], approval["name"] or ""
        if not nodes or (origin in ("batch", "per_call") and reach.has("interrupt")):
            # A graph's own `interrupt` may have the shape of LangChain's.
            return []
        tool = name if origin in _FOR_TOOLS else _tool_called(step.saved, approval["tool_call_id"])
        if tool and isinstance(step.code, Pregel):
            # LangChain's batched middleware asks in a node of its own.
            callers = {each for each, node in step.code.nodes.items() if isinstance(node.bound, ToolNode)}
            if callers and (origin == "batch" or nodes <= callers):
                present = self._reach(step, callers).has("tool", tool)
                if present is False:
                    return self._unless(present, "tool", tool, step.path)
        if origin in _FOR_TOOLS:
            return self._unless(reach.has(origin, name), "middleware", name, step.path)
        return self._unless(reach.has(origin, name), origin, name, _within(step, nodes))


def _within(step: Step, nodes: set[str]) -> Path:
    return (*step.path, " or ".join(sorted(nodes)))


def _tool_called(saved: CheckpointTuple, call_id: str | None) -> str | None:
    """The tool that a `gate` was in. Its call was sent to the node, or is in the last message."""
    values = saved.checkpoint["channel_values"]
    found: list[Any] = [each.arg for each in values.get(TASKS) or () if isinstance(each, Send)]
    found += values["messages"][-1:] if isinstance(values.get("messages"), list) else []
    for each in found if call_id else ():
        if isinstance(each, dict) and each.get("id") == call_id:
            return each.get("name")
        if isinstance(each, dict):
            found.append(each.get("tool_call"))
        found += each.tool_calls if isinstance(each, AIMessage) else each if isinstance(each, list) else []
    return None

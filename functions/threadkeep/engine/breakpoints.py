"""`interrupt_before` and `interrupt_after`, which leave no mark of their own in a checkpoint."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from threadkeep.approvals.pauses import Pause
from threadkeep.graphs.factories import Graph
from threadkeep.runs.leases import Claim
from threadkeep.text import digest


def pause_at(claim: Claim, before: list[str], after: list[str]) -> Pause:
    value = {"type": "breakpoint", "before": before, "after": after}
    return Pause(digest("breakpoint", claim.run_id), "breakpoint", "breakpoint", ("approve", "reject"), value)


async def reached(graph: Graph, config: RunnableConfig, claim: Claim) -> list[Pause]:
    """The breakpoint at which this run's own checkpoints stand, if any.

    LangGraph takes any continuation as leave to pass a breakpoint. So an attempt that follows a crash asks
    here first, or it would run the very node that was to wait.
    """
    parts = {"": graph, **{name: part async for name, part in graph.aget_subgraphs(recurse=True)}}
    stops = {
        name: (part.interrupt_before_nodes, part.interrupt_after_nodes)
        for name, part in parts.items()
        if isinstance(part, Pregel)
    }
    request = claim.request
    stops[""] = (
        request.get("interrupt_before") or stops[""][0],
        request.get("interrupt_after") or stops[""][1],
    )
    if not any(before or after for before, after in stops.values()):
        return []
    before: list[str] = []
    after: list[str] = []
    states = [("", await graph.aget_state(config, subgraphs=True))]
    for path, state in states:
        prefix = f"{path}|" if path else ""
        states += [
            (prefix + task.name, task.state) for task in state.tasks if isinstance(task.state, StateSnapshot)
        ]
        metadata: dict[str, Any] = dict(state.metadata or {})
        if path not in stops or metadata.get("run_id") != claim.run_id or metadata.get("source") != "loop":
            continue
        before += [prefix + name for name in _among(state, stops[path][0])]
        if stops[path][1] and state.parent_config:
            after += [
                prefix + name for name in _among(await graph.aget_state(state.parent_config), stops[path][1])
            ]
    return [pause_at(claim, before, after)] if before or after else []


def _among(state: StateSnapshot, nodes: Any) -> list[str]:
    names = dict.fromkeys(task.name for task in state.tasks if not task.name.startswith("__"))
    return [name for name in names if nodes == "*" or name in nodes]

"""Notices that a checkpoint waits for a node which the graph no longer has.

LangGraph skips such a node without a word, so the run would report success with its work undone.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import TASKS
from langgraph.constants import END
from langgraph.pregel import Pregel
from langgraph.types import Send

from threadkeep.errors import CodeMissing
from threadkeep.graphs.factories import Graph


def check(root: Graph, config: RunnableConfig, saved: CheckpointTuple) -> None:
    graph = _owner(root, config["configurable"].get("checkpoint_ns", ""))
    if graph is not None:
        require_nodes(graph, awaited(saved))


def require_nodes(graph: Graph, names: set[str]) -> None:
    if gone := sorted(names - {END, *graph.nodes}):
        raise CodeMissing(
            f"This run was to go on at the node {gone[0][:100]!r}, which the graph no longer has. "
            "Nothing more was run. Send new input, or deploy that node again and run with no input.",
            code="node_removed",
        )


def _owner(graph: Graph, ns: str) -> Graph | None:
    """None where that cannot be told: a node's function may call any graph."""
    if ns and ":" not in ns.rpartition("|")[2]:
        return None  # With `checkpointer=True`, this may be an earlier turn's, about to get new input.
    for part in ns.split("|") if ns else ():
        node = graph.nodes.get(part.partition(":")[0])
        if node is None or not isinstance(node.bound, Pregel):
            return None
        graph = node.bound
    return graph


def awaited(saved: CheckpointTuple) -> set[str]:
    """The nodes that are to run next. Empty if the graph had ended."""
    values, updated = saved.checkpoint["channel_values"], saved.checkpoint.get("updated_channels") or ()
    edges = [name for name in values if name.startswith("branch:to:")]
    edges += [name for name in updated if name.startswith("join:") and values.get(name)]
    sent = {each.node for each in values.get(TASKS) or () if isinstance(each, Send)}
    return sent | {name.rpartition(":")[2] for name in edges}


def goto_targets(goto: list[Any]) -> set[str]:
    return {each["node"] if isinstance(each, dict) else each for each in goto}

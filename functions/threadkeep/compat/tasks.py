"""How LangGraph names the call of a `@task`. A checkpoint holds only a digest of that name."""

from collections.abc import Collection, Iterator
from typing import Any
from uuid import UUID

from langgraph._internal._constants import PULL, PUSH
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.func import _TaskFunction
from langgraph.pregel._algo import _xxhash_str
from langgraph.pregel._call import get_runnable_for_task

# In a write's `task_path`: what stands before a node's name, and the start of any call of a `@task`.
BEFORE_NODE, TASK_CALL = f"~{PULL}, ", f"~{PUSH}, ~"


def task_name(candidate: Any) -> str | None:
    """None for anything but a function that `@task` has decorated."""
    return get_runnable_for_task(candidate.func).name if type(candidate) is _TaskFunction else None


def unmatched_calls(
    saved: CheckpointTuple, task_paths: dict[str, str], nodes: Collection[str], names: Collection[str]
) -> Iterator[str]:
    """The ids of the calls that were of no task with one of these `names`. `task_paths` are by id.

    An id covers the ids of its callers, so a call is passed over unless those have written something too.
    """
    checkpoint, step = UUID(saved.checkpoint["id"]).bytes, str(saved.metadata["step"] + 1)
    ns = saved.config["configurable"]["checkpoint_ns"]
    # By path: the namespaces that its task may have had.
    callers: dict[str, list[str]] = {}
    for task_id, path in sorted(task_paths.items(), key=lambda each: len(each[1])):
        if not path.startswith(TASK_CALL):
            callers[path] = [f"{ns}|{node}:{task_id}".removeprefix("|") for node in nodes]
            continue
        caller, position, _ = path.removeprefix(f"~{PUSH}, ").rsplit(", ", 2)
        place = PUSH, caller, str(int(position))
        callers[path] = [
            f"{outer}|{name}:{task_id}"
            for outer in callers.get(caller, ())
            for name in names
            if _xxhash_str(checkpoint, f"{outer}|{name}", step, name, *place) == task_id
        ]
        if callers.get(caller) and not callers[path]:
            yield task_id

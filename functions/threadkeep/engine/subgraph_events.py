"""The stream mode `lifecycle`: when each subgraph starts and ends, told from the `tasks` of all graphs."""

from collections.abc import Iterator
from typing import Any

from threadkeep.graphs.failures import classify

Namespace = tuple[str, ...]


class Subgraphs:
    def __init__(self) -> None:
        # What each subgraph's events say of it, while it runs.
        self._running: dict[Namespace, dict[str, Any]] = {}
        # By the id of the task that makes the call.
        self._tool_calls: dict[str, str] = {}

    def changes(self, namespace: Namespace, task: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if "result" in task:
            self._tool_calls.pop(task["id"], None)
            # A subgraph with `checkpointer=True` goes by its node's name alone.
            inside = [(*namespace, name) for name in (f"{task['name']}:{task['id']}", task["name"])]
            for each in [each for each in reversed(self._running) if each[: len(namespace) + 1] in inside]:
                yield {**self._running.pop(each), **_ending(task["error"], bool(task["interrupts"]))}
            return
        if call_id := _tool_call_id(task.get("input")):
            self._tool_calls[task["id"]] = call_id
        if namespace and namespace not in self._running:
            # A node's second call of a subgraph has a number as the last part of its namespace.
            caller = next((part.partition(":")[2] for part in reversed(namespace) if ":" in part), "")
            cause = {"tool_call_id": self._tool_calls[caller]} if caller in self._tool_calls else {}
            self._running[namespace] = {"namespace": list(namespace), **cause}
            yield {**self._running[namespace], "event": "started"}

    def end_all(self, error: BaseException | None) -> Iterator[dict[str, Any]]:
        """A graph that fails reports no result for its task. The innermost ends first."""
        while self._running:
            yield {**self._running.popitem()[1], **_ending(error, paused=False)}


def _tool_call_id(given: Any) -> str | None:
    """A tool node's task is given its one call, alone or with the state."""
    call = given.get("tool_call") if isinstance(given, dict) else None
    if isinstance(given, list) and len(given) == 1:
        call = given[0]
    return call.get("id") if isinstance(call, dict) and "args" in call else None


def _ending(error: BaseException | None, paused: bool) -> dict[str, Any]:
    if paused or (error and not isinstance(error, Exception)):
        return {"event": "interrupted"}
    if error:
        return {"event": "failed", "error": {"error": type(error).__name__, "message": classify(error)[2]}}
    return {"event": "completed"}

"""`before_snapshot` and `after_restore`, for a graph's own code. Where no snapshot is taken, they do nothing."""

import inspect
import os
from collections.abc import Callable
from typing import TypeVar

Hook = TypeVar("Hook", bound=Callable[[], object])


def before_snapshot(hook: Hook) -> Hook:
    """Calls `hook` once, when everything has been imported and Lambda is about to take its snapshot."""
    if _takes_snapshot():
        from snapshot_restore_py import register_before_snapshot

        register_before_snapshot(_call, hook)
    return hook


def after_restore(hook: Hook) -> Hook:
    """Calls `hook` in each restored sandbox, before its first request. All such hooks together have 10 seconds."""
    if _takes_snapshot():
        from snapshot_restore_py import register_after_restore

        register_after_restore(_call, hook)
    return hook


def _takes_snapshot() -> bool:
    return os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start"


def _call(hook: Callable[[], object]) -> None:
    from threadkeep.graphs.event_loop import run_on_loop

    # An async client belongs to the loop that first used it.
    if inspect.iscoroutine(work := hook()):
        run_on_loop(work)

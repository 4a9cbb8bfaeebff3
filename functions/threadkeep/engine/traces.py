"""Sends runs to LangSmith, if LangSmith's own environment variables have turned tracing on."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langsmith import tracing_context
from langsmith.run_trees import WriteReplica
from langsmith.utils import get_tracer_project, tracing_is_enabled

from threadkeep.compat import tracing
from threadkeep.runs.leases import Claim

# While LangSmith is down, each invocation is billed for this long.
FLUSH_SECONDS = 3.0
_SPARE_SECONDS = 0.5


def is_on() -> bool:
    return bool(tracing_is_enabled())


@contextmanager
def of(claim: Claim) -> Iterator[RunnableConfig]:
    """Around one attempt. Gives what to add to the graph's config."""
    if not is_on():
        yield {}
        return
    # Clients give feedback by the run's id. LangSmith takes an id once, so later attempts get their own.
    config: RunnableConfig = {"run_id": UUID(claim.run_id)} if claim.attempt == 1 else {}
    if not (asked := claim.request.get("langsmith_tracer")):
        yield config
        return
    usual = get_tracer_project()
    named, example = asked.get("project_name", usual), asked.get("example_id")
    # The primary keeps the ids, and any other gets new ones.
    replicas: dict[str | None, WriteReplica] = {usual: {"project_name": usual, "primary": True}}
    replica = replicas.setdefault(named, {"project_name": named})
    replica["updates"] = {"reference_example_id": example} if example else None
    with tracing_context(replicas=list(replicas.values())):
        yield config


def flush(deadline: float) -> None:
    """LangSmith sends from a thread, which would freeze with its sandbox. `deadline` is on the monotonic clock."""
    if client := tracing.client_in_use():
        seconds = max(min(FLUSH_SECONDS, deadline - time.monotonic() - _SPARE_SECONDS), 0)
        # Its own timeout leaves out part of the sending.
        sending = threading.Thread(target=client.flush, args=(seconds,), name="traces", daemon=True)
        sending.start()
        sending.join(seconds)

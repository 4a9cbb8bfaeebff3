"""The checks that a request for a run must pass before it is stored."""

import contextlib
from dataclasses import replace
from functools import partial

from threadkeep.engine import traces
from threadkeep.errors import NotFound
from threadkeep.identity import Caller, needs_operator
from threadkeep.runs import threads
from threadkeep.runs.requests import RunRequest
from threadkeep.service.policies import input_policy
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState


def check(state: ThreadState, caller: Caller, request: RunRequest, place: CheckpointAddress) -> None:
    role = state.engine.settings.operator_role
    # A project costs its owner money, and an example's runs are an experiment's results.
    if (
        request.get("langsmith_tracer")
        and traces.is_on()
        and not (caller.operator or "parent_thread" in request)
    ):
        raise needs_operator(role, "Choosing where a run is traced")
    check_input = partial(input_policy.check, role, request=request, operator=caller.operator)
    state.inspect(lambda graph, config: check_input(graph, place.within(config)), request=request)


def check_takes_messages(state: ThreadState, caller: Caller, graph_id: str | None) -> None:
    """For a chat message, which LangGraph would drop without a word if the graph's input had no place for it."""
    if state.engine.graphs.all_take_messages:
        return
    if graph_id is None:
        with contextlib.suppress(NotFound):
            state = replace(state, thread=threads.find(state.engine.db, caller, state.thread.thread_id))
    state.inspect(input_policy.check_takes_messages, request={})

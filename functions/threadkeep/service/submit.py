"""Starts the run that a protocol request asks for: new input, a replay, a command, or a decision."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any, Literal, cast
from uuid import uuid4

from langchain_core.runnables import RunnableConfig

from threadkeep.approvals import decisions
from threadkeep.approvals.decisions import Answer
from threadkeep.engine import open_tool_calls
from threadkeep.engine.engine import Engine
from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.messages import check_ids, takes_messages
from threadkeep.identity import Caller, needs_operator
from threadkeep.runs import stateless, threads
from threadkeep.runs.requests import Idempotency, RunRequest
from threadkeep.runs.threads import Thread
from threadkeep.service import input_policy, input_validation, resume, state_read, thread_search
from threadkeep.service.admission import Accepted, accept
from threadkeep.service.assistants import Assistant
from threadkeep.service.cancel import cancel_runs
from threadkeep.service.state_read import HEAD, CheckpointAddress
from threadkeep.storage.scoping import thread_key

Strategy = Literal["reject", "interrupt", "rollback", "enqueue"]


@dataclass(frozen=True)
class Order:
    """`request["command"]` may hold `resume`. With no `thread_id` the run is stateless."""

    assistant: Assistant
    thread_id: str | None
    request: RunRequest
    place: CheckpointAddress = HEAD
    strategy: Strategy = "enqueue"
    create_thread: bool = False
    keep_thread: bool = False
    idempotency: Idempotency | None = None
    # Whether the caller stays, and so executes the run.
    attended: bool = True
    received_at: float | None = None


def start(engine: Engine, caller: Caller, order: Order) -> Accepted:
    if order.idempotency and (earlier := order.idempotency.earlier_run(engine.db)):
        return Accepted(*earlier)
    engine.graphs.require(order.assistant.graph_id)
    command = order.request.get("command", {})
    if not caller.operator and command.keys() - {"resume"}:
        raise needs_operator(engine.settings.operator_role, "A command with `goto` or `update`")
    thread = _thread(engine, caller, order)
    if order.request.get("input") is not None and order.place == HEAD:
        return _accept(engine, caller, order, thread)
    located = state_read.locate(engine, thread.key, order.place)
    if located and not located.newest:
        if "resume" in command:
            raise Conflict(
                "A resume answers the thread's current pause, not an earlier checkpoint's. "
                "Run from that checkpoint with no input, then answer the new pause.",
                code="stale_checkpoint",
            )
        if located.is_of_one_call and order.request.get("input") is None:
            raise state_read.would_start_over(located)
        order = replace(order, request={**order.request, "checkpoint": located.coordinates})
        return _accept(engine, caller, order, thread)
    # From here on the checkpoint, if one was named, is the head: older clients name it on every turn.
    if "resume" in command:
        answers = resume.answers(
            caller, resume.pending(engine, thread.key), command["resume"], order.received_at
        )
        return _decide(engine, caller, order, thread, answers)
    if order.request.get("input") is None and not command:
        if located is None:
            raise Invalid("This thread has no state to continue from. Send `input`.", code="input_required")
        if stops := [each for each in resume.pending(engine, thread.key) if each.kind == "breakpoint"]:
            return _decide(engine, caller, order, thread, [(each, {"type": "approve"}) for each in stops])
    return _accept(engine, caller, order, thread)


def require_messages(engine: Engine, caller: Caller, thread_id: str, graph_id: str | None) -> None:
    """For a chat message, which LangGraph would drop without a word if the graph's input had no place for it."""
    if engine.graphs.all_take_messages:
        return
    key = thread_key(caller, thread_id)
    if graph_id is None:
        with contextlib.suppress(NotFound):
            graph_id = threads.find(engine.db, caller, thread_id).graph_id

    async def check(graph: Graph, config: RunnableConfig) -> None:
        if not takes_messages(graph):
            raise Invalid(
                f"The graph {config['configurable']['graph_id']!r} has no `messages` in its input, so it cannot "
                "take a question. Run it with POST /threads/{thread_id}/runs/wait, or name another `graph`.",
                code="graph_takes_no_messages",
            )

    state_read.inspect(engine, caller, Thread(key, thread_id, graph_id), check, request={})


def _thread(engine: Engine, caller: Caller, order: Order) -> Thread:
    thread_id = order.thread_id or str(uuid4())
    if order.thread_id and (not order.create_thread or "resume" in order.request.get("command", {})):
        threads.find(engine.db, caller, thread_id)
    return Thread(thread_key(caller, thread_id), thread_id, order.assistant.graph_id)


def _check(engine: Engine, caller: Caller, order: Order, thread: Thread) -> None:
    request, role = _over(order.assistant, order.request), engine.settings.operator_role
    given = request.get("input")

    async def check(graph: Graph, config: RunnableConfig) -> None:
        input_policy.check_breakpoints(role, graph, request, operator=caller.operator)
        command = request.get("command", {})
        input_validation.check_targets(graph, command.get("goto", []))
        await open_tool_calls.check_command(graph, order.place.within(config), command.get("update"))
        if given is not None:
            input_validation.check_shape(graph, given)
            input_policy.check_input(role, graph, given, operator=caller.operator)
            await input_validation.check_values(graph, order.place.within(config), given)
            if not caller.operator:
                await check_ids(role, graph, order.place.within(config), given)

    state_read.inspect(engine, caller, thread, check, request=request)


def _accept(engine: Engine, caller: Caller, order: Order, thread: Thread) -> Accepted:
    _check(engine, caller, order, thread)
    assistant = order.assistant
    first = [thread_search.labelling(thread.key, {"assistant_id": assistant.assistant_id})]
    if order.strategy == "interrupt" or order.strategy == "rollback":
        first.append(cancel_runs(thread.key, None, order.strategy))
    if order.thread_id is None and not order.keep_thread:
        first.append(stateless.marking(thread.key))
    return accept(
        engine,
        caller,
        thread.thread_id,
        _over(assistant, order.request),
        graph_id=assistant.graph_id,
        if_pending="supersede",
        create=order.thread_id is None or order.create_thread,
        only_if_idle=order.strategy == "reject",
        idempotency=order.idempotency,
        execute=order.attended,
        first=tuple(first),
    )


def _decide(engine: Engine, caller: Caller, order: Order, thread: Thread, answers: list[Answer]) -> Accepted:
    """The run that paused keeps its graph, and its config unless the request brings one."""
    _check(engine, caller, order, threads.find(engine.db, caller, thread.thread_id))
    given: dict[str, Any] = dict(_over(order.assistant, order.request))
    changes: dict[str, Any] = {
        name: given[name] for name in ("config", "context", "metadata", "stream") if name in order.request
    }
    # A run's own breakpoints end with it.
    changes |= {name: given.get(name) for name in ("interrupt_before", "interrupt_after")}
    run_id = decisions.decide(
        engine.backend,
        answers,
        by=caller.user,
        via="protocol",
        idempotency=order.idempotency,
        request=cast(RunRequest, changes),
        follows=order.attended,
    )
    return Accepted(run_id, thread.key, thread.thread_id)


def _over(assistant: Assistant, request: RunRequest) -> RunRequest:
    """The request's settings over the assistant's."""
    merged: RunRequest = {**request, "assistant_id": assistant.assistant_id}
    config = request.get("config", {})
    if assistant.config:
        configurable = {**assistant.config.get("configurable", {}), **config.get("configurable", {})}
        merged["config"] = {**assistant.config, **config, "configurable": configurable}
    if assistant.context:
        merged["context"] = {**assistant.context, **request.get("context", {})}
    return merged

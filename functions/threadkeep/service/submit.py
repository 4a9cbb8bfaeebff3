"""The one way to start a run: new input, a replay, a command or a decision, whichever route it came by."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, cast
from uuid import uuid4

from langchain_core.runnables import RunnableConfig

from threadkeep.approvals import decisions, pauses
from threadkeep.approvals.decisions import Answer
from threadkeep.engine import open_tool_calls
from threadkeep.engine.engine import Engine
from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.graphs.factories import Graph
from threadkeep.graphs.messages import check_ids, takes_messages
from threadkeep.identity import Caller, needs_operator
from threadkeep.runs import leases, lifecycle, stateless, threads, transaction
from threadkeep.runs.leases import Claim
from threadkeep.runs.requests import Idempotency, RunRequest
from threadkeep.runs.threads import Thread
from threadkeep.service import admission, input_policy, input_validation, resume, state_read, thread_search
from threadkeep.service.admission import IfPending
from threadkeep.service.assistants import Assistant
from threadkeep.service.state_read import HEAD, CheckpointAddress
from threadkeep.storage import head
from threadkeep.storage.database import Refused, Statement
from threadkeep.storage.scoping import thread_key

Strategy = Literal["reject", "interrupt", "rollback", "enqueue"]
_CANCELLING = ("cancel", "supersede")


@dataclass(frozen=True)
class Submission:
    """`request["command"]` may hold `resume`. With no `thread_id` the run is stateless."""

    thread_id: str | None
    request: RunRequest
    # By default, the graph that the thread last ran.
    graph_id: str | None = None
    # None for a chat message, whose `request` we have made ourselves.
    assistant: Assistant | None = None
    place: CheckpointAddress = HEAD
    strategy: Strategy = "enqueue"
    if_pending: IfPending = "supersede"
    create_thread: bool = False
    keep_thread: bool = False
    idempotency: Idempotency | None = None
    # Whether the caller stays, and so executes the run.
    attended: bool = True
    received_at: float | None = None

    @property
    def whole_request(self) -> RunRequest:
        return self.assistant.applied_to(self.request) if self.assistant else self.request


@dataclass(frozen=True)
class Accepted:
    """`claim` is the thread's next run, which may be an earlier one. Whoever gets it must execute it."""

    run_id: str
    thread_key: str
    thread_id: str
    claim: Claim | None = None


def submit(engine: Engine, caller: Caller, asked: Submission) -> Accepted:
    # A repeat could fail the checks below, on the state that its first run left. No check of a chat message can.
    if asked.assistant and asked.idempotency and (earlier := asked.idempotency.earlier_run(engine.db)):
        return Accepted(*earlier)
    if asked.graph_id is not None:
        engine.graphs.require(asked.graph_id)
    command = asked.request.get("command", {})
    if not caller.operator and command.keys() - {"resume"}:
        raise needs_operator(engine.settings.operator_role, "A command with `goto` or `update`")
    thread = _thread(engine, caller, asked)
    if asked.request.get("input") is not None and asked.place == HEAD:
        return _accept(engine, caller, asked, thread)
    located = state_read.locate(engine, thread.key, asked.place)
    if located and not located.newest:
        if "resume" in command:
            raise Conflict(
                "A resume answers the thread's current pause, not an earlier checkpoint's. "
                "Run from that checkpoint with no input, then answer the new pause.",
                code="stale_checkpoint",
            )
        if located.is_of_one_call and asked.request.get("input") is None:
            raise state_read.would_start_over(located)
        asked = replace(asked, request={**asked.request, "checkpoint": located.coordinates})
        return _accept(engine, caller, asked, thread)
    # From here on the checkpoint, if one was named, is the head: older clients name it on every turn.
    if "resume" in command:
        answers = resume.answers(
            caller, decisions.still_pending(engine.backend, thread.key), command["resume"], asked.received_at
        )
        return _decide(engine, caller, asked, thread, answers)
    if asked.request.get("input") is None and not command:
        if located is None:
            raise Invalid("This thread has no state to continue from. Send `input`.", code="input_required")
        if stops := [
            each for each in decisions.still_pending(engine.backend, thread.key) if each.kind == "breakpoint"
        ]:
            return _decide(engine, caller, asked, thread, [(each, {"type": "approve"}) for each in stops])
    return _accept(engine, caller, asked, thread)


def _require_messages(engine: Engine, caller: Caller, thread: Thread) -> None:
    """For a chat message, which LangGraph would drop without a word if the graph's input had no place for it."""
    if engine.graphs.all_take_messages:
        return
    if thread.graph_id is None:
        with contextlib.suppress(NotFound):
            thread = threads.find(engine.db, caller, thread.thread_id)

    async def check(graph: Graph, config: RunnableConfig) -> None:
        if not takes_messages(graph):
            raise Invalid(
                f"The graph {config['configurable']['graph_id']!r} has no `messages` in its input, so it cannot "
                "take a question. Run it with POST /threads/{thread_id}/runs/wait, or name another `graph`.",
                code="graph_takes_no_messages",
            )

    state_read.inspect(engine, caller, thread, check, request={})


def _thread(engine: Engine, caller: Caller, asked: Submission) -> Thread:
    thread_id = asked.thread_id or str(uuid4())
    if asked.thread_id and (not asked.create_thread or "resume" in asked.request.get("command", {})):
        threads.find(engine.db, caller, thread_id)
    return Thread(thread_key(caller, thread_id), thread_id, asked.graph_id)


def _check(engine: Engine, caller: Caller, asked: Submission, thread: Thread) -> None:
    request, role = asked.whole_request, engine.settings.operator_role
    given = request.get("input")

    async def check(graph: Graph, config: RunnableConfig) -> None:
        input_policy.check_breakpoints(role, graph, request, operator=caller.operator)
        command = request.get("command", {})
        input_validation.check_targets(graph, command.get("goto", []))
        await open_tool_calls.check_command(graph, asked.place.within(config), command.get("update"))
        if given is not None:
            input_validation.check_shape(graph, given)
            input_policy.check_input(role, graph, given, operator=caller.operator)
            await input_validation.check_values(graph, asked.place.within(config), given)
            if not caller.operator:
                await check_ids(role, graph, asked.place.within(config), given)

    state_read.inspect(engine, caller, thread, check, request=request)


def _accept(engine: Engine, caller: Caller, asked: Submission, thread: Thread) -> Accepted:
    """Stores the run. If the caller stays and the thread is free, the same round trip claims it and loads its state."""
    if asked.assistant:
        _check(engine, caller, asked, thread)
    else:
        _require_messages(engine, caller, thread)
    run_id, fence = str(uuid4()), leases.new_fence(thread.key)
    claiming = [lifecycle.claim(fence, engine.settings.lease_seconds), *head.load(thread.key)]
    while True:
        try:
            _, rows = transaction.commit(
                engine.backend,
                thread.key,
                *_changes(engine, caller, asked, thread, run_id),
                lock=admission.locks(caller, thread, create=asked.thread_id is None or asked.create_thread),
                announce=run_id if asked.if_pending in _CANCELLING else None,
                # If it is sent again, the same token gets back the claim that it made.
                read=claiming if asked.attended else (),
                done=Statement("SELECT run_id FROM threadkeep.runs WHERE run_id = %(id)s", {"id": run_id}),
                wake_after=None if asked.attended else 0,
            )
            return Accepted(
                run_id, thread.key, thread.thread_id, Claim.from_rows(fence, *rows) if rows else None
            )
        except Refused as refusal:
            if refusal.reason != "repeat":
                admission.explain(engine, caller, thread, refusal, asked.if_pending)
            elif asked.idempotency and (earlier := asked.idempotency.earlier_run(engine.db)):
                return Accepted(*earlier)


def _changes(
    engine: Engine, caller: Caller, asked: Submission, thread: Thread, run_id: str
) -> Iterator[Statement]:
    key, request, repeat_key = (
        thread.key,
        asked.whole_request,
        asked.idempotency.key if asked.idempotency else None,
    )
    yield admission.check(
        engine, caller, thread, run_id, repeat_key, asked.if_pending, only_if_idle=asked.strategy == "reject"
    )
    if asked.assistant:
        yield thread_search.labelling(key, {"assistant_id": asked.assistant.assistant_id})
    if asked.strategy == "interrupt" or asked.strategy == "rollback":
        yield lifecycle.cancel(key, None, asked.strategy)
    if asked.thread_id is None and not asked.keep_thread:
        yield stateless.marking(key)
    if asked.if_pending in _CANCELLING:
        yield pauses.cancel_pending(key, via="new_message", named_too=asked.if_pending == "cancel")
        request = {**request, "if_pending": asked.if_pending}
    yield lifecycle.accept(
        run_id,
        key,
        caller,
        request,
        asked.idempotency,
        graph_id=asked.graph_id,
        default_graph=engine.graphs.default,
    )


def _decide(
    engine: Engine, caller: Caller, asked: Submission, thread: Thread, answers: list[Answer]
) -> Accepted:
    """The run that paused keeps its graph, and its config unless the request brings one."""
    _check(engine, caller, asked, threads.find(engine.db, caller, thread.thread_id))
    given: dict[str, Any] = dict(asked.whole_request)
    changes: dict[str, Any] = {
        name: given[name] for name in ("config", "context", "metadata", "stream") if name in asked.request
    }
    # A run's own breakpoints end with it.
    changes |= {name: given.get(name) for name in ("interrupt_before", "interrupt_after")}
    run_id = decisions.decide(
        engine.backend,
        answers,
        by=caller,
        via="protocol",
        idempotency=asked.idempotency,
        request=cast(RunRequest, changes),
        follows=asked.attended,
    )
    return Accepted(run_id, thread.key, thread.thread_id)

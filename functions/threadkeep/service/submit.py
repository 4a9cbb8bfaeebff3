"""The one way to ask for a run, whichever route it came by: new input, a replay, a command or a resume."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal
from uuid import uuid4

from threadkeep.approvals import decisions, pauses
from threadkeep.approvals.decisions import Answer
from threadkeep.audit import events
from threadkeep.authoring import recall_cache
from threadkeep.engine.engine import Engine
from threadkeep.engine.profile import profile_of
from threadkeep.errors import Conflict, Invalid
from threadkeep.identity import Caller, Service, needs_operator
from threadkeep.runs import delayed_runs, lifecycle, stateless, thread_files, thread_ttl, threads, transaction
from threadkeep.runs.leases import Claim
from threadkeep.runs.lifecycle import CancelMode
from threadkeep.runs.requests import Idempotency, NewRun, RunRequest
from threadkeep.runs.threads import Thread
from threadkeep.runs.usage.table import within_budget
from threadkeep.service import admission, resume, withdrawal
from threadkeep.service.admission import IfPending
from threadkeep.service.assistants import Assistant
from threadkeep.service.policies import client_input, run_policy, service_policy
from threadkeep.service.threads.state_read import HEAD, CheckpointAddress, ThreadState
from threadkeep.settings import PREFIX
from threadkeep.storage import head
from threadkeep.storage.database import Refused, Statement
from threadkeep.storage.fence import Fence
from threadkeep.storage.scoping import thread_key

Strategy = Literal["reject", "interrupt", "rollback", "enqueue"]


@dataclass(frozen=True)
class Submission:
    """`request["command"]` may hold `resume`. With no `thread_id` the run is stateless."""

    caller: Caller
    thread_id: str | None
    request: RunRequest
    # By default, the graph that the thread last ran.
    graph_id: str | None = None
    assistant: Assistant | None = None
    place: CheckpointAddress = HEAD
    strategy: Strategy = "enqueue"
    if_pending: IfPending = "supersede"
    create_thread: bool = False
    keep_thread: bool = False
    # Metadata for a thread that this run creates.
    labels: dict[str, Any] | None = None
    idempotency: Idempotency | None = None
    # Whether the caller stays, and so executes the run.
    attended: bool = True
    received_at: float | None = None
    # We have made `request` ourselves, of one user message, so the input policy has nothing to refuse.
    is_chat_message: bool = False
    # With either of these, give `if_pending="queue"` and `attended=False`.
    after_seconds: float = 0
    # For a cron: given the run's id and thread key, the statements that record the tick.
    # The rate limit does not apply.
    tick: Callable[[str, str], Sequence[Statement]] | None = None

    @property
    def whole_request(self) -> RunRequest:
        return self.assistant.applied_to(self.request) if self.assistant else self.request

    @property
    def cancels_approvals(self) -> bool:
        return self.if_pending in ("cancel", "supersede")

    @property
    def cancels_runs(self) -> CancelMode | None:
        if self.strategy == "interrupt" or self.strategy == "rollback":
            return self.strategy
        return None


@dataclass(frozen=True)
class Accepted:
    """`claim` is the thread's next run, which may be an earlier one. Whoever gets it must execute it."""

    run_id: str
    thread_key: str
    thread_id: str
    claim: Claim | None = None


@dataclass(frozen=True)
class Staged:
    """A run that has passed its checks, and the statements that would store it."""

    run_id: str
    thread: Thread
    locks: list[Statement]
    change: transaction.Change

    @property
    def done(self) -> Statement:
        return Statement("SELECT run_id FROM threadkeep.runs WHERE run_id = %(id)s", {"id": self.run_id})


def submit(
    engine: Engine, asked: Submission, *, accept: Callable[[ThreadState, Submission], Accepted] | None = None
) -> Accepted:
    """`accept` takes the place of storing a run that is no decision. It starts from `stage`."""
    accept = accept or _accept
    if isinstance(asked.caller, Service):
        asked = service_policy.limited(asked.caller, asked)
    # A repeat could fail the checks below, on the state that its first run left. No check of a chat message can.
    key = None if asked.is_chat_message else asked.idempotency
    if key and (earlier := key.earlier_run(engine.db)):
        return Accepted(*earlier)
    if asked.graph_id is not None:
        engine.graphs.require(asked.graph_id)
    if asked.after_seconds:
        require_worker(engine, "`after_seconds`")
    caller, thread_id = asked.caller, asked.thread_id or str(uuid4())
    command, has_input = asked.request.get("command", {}), asked.request.get("input") is not None
    # A cron or a delayed run withdraws nothing.
    if command == withdrawal.TO_THE_END and asked.thread_id and asked.cancels_approvals:
        run = NewRun(str(uuid4()), asked.request, asked.idempotency)
        if run_id := withdrawal.by_command(
            engine, caller, thread_id, asked.place, run, follows=asked.attended
        ):
            return Accepted(run_id, thread_key(caller, thread_id), thread_id)
    if not caller.operator and command.keys() - {"resume"}:
        raise needs_operator(engine.settings.operator_role, "A command with `goto` or `update`")
    if asked.thread_id and (not asked.create_thread or "resume" in command):
        threads.find(engine.db, caller, thread_id)
    state = ThreadState(engine, Thread(thread_key(caller, thread_id), thread_id, asked.graph_id), caller)
    if has_input and asked.place == HEAD:
        return accept(state, asked)
    located = state.locate(asked.place)
    if located and not located.newest:
        if isinstance(caller, Service):
            raise service_policy.cannot_decide("fork a thread")
        if "resume" in command:
            raise Conflict(
                "A resume answers the thread's current pause, not an earlier checkpoint's. "
                "Run from that checkpoint with no input, then answer the new pause.",
                code="stale_checkpoint",
            )
        if located.in_per_call_subgraph and not has_input:
            raise located.would_start_over()
        return accept(state, replace(asked, request={**asked.request, "checkpoint": located.coordinates}))
    # From here on the checkpoint, if one was named, is the head: older clients name it on every turn.
    if "resume" in command:
        pending = decisions.expire_overdue(engine.backend, state.thread.key)
        return _decide(state, asked, resume.answers(caller, pending, command["resume"], asked.received_at))
    if not (has_input or command):
        if located is None:
            raise Invalid("This thread has no state to continue from. Send `input`.", code="input_required")
        pending = decisions.expire_overdue(engine.backend, state.thread.key)
        if stops := [(each, {"type": "approve"}) for each in pending if each.kind == "breakpoint"]:
            return _decide(state, asked, stops)
    return accept(state, asked)


def chat_input(engine: Engine, caller: Caller, text: str, file_ids: Sequence[str] = ()) -> RunRequest:
    """The request for one message of the user's."""
    content: Any = text
    if file_ids:
        from threadkeep.service.files import message_content

        content = message_content(engine.backend, caller, text, file_ids)
    return {"input": {"messages": [{"role": "user", "content": content}]}}


def check(engine: Engine, asked: Submission) -> None:
    """Refuses input that `submit` would refuse, for a run that is to be submitted later."""
    thread_id = asked.thread_id or str(uuid4())
    thread = Thread(thread_key(asked.caller, thread_id), thread_id, asked.graph_id)
    run_policy.check(
        ThreadState(engine, thread, asked.caller), asked.caller, asked.whole_request, asked.place
    )


def require_worker(engine: Engine, feature: str) -> None:
    if not engine.waker.delivers:
        raise Invalid(f"{feature} needs a worker, and {PREFIX}QUEUE_URL is not set.", code="unsupported")


def stage(state: ThreadState, asked: Submission) -> Staged:
    asked = _as_meant(state, asked)
    if asked.is_chat_message:
        run_policy.check_takes_messages(state, asked.caller, asked.graph_id)
    else:
        run_policy.check(state, asked.caller, asked.whole_request, asked.place)
    engine, thread = state.engine, state.thread
    given = [asked.request.get("input"), asked.request.get("command")]
    files = thread_files.attaching(engine.backend, asked.caller.owner, thread.key, given)
    run_id, create = str(uuid4()), not asked.thread_id or asked.create_thread
    metadata = asked.request.get("metadata", {}) if asked.thread_id else {}
    locks = admission.locks(asked.caller, thread, metadata, create=create, counted=not asked.tick)
    changes = [*_changes(engine, thread, asked, run_id), *files]
    announce = run_id if asked.cancels_approvals or asked.cancels_runs else None
    return Staged(run_id, thread, locks, transaction.Change(thread.key, changes, announce))


def _accept(state: ThreadState, asked: Submission) -> Accepted:
    """Stores the run. If the caller stays and the thread is free, the same round trip claims it and loads its state."""
    engine, thread, staged = state.engine, state.thread, stage(state, asked)
    fence = Fence(thread.key)
    claiming = [lifecycle.claim(fence, engine.settings.lease_seconds), *head.load(thread.key)]
    recalling = _early_recall(engine, thread, asked) if asked.attended else []
    while True:
        sent_at = time.monotonic()
        try:
            _, rows = transaction.commit(
                engine.backend,
                thread.key,
                *staged.change.statements,
                lock=staged.locks,
                announce=staged.change.announce,
                # If it is sent again, the same token gets back the claim that it made.
                read=[*claiming, *recalling] if asked.attended else (),
                done=staged.done,
                wake_after=None if asked.attended else 0,
            )
            claim = Claim.from_rows(fence, *rows[: len(claiming)]) if asked.attended else None
            if recalling and claim and claim.run_id == staged.run_id:
                recall_cache.keep(fence, asked.request.get("input"), rows[len(claiming) :], sent_at)
            return Accepted(staged.run_id, thread.key, thread.thread_id, claim)
        except Refused as refusal:
            if refusal.reason != "repeat":
                admission.explain(engine, asked.caller, thread, refusal, asked.if_pending)
            elif asked.idempotency and (earlier := asked.idempotency.earlier_run(engine.db)):
                return Accepted(*earlier)


def _early_recall(engine: Engine, thread: Thread, asked: Submission) -> list[Statement]:
    """If the request names no graph, only the claim will tell which one the thread has."""
    graph_ids = [asked.graph_id] if asked.graph_id else engine.graphs.ids
    return recall_cache.queries_for_claim(
        engine.settings, graph_ids, asked.caller.owner, thread.key, asked.request.get("input")
    )


def _changes(engine: Engine, thread: Thread, asked: Submission, run_id: str) -> Iterator[Statement]:
    key, request = thread.key, asked.whole_request
    if asked.cancels_approvals:
        request = {**request, "if_pending": asked.if_pending}
    if profile := profile_of(asked.caller).fields:
        request = {**request, "profile": profile}
    run = NewRun(run_id, request, asked.idempotency, background=not asked.attended)
    per_minute, only_if_idle = (
        0 if asked.tick else engine.settings.runs_per_minute,
        asked.strategy == "reject",
    )
    yield admission.check(
        asked.caller, key, run, asked.if_pending, per_minute=per_minute, only_if_idle=only_if_idle
    )
    # A node's run is part of a turn that has been let in, and may be carrying out a decision.
    if (budget := engine.settings.tokens_per_day) and (asked.tick or "parent_thread" not in request):
        yield within_budget(asked.caller.owner, budget)
    yield from thread_ttl.starting(key, engine.keys.thread_ttl)
    if asked.tick:
        yield from asked.tick(run_id, key)
    if asked.labels:
        yield threads.labelling(key, asked.labels)
    if asked.assistant:
        yield threads.labelling(key, {"assistant_id": asked.assistant.assistant_id})
    if mode := asked.cancels_runs:
        yield from (
            delayed_runs.replacing(key, mode) if asked.after_seconds else [lifecycle.cancel(key, None, mode)]
        )
    if asked.thread_id is None and not asked.keep_thread:
        yield stateless.marking(key)
    if asked.cancels_approvals:
        yield pauses.cancel_pending(key, via="new_message", named_too=asked.if_pending == "cancel")
    yield lifecycle.accept(run, key, asked.caller, asked.graph_id, engine.graphs.default)
    if isinstance(caller := asked.caller, Service):
        yield events.record(
            "acted_as",
            tenant_key=caller.tenant_key,
            actor=caller.client,
            via="service",
            user=caller.user,
            thread_id=thread.thread_id,
            turn_id=run_id,
        )
    if asked.after_seconds:
        yield from delayed_runs.delaying(run_id, asked.caller.owner, asked.after_seconds)


def _decide(state: ThreadState, asked: Submission, answers: list[Answer]) -> Accepted:
    if asked.after_seconds:
        raise Invalid(
            "A decision cannot be delayed, since its approval could change or expire meanwhile. "
            "Send it without `after_seconds`.",
            code="unsupported",
        )
    thread = threads.find(state.engine.db, asked.caller, state.thread.thread_id)
    state = replace(state, thread=thread)
    run_policy.check(state, asked.caller, asked.whole_request, asked.place)
    run_id = resume.decide(
        state,
        asked.caller,
        answers,
        asked.whole_request,
        sent=asked.request.keys(),
        idempotency=asked.idempotency,
        follows=asked.attended,
    )
    return Accepted(run_id, thread.key, thread.thread_id)


def _as_meant(state: ThreadState, asked: Submission) -> Submission:
    given = asked.request.get("input")
    if asked.is_chat_message or "parent_thread" in asked.request or not isinstance(given, dict):
        return asked
    meant = client_input.as_meant(state, asked.caller, given, asked.whole_request, asked.place)
    return replace(asked, request={**asked.request, "input": meant})

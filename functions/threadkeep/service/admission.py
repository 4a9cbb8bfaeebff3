"""Stores a new run and, if its thread is free, claims it and loads its state in the same round trip."""

from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

from threadkeep.approvals import decisions, pauses, records
from threadkeep.approvals.views import view
from threadkeep.engine.engine import Engine
from threadkeep.errors import Conflict, TooMany
from threadkeep.identity import Caller
from threadkeep.runs import leases, notices, threads, users
from threadkeep.runs.leases import Claim
from threadkeep.runs.pending_work import PendingWork
from threadkeep.runs.requests import Idempotency, RunRequest, texts_of
from threadkeep.storage import head
from threadkeep.storage.database import Refused, Statement, to_json
from threadkeep.storage.scoping import thread_key

MAX_WAITING = 20

# `supersede` cancels the approvals that the owner could decide, and queues behind any others.
IfPending = Literal["reject", "cancel", "queue", "supersede"]

# It may have been deleted since the caller looked, and must not come back.
_MUST_EXIST = """
SELECT threadkeep.require(EXISTS (
    SELECT FROM threadkeep.threads WHERE thread_key = %(thread_key)s FOR NO KEY UPDATE
), 'missing')
"""

# Creates the thread, or locks it.
_OPEN_THREAD = """
INSERT INTO threadkeep.threads (thread_key, owner, thread_id) VALUES (%(thread_key)s, %(owner)s, %(thread_id)s)
ON CONFLICT (thread_key) DO UPDATE SET updated_at = now()
"""

_CHECK = """
SELECT
    threadkeep.require(
        NOT EXISTS (SELECT FROM threadkeep.runs WHERE run_id = %(run_id)s)
        AND NOT EXISTS (SELECT FROM threadkeep.runs WHERE idempotency_key = %(key)s), 'repeat'),
    threadkeep.require(%(per_minute)s = 0
        OR (SELECT minute_runs <= %(per_minute)s FROM threadkeep.users WHERE owner = %(owner)s), 'rate_limited'),
    threadkeep.require(NOT EXISTS (
        SELECT FROM threadkeep.approvals WHERE thread_key = %(thread_key)s AND status = 'pending' AND (
            expires_at <= clock_timestamp() OR %(if_pending)s = 'reject'
            OR (%(if_pending)s = 'cancel' AND kind = 'unknown_outcome')
        )), 'approval_pending'),
    threadkeep.require(count(*) = 0 OR NOT %(only_if_idle)s, 'thread_busy'),
    threadkeep.require(count(*) FILTER (WHERE status = 'queued') < %(max_waiting)s, 'queue_full')
FROM threadkeep.runs WHERE thread_key = %(thread_key)s AND status IN ('queued', 'running')
"""

# With no graph named, a thread keeps the one that it has.
_INSERT = """
INSERT INTO threadkeep.runs
    (run_id, turn_id, thread_key, owner, caller, graph_id, request, request_texts, idempotency_key, fingerprint)
SELECT %(run_id)s, %(run_id)s, thread_key, owner, %(caller)s, coalesce(%(graph_id)s, graph_id, %(default_graph)s),
    %(request)s, %(texts)s, %(key)s, %(fingerprint)s
FROM threadkeep.threads WHERE thread_key = %(thread_key)s
"""


@dataclass(frozen=True)
class Accepted:
    """`claim` is the thread's next run, which may be an earlier one. Whoever gets it must execute it."""

    run_id: str
    thread_key: str
    thread_id: str
    claim: Claim | None = None


def accept(
    engine: Engine,
    caller: Caller,
    thread_id: str,
    request: RunRequest,
    *,
    graph_id: str | None = None,
    if_pending: IfPending = "reject",
    create: bool = True,
    only_if_idle: bool = False,
    idempotency: Idempotency | None = None,
    execute: bool = True,
    first: tuple[Statement, ...] = (),
) -> Accepted:
    """`first` runs under the thread's lock, after the checks. Without `execute`, the worker is woken instead."""
    if graph_id is not None:
        engine.graphs.require(graph_id)
    key, run_id = thread_key(caller, thread_id), str(uuid4())
    fence, lease_seconds = leases.new_fence(key), engine.settings.lease_seconds
    cancels = if_pending in ("cancel", "supersede")
    params: dict[str, Any] = {
        "run_id": run_id,
        "thread_key": key,
        "thread_id": thread_id,
        "owner": caller.owner,
        "caller": to_json(vars(caller)),
        "graph_id": graph_id,
        "default_graph": engine.graphs.default,
        "request": to_json({**request, "if_pending": if_pending} if cancels else request),
        "texts": texts_of(request),
        "key": idempotency and idempotency.key,
        "fingerprint": idempotency and idempotency.fingerprint,
        "per_minute": engine.settings.runs_per_minute,
        "if_pending": if_pending,
        "only_if_idle": only_if_idle,
        "max_waiting": MAX_WAITING,
    }
    statements = [
        users.count_run(caller),
        *([] if create else [Statement(_MUST_EXIST, params)]),
        Statement(_OPEN_THREAD, params, "open_thread"),
        Statement(_CHECK, params, "accept"),
        *first,
    ]
    if cancels:
        statements.append(pauses.cancel_pending(key, via="new_message", named_too=if_pending == "cancel"))
        statements += notices.staged(engine.settings, key, run_id)
    statements.append(Statement(_INSERT, params, "insert_run"))
    reads = [leases.claiming(fence, lease_seconds), *head.load(key)] if execute else [PendingWork.query(key)]
    while True:
        try:
            rows = engine.db.batch(*statements, *reads)[len(statements) :]
            break
        except Refused as refusal:
            if refusal.reason == "missing":
                raise threads.missing(thread_id) from None
            if refusal.reason != "repeat":
                _explain(engine, caller, key, refusal, if_pending)
                continue
        earlier = idempotency.earlier_run(engine.db) if idempotency else None
        if earlier is not None and earlier[0] != run_id:
            return Accepted(*earlier)
        # Our own batch, sent again after its reply was lost. The same token gets back the claim that it made.
        rows = engine.db.batch(threads.lock(key), *reads)[1:]
        break
    if not execute:
        PendingWork.from_rows(rows[0]).wake_all(engine.waker)
    return Accepted(run_id, key, thread_id, Claim.from_rows(fence, *rows) if execute else None)


def _explain(engine: Engine, caller: Caller, key: str, refusal: Refused, if_pending: IfPending) -> None:
    """Raises the error for a refused run, or returns if what stood in its way has gone."""
    if refusal.reason == "rate_limited":
        raise TooMany(
            f"You may start {engine.settings.runs_per_minute} runs a minute. Wait, then send this again.",
            code="rate_limited",
            retry_after=users.seconds_left_in_minute(engine.db, caller),
        )
    if refusal.reason == "queue_full":
        raise TooMany(
            f"{MAX_WAITING} runs are already waiting on this thread. Let some finish, or cancel them.",
            code="queue_full",
            retry_after=5,
        )
    if refusal.reason == "thread_busy":
        raise Conflict("This thread has a run under way. Wait for it, or cancel it.", code="thread_busy")
    if refusal.reason != "approval_pending":
        raise refusal
    waiting = records.waiting_on(engine.db, key)
    decisions.expire(engine.backend, waiting, follows=True)
    pending = [each for each in waiting if not each.overdue]
    if any(each.kind == "unknown_outcome" for each in pending) and if_pending in ("reject", "cancel"):
        advice = (
            'A call here has an unknown outcome. Its approver must decide it; or send "if_pending": "queue".'
        )
    elif pending and if_pending == "reject":
        advice = 'This thread waits for an approval. Decide it, or send "if_pending": "cancel" or "queue".'
    else:
        return
    raise Conflict(advice, code="approval_pending", approvals=[view(each, caller) for each in pending])

"""Closes an approval, by decision, withdrawal or expiry, together with the run that resumes its thread."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from psycopg.errors import UniqueViolation

from threadkeep.approvals import approvers, inbox_answers, records, validation
from threadkeep.approvals.approvers import Voter
from threadkeep.approvals.records import Approval, Status
from threadkeep.aws.telemetry import emit_metrics, logger
from threadkeep.errors import Conflict, Forbidden, Gone
from threadkeep.identity import Caller
from threadkeep.jobs.backend import Backend
from threadkeep.runs import expiry_timers, lifecycle, thread_files, transaction
from threadkeep.runs.requests import Idempotency, NewRun, RunRequest
from threadkeep.storage.database import Refused, Statement, exact_json, to_json
from threadkeep.text import scrub

_CLOSE = f"""
WITH closed AS (
    UPDATE threadkeep.approvals
    SET status = %(status)s, decision = %(decision)s, decision_text = %(text)s, decided_by = %(by)s,
        decided_via = %(via)s, decided_at = now(), resumed_run_id = %(run_id)s
    WHERE id = %(id)s AND status = 'pending'
      AND coalesce(expires_at <= clock_timestamp(), false) = (%(status)s = 'expired')
    RETURNING id
), dropped AS ({expiry_timers.DROP})
SELECT threadkeep.require(EXISTS (TABLE closed), 'closed')
"""

_CLOSED_BY_US = "SELECT id FROM threadkeep.approvals WHERE id = %(id)s AND resumed_run_id = %(run_id)s"

Answer = tuple[Approval, dict[str, Any]]


def decide(
    backend: Backend,
    answers: Sequence[Answer],
    *,
    by: Voter,
    via: str,
    idempotency: Idempotency | None = None,
    request: RunRequest | None = None,
    follows: bool = False,
    only_if: Statement | None = None,
) -> str:
    """Records decisions on approvals of one turn, all or none, and returns the id of the run that resumes it.

    The first decision wins; the same one again gives the same run.
    `follows` says that the caller will execute the run, so that the worker is woken only as a fallback.
    `only_if` may raise `Refused`. The decision then brings more than an answer, so it is nobody else's repeat.
    """
    answers = [each for answer in answers for each in inbox_answers.spread(backend.db, *answer)]
    for approval, _ in answers:
        approvers.require(by, approval)
    answers = [(approval, _to_store(approval, given)) for approval, given in answers]
    if idempotency and (earlier := idempotency.earlier_run(backend.db)):
        return earlier[0]
    if all(approval.status == "pending" for approval, _ in answers):
        for approval, decision in answers:
            (inbox_answers.check if approval.from_inbox else validation.check)(approval, decision)
        run = NewRun(str(uuid4()), request or {}, idempotency)
        first, said = answers[0][0], [decision for _, decision in answers]
        own = isinstance(by, Caller) and first.belongs_to(by)
        files = (
            thread_files.attaching(backend, first.owner, first.thread_key, [said, run.request.get("command")])
            if own
            else []
        )
        try:
            if run_id := _close(backend, answers, "decided", by.user, via, run, follows, files, only_if):
                return run_id
        except UniqueViolation:
            if idempotency and (earlier := idempotency.earlier_run(backend.db)):
                return earlier[0]
            raise
    if only_if:
        if idempotency and (earlier := idempotency.earlier_run(backend.db)):
            return earlier[0]
        stored = (records.load(backend.db, approval.id) for approval, _ in answers)
        raise _too_late(backend, next(each for each in stored if each.status != "pending"))
    return [
        _repeat(backend, records.load(backend.db, approval.id), decision) for approval, decision in answers
    ][-1]


def _to_store(approval: Approval, given: dict[str, Any]) -> dict[str, Any]:
    return inbox_answers.to_store(approval, given) if approval.from_inbox else validation.normal(given)


def withdraw_all(
    backend: Backend, approvals: Sequence[Approval], caller: Caller, run: NewRun, *, follows: bool = False
) -> str:
    """Closes the caller's own approvals of one turn, all or none, and returns the id of the run that follows."""
    answers = [(each, None) for each in approvals]
    try:
        if run_id := _close(backend, answers, "cancelled", caller.user, "protocol", run, follows):
            return run_id
    except UniqueViolation:
        if not run.idempotency:
            raise
    if run.idempotency and (earlier := run.idempotency.earlier_run(backend.db)):
        return earlier[0]
    raise Conflict("The approval has just closed in another way, which stands.", code="already_decided")


def withdraw(backend: Backend, approval: Approval, caller: Caller) -> Approval:
    if not approval.belongs_to(caller):
        raise Forbidden(
            "Only the thread's owner can withdraw an approval. Reject it instead.", code="not_owner"
        )
    if approval.kind == "unknown_outcome" and approval.status == "pending":
        raise Conflict(
            "A call may or may not have taken effect, and its approver must say which. It cannot be withdrawn.",
            code="unknown_outcome",
        )
    _close(backend, [(approval, None)], "cancelled", caller.user, "api")
    approval = records.load(backend.db, approval.id)
    if approval.status != "cancelled":
        raise _too_late(backend, approval)
    return approval


def expire(backend: Backend, approvals: Sequence[Approval], *, follows: bool = False) -> int:
    """Records the expiry of those that are overdue, and returns how many."""
    overdue = (each for each in approvals if each.overdue)
    return sum(
        bool(_close(backend, [(each, None)], "expired", None, "expiry", follows=follows)) for each in overdue
    )


def expire_overdue(backend: Backend, thread_key: str, *, follows: bool = False) -> list[Approval]:
    """Expires the thread's overdue approvals, and returns those that still wait."""
    waiting = records.waiting_on(backend.db, thread_key)
    expire(backend, waiting, follows=follows)
    return [each for each in waiting if not each.overdue]


def _close(
    backend: Backend,
    answers: Sequence[tuple[Approval, dict[str, Any] | None]],
    status: Status,
    by: str | None,
    via: str,
    run: NewRun | None = None,
    follows: bool = False,
    files: Sequence[Statement] = (),
    only_if: Statement | None = None,
) -> str | None:
    """The new run's id, or None if one of the approvals was no longer open to this."""
    first, run = answers[0][0], run or NewRun(str(uuid4()), {})
    run_id = run.run_id
    closing = {"status": status, "by": scrub(by), "via": via, "run_id": run_id}
    rows = [
        {"id": each.id, "decision": said and to_json(said), "text": exact_json(said)}
        for each, said in answers
    ]
    try:
        transaction.commit(
            backend,
            first.thread_key,
            *(Statement(_CLOSE, closing | row) for row in rows),
            *([only_if] if only_if else []),
            lifecycle.resume(run, first.run_id),
            *files,
            announce=first.turn_id,
            done=Statement(_CLOSED_BY_US, {"id": first.id, "run_id": run_id}),
            wake_after=backend.settings.lease_seconds if follows else 0,
        )
    except Refused as refusal:
        if refusal.reason != "closed":
            raise
        return None
    logger.info("Approval closed", approval_id=first.id, status=status, via=via, run_id=run_id)
    emit_metrics(**{f"Approvals{status.title()}": len(answers)})
    return run_id


def _repeat(backend: Backend, approval: Approval, decision: dict[str, Any]) -> str:
    if approval.resumed_run_id and _comparable(approval.stored_decision) == _comparable(decision):
        return approval.resumed_run_id
    raise _too_late(backend, approval)


def _comparable(decision: dict[str, Any] | None) -> str:
    # As text, since Python holds that True == 1.
    return json.dumps(decision, sort_keys=True)


def _too_late(backend: Backend, approval: Approval) -> Conflict | Gone:
    if approval.status == "pending":
        return Conflict(
            "Some of these approvals have already closed. Decide the others one by one.",
            code="already_decided",
        )
    if approval.decision:
        return Conflict(
            f"This approval was already decided ({approval.decision['type']}), and the first decision stands.",
            code="already_decided",
        )
    expire(backend, [approval])
    happened = "has expired" if approval.status == "expired" else "was cancelled"
    return Gone(f"This approval {happened}. Ask again to get a new one.", code=f"approval_{approval.status}")

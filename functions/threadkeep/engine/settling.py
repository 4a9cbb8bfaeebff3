"""Records how an attempt ended, in one batch: its writes, its approvals and their mails, and the lease's release."""

import random
from dataclasses import replace

from threadkeep.approvals import ledger, notices, pauses
from threadkeep.authoring.context import RunContext
from threadkeep.aws.telemetry import emit_metrics, logger
from threadkeep.engine import deploys, turns
from threadkeep.engine.outcomes import Outcome
from threadkeep.runs import endings, leases, threads
from threadkeep.runs.outlook import Outlook
from threadkeep.storage.database import Refused, Row, Statement
from threadkeep.storage.saver import ThreadSaver

# Attempts in a row that fail without finishing a step, before the run ends in `error`.
MAX_FAILURES = 5


def settle(
    run: RunContext, saver: ThreadSaver, outcome: Outcome, cancel: str | None, seconds: float
) -> list[Row]:
    """Returns the rows of the turn, and wakes whatever is next on the thread."""
    claim = run.claim
    failures = 1 + (0 if saver.unsaved.steps_saved else claim.failures)
    most = deploys.MAX_FAILURES if (outcome.error or {}).get("code") in deploys.CODES else MAX_FAILURES
    if outcome.status == "retry" and failures >= most:
        outcome = replace(outcome, status="error")
    doubts = []
    if outcome.status not in ("handed_over", "retry") and (run.used_ledger or claim.attempt > 1):
        doubts = ledger.unasked_doubts(run.db, claim)
    if outcome.status in ("success", "interrupted"):
        saver.unsaved.release_all()
    elif outcome.status == "error":
        saver.unsaved.release_errors()
    while True:
        final = _overruled(outcome, cancel, doubts)
        try:
            rows = _commit(run, saver, final, failures, cancel)
            break
        except Refused as refusal:
            cancel = refusal.reason
    *recorded, turn, waiting = rows
    _report(run, final, [row["kind"] for each in recorded for row in each if "kind" in row], seconds)
    Outlook.from_rows(waiting).wake_all(run.backend.waker)
    return turn


def _overruled(outcome: Outcome, cancel: str | None, doubts: list[pauses.Pause]) -> Outcome:
    if doubts:
        # Neither an error nor a cancel may hide a payment that perhaps went out.
        return replace(
            outcome, status="interrupted", error=None, pauses=[*outcome.pauses, *doubts], loose_ends=True
        )
    if cancel in _stopped_by(outcome):
        return Outcome("cancelled")
    return outcome


def _stopped_by(outcome: Outcome) -> tuple[str, ...]:
    """The cancels that change this outcome. A run that has already ended is only rolled back."""
    if outcome.status in ("success", "error", "cancelled"):
        return ("rollback",)
    # A run that is to go on is cancelled by its next claim, which first looks for unknown outcomes.
    asks = outcome.status == "interrupted" and all(each.kind != "unknown_outcome" for each in outcome.pauses)
    return ("interrupt", "rollback") if asks else ()


def _commit(
    run: RunContext, saver: ThreadSaver, outcome: Outcome, failures: int, cancel: str | None
) -> list[list[Row]]:
    claim, settings, key = run.claim, run.settings, run.fence.thread_key
    memories = run.memories_used
    statements: list[Statement] = []
    if modes := [mode for mode in _stopped_by(outcome) if mode != cancel]:
        statements.append(endings.unless_cancelled(claim.run_id, modes))
    if outcome.status == "handed_over":
        statements += [
            endings.postpone(claim.run_id, failures=0, delay=0, memories=memories),
            leases.release(run.fence),
        ]
    elif outcome.status == "retry":
        backoff = settings.retry_seconds * 2 ** (failures - 1) * random.uniform(0.75, 1.25)
        delay = max(backoff, outcome.retry_after)
        statements += [
            endings.postpone(claim.run_id, failures=failures, delay=delay, memories=memories),
            leases.release(run.fence),
        ]
    else:
        statements += outcome.delivery.mark_delivered()
        statements += [pauses.record(settings, claim, pause) for pause in outcome.pauses]
        if outcome.pauses:
            statements.append(pauses.cancel_for_queued_input(key))
        if outcome.status == "cancelled":
            statements.append(pauses.cancel_pending(key, via="run_cancelled", turn_id=claim.turn_id))
            if cancel == "rollback":
                saver.unsaved.drop_all()
                statements += [*endings.roll_back(key, claim.run_id), threads.mark_rewound(key)]
                if claim.resumes:
                    statements.append(endings.unanswer(key))
        statements += [
            endings.finish(
                claim.run_id, outcome.status, answer=outcome.answer, error=outcome.error, memories=memories
            ),
            leases.release(run.fence, loose_ends=outcome.loose_ends),
            *notices.staged(settings, key, claim.turn_id, paused=bool(outcome.pauses)),
        ]
    return saver.commit(*statements, turns.query(claim.caller, claim.run_id), Outlook.query(key))


def _report(run: RunContext, outcome: Outcome, new_approvals: list[str], seconds: float) -> None:
    claim = run.claim
    logger.info(
        "Attempt ended",
        run_id=claim.run_id,
        thread_key=claim.fence.thread_key,
        graph=claim.graph_id,
        attempt=claim.attempt,
        status=outcome.status,
        code=(outcome.error or {}).get("code"),
        seconds=round(seconds, 3),
    )
    counts = {
        "Runs": outcome.status not in ("handed_over", "retry"),
        "RunErrors": outcome.status == "error",
        "Retries": outcome.status == "retry",
        "HandOvers": outcome.status == "handed_over",
        "Rescues": claim.rescued,
        "ApprovalsCreated": len(new_approvals),
        "UnknownOutcomes": new_approvals.count("unknown_outcome"),
        "InputTokens": run.tokens["input_tokens"],
        "OutputTokens": run.tokens["output_tokens"],
    }
    emit_metrics(RunLatencyMs=seconds * 1000, **{name: int(count) for name, count in counts.items() if count})

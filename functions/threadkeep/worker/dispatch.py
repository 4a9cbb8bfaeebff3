"""What the worker does with a wake-up."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from threadkeep.approvals import escalation, expiry
from threadkeep.aws.telemetry import emit_metrics, log_failure, logger
from threadkeep.channels import webhooks
from threadkeep.channels.mail import sending, undelivered
from threadkeep.engine.engine import Engine
from threadkeep.jobs import in_turn, kinds, queue, timers
from threadkeep.jobs.backend import Backend
from threadkeep.jobs.queue import Job
from threadkeep.jobs.wakeups import Wake, early_by, send_or_raise
from threadkeep.runs import delayed_runs, slots
from threadkeep.runs.pending_work import PendingWork
from threadkeep.service.cancel import cancel_turn
from threadkeep.storage.database import Refused
from threadkeep.worker import memory_jobs, sweep

MAX_BACKOFF_SECONDS = 3600

Work = Callable[[Engine, Job], None]


@dataclass(frozen=True)
class JobKind:
    """`work` may run more than once for one job. If it raises, the job is tried again, up to `attempts` times."""

    work: Work
    attempts: int = 8
    give_up: Work | None = None


def _no_graph(work: Callable[[Backend, Job], None]) -> Work:
    return lambda engine, job: work(engine.backend, job)


def _lazy(module: str, name: str) -> Work:
    """Loaded on first use, which spares the cold start of a deployment that has no such jobs."""
    return lambda engine, job: getattr(import_module(f"threadkeep.worker.{module}"), name)(engine, job)


def _erase_files(engine: Engine, job: Job) -> None:
    """If it is abandoned, the next sweep starts another."""
    from threadkeep.files import erasure

    erasure.erase_due(engine.backend)


JOB_KINDS: dict[str, JobKind] = {
    kinds.MAIL: JobKind(_no_graph(sending.ask), give_up=_no_graph(sending.give_up)),
    kinds.REMINDER_MAIL: JobKind(_no_graph(sending.remind), give_up=_no_graph(sending.give_up)),
    kinds.CONFIRMATION_MAIL: JobKind(_no_graph(sending.confirm), give_up=_no_graph(sending.give_up)),
    kinds.WEBHOOK: JobKind(_no_graph(webhooks.deliver), webhooks.ATTEMPTS),
    # About five hours, and not two days: an end user chooses the address.
    kinds.RUN_WEBHOOK: JobKind(_lazy("run_webhooks", "deliver"), attempts=12),
    kinds.READING: JobKind(memory_jobs.read_thread, give_up=memory_jobs.rest_thread),
    kinds.EMBEDDING: JobKind(memory_jobs.embed_missing),
    kinds.INDEXING: JobKind(memory_jobs.index_threads),
    kinds.EXPIRY: JobKind(_no_graph(expiry.expire)),
    kinds.ESCALATION: JobKind(_no_graph(escalation.when_due)),
    kinds.DELAYED_RUN: JobKind(
        _no_graph(delayed_runs.start),
        give_up=lambda engine, job: cancel_turn(engine.backend, str(job.thread_key), job.payload["id"]),
    ),
    kinds.CRON: JobKind(_lazy("crons", "tick"), attempts=5, give_up=_lazy("crons", "give_up")),
    kinds.LOOK_AHEAD: JobKind(_no_graph(timers.look_ahead)),
    kinds.CHORE: JobKind(_no_graph(sweep.carry_on)),
    kinds.FILE_ERASURE: JobKind(_erase_files),
}


def handle(engine: Engine, wake: Wake) -> None:
    """Raises only if the wake-up should be delivered again."""
    if (early := early_by(wake)) or not engine.may_start_steps:
        # With no word to the database, which can then stay paused.
        send_or_raise(engine.waker, wake, early)
    elif "mail" in wake:
        undelivered.record(engine.backend, wake["mail"], wake["event"])
    elif "job" not in wake:
        _work_thread(engine, wake)
    elif not in_turn.applies(engine.backend, wake):
        _work_job(engine, wake)
    elif not in_turn.must_wait(engine.backend, wake["group"], wake["job"]):
        _work_job(engine, wake)
        in_turn.wake_next(engine.backend, wake["group"])


def _work_thread(engine: Engine, wake: Wake) -> None:
    key, watched = wake["thread"], wake.get("watch")
    pending = PendingWork.read(engine.backend, key)
    # The thread may have been deleted while it held a slot, or while it was being woken for one.
    capped_user = (pending.owner or wake.get("group")) if engine.settings.active_runs_per_user else None
    if watched is not None and pending.lease_token != watched:
        # The holder may have died between settling and sending the wake-ups that followed from it.
        timers.arm(engine.backend, pending.jobs)
    # Refused: the user has no free slot.
    with contextlib.suppress(Refused):
        _run_or_wake_later(engine, wake, pending, capped_user)
    if capped_user:
        slots.pass_on(engine.backend, capped_user, key)


def _run_or_wake_later(engine: Engine, wake: Wake, pending: PendingWork, capped_user: str | None) -> None:
    key, watched = wake["thread"], wake.get("watch")
    if pending.claimable:
        if supervisor := engine.start_next(key, unattended=True, slot_of=capped_user):
            supervisor.wait()
            return
        pending = PendingWork.read(engine.backend, key)
    # A watch ends once another holds the lease, since each holder arms its own.
    if watched is None or pending.lease_token in (watched, None):
        pending.wake_run(engine.waker)


def _work_job(engine: Engine, wake: Wake) -> None:
    job = queue.claim(engine.db, wake["job"])
    if job is None:
        if (seconds := queue.due_in(engine.db, wake["job"])) is not None:
            send_or_raise(engine.waker, wake, seconds)
        return
    if (kind := JOB_KINDS.get(job.kind)) is None:
        # It is from a newer deployment. The sweep offers it again.
        queue.postpone(engine.backend, job, queue.CLAIM_SECONDS)
        return
    if job.keeps_dying:
        logger.error("A job killed its worker every time", job_id=job.job_id, deaths=job.deaths)
        _abandon(engine, kind, job)
        return
    if in_turn.applies(engine.backend, wake):
        in_turn.watch(engine.backend, job)
    try:
        kind.work(engine, job)
    except Exception as error:
        log_failure("A job failed", error, job_id=job.job_id, attempt=job.attempt)
        if job.attempt >= kind.attempts:
            _abandon(engine, kind, job)
            return
        backoff = engine.settings.retry_seconds * 4 ** (job.attempt - 1)
        delay = min(max(backoff, getattr(error, "retry_after", None) or 0), MAX_BACKOFF_SECONDS)
        queue.postpone(engine.backend, job, delay)
        send_or_raise(engine.waker, job.wake_up, delay)
    else:
        engine.db.batch(job.finish())


def _abandon(engine: Engine, kind: JobKind, job: Job) -> None:
    emit_metrics(JobsAbandoned=1)
    if kind.give_up:
        kind.give_up(engine, job)
    engine.db.batch(job.finish())

"""What the worker does with a wake-up."""

from collections.abc import Callable
from dataclasses import dataclass

from threadkeep.aws.telemetry import emit_metrics, log_failure
from threadkeep.channels import email, webhooks
from threadkeep.engine.engine import Engine
from threadkeep.jobs import queue
from threadkeep.jobs.queue import Job
from threadkeep.jobs.wakeups import Wake
from threadkeep.memory import schedule
from threadkeep.runs.pending_work import PendingWork
from threadkeep.worker import memory_jobs

MAX_BACKOFF_SECONDS = 3600


@dataclass(frozen=True)
class JobKind:
    """`work` may run more than once for one job. If it raises, the job is tried again, up to `attempts` times."""

    work: Callable[[Engine, Job], None]
    attempts: int = 8
    give_up: Callable[[Engine, Job], None] | None = None


JOB_KINDS: dict[str, JobKind] = {
    "mail": JobKind(
        lambda engine, job: email.send(engine.backend, job),
        give_up=lambda engine, job: email.give_up(engine.backend, job),
    ),
    "webhook": JobKind(lambda engine, job: webhooks.deliver(engine.backend, job), webhooks.ATTEMPTS),
    schedule.READING: JobKind(memory_jobs.read_thread, give_up=memory_jobs.rest_thread),
    schedule.EMBEDDING: JobKind(memory_jobs.embed_missing),
}


def handle(engine: Engine, wake: Wake) -> None:
    """Raises only if the wake-up should be delivered again."""
    if not engine.may_start_steps:
        engine.waker.wake(wake)
    elif "job" in wake:
        _work_job(engine, wake["job"])
    else:
        _work_thread(engine, wake["thread"], wake.get("watch"))


def _work_thread(engine: Engine, thread_key: str, watched: str | None) -> None:
    pending = PendingWork.read(engine.backend, thread_key)
    if watched is not None and pending.lease_token != watched:
        # The holder may have died between settling and sending the wake-ups that followed from it.
        pending.wake_jobs(engine.waker)
    if pending.claimable:
        if supervisor := engine.start_next(thread_key, unattended=True):
            supervisor.wait()
            return
        pending = PendingWork.read(engine.backend, thread_key)
    # A watch ends once another holds the lease, since each holder arms its own.
    if watched is None or pending.lease_token in (watched, None):
        pending.wake_run(engine.waker)


def _work_job(engine: Engine, job_id: str) -> None:
    job = queue.claim(engine.db, job_id)
    if job is None:
        if (seconds := queue.due_in(engine.db, job_id)) is not None:
            queue.wake(engine.waker, job_id, seconds)
        return
    # A kind that this code does not know is from a newer deployment. The sweep offers it again.
    if (kind := JOB_KINDS.get(job.kind)) is None:
        return
    try:
        kind.work(engine, job)
    except Exception as error:
        log_failure("A job failed", error, job_id=job_id, attempt=job.attempt)
        if job.attempt < kind.attempts:
            backoff = engine.settings.retry_seconds * 4 ** (job.attempt - 1)
            delay = min(max(backoff, getattr(error, "retry_after", None) or 0), MAX_BACKOFF_SECONDS)
            queue.postpone(engine.backend, job, delay)
            queue.wake(engine.waker, job_id, delay)
            return
        emit_metrics(JobsAbandoned=1)
        if kind.give_up:
            kind.give_up(engine, job)
    engine.db.batch(job.finish())

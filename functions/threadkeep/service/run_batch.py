"""Accepts several background runs in one transaction, so that a client never has to find out which half started."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from threadkeep.engine.engine import Engine
from threadkeep.errors import Gone, Invalid, ThreadkeepError
from threadkeep.runs import transaction
from threadkeep.runs.requests import Idempotency, key_reused
from threadkeep.service import admission
from threadkeep.service.submit import Accepted, Staged, Submission, stage, submit
from threadkeep.service.threads.state_read import ThreadState
from threadkeep.storage.database import Refused
from threadkeep.text import digest

# Each run costs the request a message to the queue, and all must be sent before the gateway's timeout.
MAX_RUNS = 100

_EARLIER = """
SELECT idempotency_key AS key, run_id::text, fingerprint FROM threadkeep.runs WHERE idempotency_key = ANY(%(keys)s)
"""


def require_size(engine: Engine, count: int) -> None:
    """A batch over the rate limit would be refused however long its client waited."""
    most = min(engine.settings.runs_per_minute or MAX_RUNS, MAX_RUNS)
    if count > most:
        raise Invalid(
            f"A batch may have {most} runs, and this one has {count}. Send it in parts.",
            code="batch_too_large",
        )


@contextmanager
def item(index: int) -> Iterator[None]:
    """Names the run that an error is about."""
    try:
        yield
    except ThreadkeepError as error:
        error.detail = f"No run was started, because of item {index} of the batch. {error.detail}"
        raise


def submit_all(engine: Engine, batch: Sequence[Submission], idempotency: Idempotency | None) -> list[str]:
    """The runs' ids, in order. `idempotency` is that of the whole batch."""
    keys = _keys(idempotency, len(batch))
    while not (run_ids := _earlier_runs(engine, keys)):
        staged = _staged(engine, batch, keys)
        # In the order of the threads' keys, as whoever else locks several does.
        locks = [lock for each in sorted(staged, key=lambda each: each.thread.key) for lock in each.locks]
        try:
            transaction.commit_all(
                engine.backend, [each.change for each in staged], lock=locks, done=staged[0].done
            )
            return [each.run_id for each in staged]
        except Refused as refusal:
            # The next pass finds the earlier batch, or the item whose thread has gone.
            if refusal.reason not in ("repeat", "missing"):
                for asked, each in zip(batch, staged, strict=True):
                    admission.explain(engine, asked.caller, each.thread, refusal, asked.if_pending)
    return run_ids


def _staged(engine: Engine, batch: Sequence[Submission], keys: Sequence[Idempotency]) -> list[Staged]:
    staged: list[Staged] = []

    def hold_back(state: ThreadState, asked: Submission) -> Accepted:
        # Only now, or `submit` could take one item for a repeat and the others for new.
        staged.append(each := stage(state, replace(asked, idempotency=keys[len(staged)] if keys else None)))
        return Accepted(each.run_id, each.thread.key, each.thread.thread_id)

    for index, asked in enumerate(batch):
        with item(index):
            # Any other could decide or withdraw an approval, which a later item's error could not take back.
            if asked.thread_id and asked.request.get("input") is None:
                raise Invalid(
                    "On a thread, a run in a batch needs `input`. Send a command on its own.",
                    code="input_required",
                )
            submit(engine, asked, accept=hold_back)
    return staged


def _keys(whole: Idempotency | None, count: int) -> list[Idempotency]:
    """The first run has the request's own key, so that no other request can use that."""
    if whole is None:
        return []
    return [whole, *(replace(whole, key=digest(whole.key, index)) for index in range(1, count))]


def _earlier_runs(engine: Engine, keys: Sequence[Idempotency]) -> list[str]:
    if not keys or not (rows := engine.db.rows(_EARLIER, keys=[each.key for each in keys])):
        return []
    if any(row["fingerprint"] != keys[0].fingerprint for row in rows):
        raise key_reused()
    if len(rows) < len(keys):
        raise Gone(
            "This Idempotency-Key has started this batch already, and some of its threads have been deleted since. "
            "Nothing was started again.",
            code="batch_gone",
        )
    by_key = {row["key"]: row["run_id"] for row in rows}
    return [by_key[each.key] for each in keys]

"""Waits for a turn on a caller's behalf, executing whatever stands between the thread and that turn's end."""

import time

from threadkeep.approvals import decisions, records
from threadkeep.engine.engine import Engine
from threadkeep.errors import Unavailable
from threadkeep.identity import Caller
from threadkeep.runs import leases
from threadkeep.runs.pending_work import PendingWork
from threadkeep.service import turns
from threadkeep.service.admission import Accepted
from threadkeep.service.turns import Turn

# The time to send the answer, before the function's own timeout.
_REPLY_SECONDS = 1.0


def wait_until(engine: Engine, began: float, seconds: float | None = None) -> float:
    """When a request that began at `began` must answer, on the monotonic clock."""
    wait = engine.settings.wait_seconds if seconds is None else min(seconds, engine.settings.wait_seconds)
    return min(began + wait, engine.deadline - _REPLY_SECONDS)


def follow(engine: Engine, caller: Caller, run: Accepted, until: float) -> Turn:
    """For a run just accepted or resumed. Returns at once if it waits behind an approval."""
    try:
        return _follow(engine, caller, run, until, started_here=True)
    except Unavailable:
        # The run is stored. A 503 would invite the client to send its message a second time.
        engine.waker.wake({"thread": run.thread_key}, engine.settings.lease_seconds)
        return Turn(run.run_id, run.run_id, run.thread_key, run.thread_id, "running", None, None, [], [])


def poll(engine: Engine, caller: Caller, run_id: str, until: float) -> Turn:
    turn = turns.read(engine.db, caller, run_id)
    if turn.status != "running":
        return turn
    return _follow(
        engine, caller, Accepted(run_id, turn.thread_key, turn.thread_id), until, started_here=False
    )


def nudge(engine: Engine, thread_key: str) -> None:
    """Any request that touches a thread finds its dead run, and its overdue approvals."""
    outlook = PendingWork.read(engine.backend, thread_key)
    if outlook.has_overdue_approval:
        decisions.expire(engine.backend, records.waiting_on(engine.db, thread_key))
    elif outlook.claimable:
        outlook.wake_run(engine.waker)


def _follow(engine: Engine, caller: Caller, run: Accepted, until: float, *, started_here: bool) -> Turn:
    key, claim, pause = run.thread_key, run.claim, 0.02
    # With no worker, each poll moves the run on by a step at least.
    owes_a_step = not engine.waker.delivers
    while True:
        if claim is not None:
            execution, owes_a_step = engine.start(claim, read=[turns.query(caller, run.run_id)]), False
            if not execution.wait(until - time.monotonic()):
                execution.hand_over()
                return turns.read(engine.db, caller, run.run_id)
            if (
                claim.run_id == run.run_id
                and execution.rows
                and (turn := Turn.from_rows(execution.rows[0])).status != "running"
            ):
                return turn
            claim = None
        # In this order: a turn that ended between the two reads would look like one that cannot start.
        waiting, found = engine.db.batch(PendingWork.query(key), turns.query(caller, run.run_id))
        turn, outlook = Turn.from_rows(found), PendingWork.from_rows(waiting)
        if turn.status != "running":
            return turn
        left = until - time.monotonic()
        if outlook.has_overdue_approval:
            decisions.expire(engine.backend, records.waiting_on(engine.db, key), follows=left > 0)
        elif outlook.claimable and (left > 0 or owes_a_step) and engine.may_start_steps:
            claim = leases.claim(engine.db, leases.new_fence(key), engine.settings.lease_seconds)
        elif left <= 0 or (started_here and outlook.run_due_in is None):
            if started_here or outlook.claimable:
                outlook.wake_run(engine.waker)
            return turn
        else:
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, 0.5)

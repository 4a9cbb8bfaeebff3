"""Follows one run for a protocol client, executing whatever stands between the thread and that run's end."""

import math
from dataclasses import dataclass
from typing import Any

from threadkeep.approvals import decisions, records
from threadkeep.engine.engine import Engine
from threadkeep.engine.supervisor import Supervisor
from threadkeep.graphs.client_json import as_text
from threadkeep.identity import Caller
from threadkeep.runs import events, leases
from threadkeep.runs.events import Event
from threadkeep.runs.pending_work import PendingWork
from threadkeep.service import run_read, state_read
from threadkeep.service.admission import Accepted
from threadkeep.service.run_read import Run
from threadkeep.service.state_read import CheckpointAddress


@dataclass(frozen=True)
class Sight:
    """`complete`: the run has ended and nothing is left to read. `behind`: more events are stored already."""

    run: Run
    events: list[Event]
    complete: bool
    behind: bool = False


class Watch:
    """Nothing here waits, so a server may follow many runs with few threads. Call `leave` at the end."""

    def __init__(self, engine: Engine, caller: Caller, run: Accepted, after: int | None = None) -> None:
        """With `after`, it reads the events that follow that id."""
        self._engine, self._caller, self.run, self._after = engine, caller, run, after
        self._execution: Supervisor | None = engine.start(run.claim) if run.claim else None
        self._outlook: PendingWork | None = None
        # For a reply of limited size: `full` once an event did not fit.
        self.bytes_left: float = math.inf
        self.full = False

    @property
    def reads_events(self) -> bool:
        return self._after is not None

    @property
    def executing(self) -> bool:
        return self._execution is not None and not self._execution.wait(0)

    def look(self) -> Sight:
        engine, key = self._engine, self.run.thread_key
        statements = [run_read.query(self._caller, self.run.run_id), PendingWork.query(key)]
        if self._after is not None:
            # After the run's row, so that every event which that row counts is there to be read.
            ttl = engine.settings.event_ttl_seconds
            statements.append(events.reading(self.run.run_id, self._after, ttl, events.MAX_BYTES))
        found, waiting, *stored = engine.db.batch(*statements)
        run = Run.from_rows(found)
        self._outlook = None if run.ended else PendingWork.from_rows(waiting)
        if self._outlook and not self.executing:
            self._move_on(self._outlook)
        if self._after is None:
            return Sight(run, [], run.ended)
        new = self._take(run, [Event(**row) for row in stored[0]])
        behind = self._after < run.last_event
        if run.ended and not behind:
            new += self._closing(run)
        return Sight(run, new, run.ended and not behind, behind)

    def leave(self) -> None:
        """The worker takes over whatever is left."""
        if self._execution and self.executing:
            self._execution.hand_over()
        elif self._outlook:
            self._outlook.wake_run(self._engine.waker)

    def _move_on(self, outlook: PendingWork) -> None:
        engine, key = self._engine, self.run.thread_key
        if outlook.has_overdue_approval:
            decisions.expire(engine.backend, records.waiting_on(engine.db, key), follows=True)
        elif outlook.claimable and engine.may_start_steps:
            claim = leases.claim(engine.db, leases.new_fence(key), engine.settings.lease_seconds)
            self._execution = engine.start(claim) if claim else None

    def _take(self, run: Run, stored: list[Event]) -> list[Event]:
        assert self._after is not None
        first = (stored[0].id or 0) if stored else run.last_event + 1
        taken = []
        if self._after > run.last_event + run.ended:
            taken.append(Event("gap", as_text({"reason": "unknown_id"}), run.last_event))
        elif first > self._after + 1:
            taken.append(Event("gap", as_text({"reason": "expired"}), first - 1))
        for event in stored:
            self.bytes_left -= len(event.data.encode())
            if self.bytes_left < 0:
                self.full = True
                break
            taken.append(event)
        self._after = taken[-1].id if taken else self._after
        return taken

    def _closing(self, run: Run) -> list[Event]:
        """Made from the run's row, under the id after its last, so it is sent once like any other."""
        if self._after != run.last_event:
            return []
        if error := failure(run):
            return [Event("error", as_text(error), run.last_event + 1)]
        if "stream" in run.request:
            return []
        values = as_text(result(self._engine, self._caller, run))
        if len(values.encode()) > events.MAX_BYTES:
            return [Event("gap", as_text({"reason": "too_large", "mode": "values"}), 1)]
        return [Event("values", values, 1)]


def failure(run: Run) -> dict[str, Any] | None:
    if run.rolled_back:
        return {"error": "UserRollback", "message": "The run was rolled back.", "code": "rolled_back"}
    if run.status == "error" and run.error:
        return {"error": run.error["type"], "message": run.error["detail"], "code": run.error["code"]}
    return None


def result(engine: Engine, caller: Caller, run: Run) -> Any:
    """The values as the run left them, whatever has run since."""
    if error := failure(run):
        return {"__error__": error}
    state = state_read.read(engine, caller, run.thread)
    if run.checkpoint_id not in (None, state["checkpoint_id"]):
        state = state_read.read(engine, caller, run.thread, CheckpointAddress(run.checkpoint_id))
    else:
        state = state_read.with_every_pause(engine, run.thread, state)
    values, interrupts = state["values"], state["interrupts"]
    if not interrupts or run.status != "success":
        return values
    return {**(values if isinstance(values, dict) else {}), "__interrupt__": interrupts}

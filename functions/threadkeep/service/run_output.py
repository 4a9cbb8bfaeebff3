"""What a run gives a protocol client: its events as they come, and its result."""

import math
from typing import Any

from threadkeep.engine.engine import Engine
from threadkeep.errors import Unavailable
from threadkeep.graphs.client_json import as_text
from threadkeep.identity import Caller
from threadkeep.runs import events
from threadkeep.runs.events import Event
from threadkeep.service import run_read
from threadkeep.service.follow import Follower
from threadkeep.service.run_read import Run
from threadkeep.service.submit import Accepted
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState
from threadkeep.storage.database import Row, Statement

# Between two looks, while events keep coming.
_BUSY_PAUSE = 0.04
# What a server-sent event takes besides its name and its data.
_FRAME_BYTES = 32


class RunFollower(Follower[list[Event]]):
    """A look gives the new events, and leaves the run as it stands in `latest`."""

    # The run is stored, and a 503 would invite the client to start it a second time.
    outlasts = (Unavailable,)

    def __init__(
        self, engine: Engine, caller: Caller, run: Accepted, until: float, after: int | None = None
    ) -> None:
        """With `after`, it reads the events that follow that id."""
        self.streams, self._after = after is not None, after or 0
        # For a reply of limited size: `full` once an event did not fit.
        self.bytes_left: float = math.inf
        self.full = False
        super().__init__(engine, caller, run, until)
        self._owes_a_step = run.claim is None

    def _queries(self) -> list[Statement]:
        run_id, ttl = self.run.run_id, self.engine.settings.event_ttl_seconds
        # After the run's row, so that every event which that row counts is there to be read.
        new = [events.reading(run_id, self._after, ttl, events.MAX_BYTES)] if self.streams else []
        return [run_read.query(self.caller, run_id), *new]

    def _read(self, *rows: list[Row]) -> list[Event]:
        run = self.latest = Run.from_rows(rows[0])
        new = self._take(run, [Event(**row) for row in rows[1]]) if self.streams else []
        behind = self.streams and self._after < run.last_event
        if self.streams and run.ended and not behind:
            new += self._closing(run)
        if behind or new:
            self.pause = 0 if behind else _BUSY_PAUSE
        self.ended, self.complete = run.ended, run.ended and not behind
        return new

    def _take(self, run: Run, stored: list[Event]) -> list[Event]:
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
            # Counted after the event, so that one of the largest size still fits in a reply of its own.
            self.bytes_left -= len(event.name.encode()) + _FRAME_BYTES
        self._after = (taken[-1].id or 0) if taken else self._after
        return taken

    def _closing(self, run: Run) -> list[Event]:
        """Made from the run's row, under the id after its last, so it is sent once like any other."""
        if self._after != run.last_event:
            return []
        if error := failure(run):
            return [Event("error", as_text(error), run.last_event + 1)]
        if "stream" in run.request:
            return []
        values = as_text(result(self.engine, self.caller, run))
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
    stored = ThreadState(engine, run.thread, caller)
    state = stored.read()
    if run.checkpoint_id not in (None, state["checkpoint_id"]):
        state = stored.read(CheckpointAddress(run.checkpoint_id))
    else:
        state = stored.with_every_pause(state)
    values, interrupts = state["values"], state["interrupts"]
    if not interrupts or run.status != "success":
        return values
    return {**(values if isinstance(values, dict) else {}), "__interrupt__": interrupts}

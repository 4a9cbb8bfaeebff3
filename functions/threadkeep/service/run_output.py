"""What a run gives a protocol client: its events as they come, and its result."""

import math
from itertools import takewhile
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
BUSY_PAUSE = 0.04


class EventReader:
    """Reads a run's events after the id `after`, and moves that on."""

    def __init__(self, engine: Engine, caller: Caller, after: int, frame_bytes: int = 32) -> None:
        """`frame_bytes` is what a server-sent event takes besides its name and its data."""
        self._engine, self._caller, self.after, self._frame_bytes = engine, caller, after, frame_bytes
        # For a reply of limited size: `full` once an event did not fit.
        self.bytes_left: float = math.inf
        self.full = False
        # Whether the last read left events that were there already.
        self.behind = False

    def query(self, run_id: str) -> Statement:
        """Goes after the query for the run's row, so that every event which that row counts is there to be read."""
        return events.reading(run_id, self.after, self._engine.settings.event_ttl_seconds, events.MAX_BYTES)

    def read(self, run: Run, rows: list[Row]) -> list[Event]:
        stored = [Event(**row) for row in rows]
        first = (stored[0].id or 0) if stored else run.last_event + 1
        if self.after > run.last_event + run.ended:
            stored.insert(0, Event("gap", as_text({"reason": "unknown_id"}), run.last_event))
        elif first > self.after + 1:
            stored.insert(0, Event("gap", as_text({"reason": "expired"}), first - 1))
        closes = run.ended and ((stored[-1].id or 0) if stored else self.after) == run.last_event
        taken = list(takewhile(self.fits, stored + self._closing(run) if closes else stored))
        self.after = (taken[-1].id or 0) if taken else self.after
        self.behind = self.full or self.after < run.last_event
        return taken

    def fits(self, event: Event) -> bool:
        """Counts it against `bytes_left`."""
        self.bytes_left -= len(event.data.encode())
        self.full = self.bytes_left < 0
        # Counted after the event, so that one of the largest size still fits in a reply of its own.
        self.bytes_left -= len(event.name.encode()) + self._frame_bytes
        return not self.full

    def _closing(self, run: Run) -> list[Event]:
        """Made from the run's row, under the id after its last, so it is sent once like any other."""
        if error := failure(run):
            return [Event("error", as_text(error), run.last_event + 1)]
        if "stream" in run.request:
            return []
        return [events.bounded("values", as_text(result(self._engine, self._caller, run)))._replace(id=1)]


class RunFollower(Follower[list[Event]]):
    """A look gives the new events, and leaves the run as it stands in `latest`."""

    # The run is stored, and a 503 would invite the client to start it a second time.
    outlasts = (Unavailable,)

    def __init__(
        self, engine: Engine, caller: Caller, run: Accepted, until: float, after: int | None = None
    ) -> None:
        """With `after`, it reads the events that follow that id."""
        self.streams, self.reader = after is not None, EventReader(engine, caller, after or 0)
        super().__init__(engine, caller, run, until)
        self._owes_a_step = run.claim is None

    def _queries(self) -> list[Statement]:
        run_id = self.run.run_id
        return [run_read.query(self.caller, run_id), *([self.reader.query(run_id)] if self.streams else [])]

    def _read(self, *rows: list[Row]) -> list[Event]:
        run = self.latest = Run.from_rows(rows[0])
        new = self.reader.read(run, rows[1]) if self.streams else []
        behind = self.reader.behind
        if behind or new:
            self.pause = 0 if behind else BUSY_PAUSE
        self.ended, self.complete = run.ended, run.ended and not behind
        return new


def failure(run: Run) -> dict[str, Any] | None:
    if run.rolled_back:
        return {"error": "UserRollback", "message": "The run was rolled back.", "code": "rolled_back"}
    if run.status == "error" and run.error:
        return {"error": run.error["type"], "message": run.error["detail"], "code": run.error["code"]}
    return None


def result(engine: Engine, caller: Caller, run: Run) -> Any:
    """The graph's output as the run left it, whatever has run since."""
    if error := failure(run):
        return {"__error__": error}
    stored = ThreadState(engine, run.thread, caller)
    state = stored.read(output=True)
    if run.checkpoint_id not in (None, state["checkpoint_id"]):
        state = stored.read(CheckpointAddress(run.checkpoint_id), output=True)
    else:
        state = stored.with_every_pause(state)
    values, interrupts = state["values"], state["interrupts"]
    if not interrupts or run.status != "success":
        return values
    return {**(values if isinstance(values, dict) else {}), "__interrupt__": interrupts}

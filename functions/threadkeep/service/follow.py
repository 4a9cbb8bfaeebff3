"""The one loop that waits for a run, executing whatever stands between its thread and that run's end."""

import time
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from threadkeep.approvals import decisions
from threadkeep.engine.engine import Engine
from threadkeep.identity import Caller
from threadkeep.runs.pending_work import PendingWork
from threadkeep.service.submit import Accepted
from threadkeep.storage.database import Row, Statement

T = TypeVar("T")

# The time to send the answer, before the function's own timeout.
_REPLY_SECONDS = 1.0
# Between two looks: at first, at most, and at most while this process executes the run.
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_PAUSE_EXECUTING = 0.015, 0.5, 0.1


def wait_until(engine: Engine, began: float, seconds: float | None = None) -> float:
    """When a request that began at `began` must answer, on the monotonic clock."""
    wait = engine.settings.wait_seconds if seconds is None else min(seconds, engine.settings.wait_seconds)
    return min(began + wait, engine.deadline - _REPLY_SECONDS)


def nudge(engine: Engine, thread_key: str) -> None:
    """Any request that touches a thread finds its dead run, and its overdue approvals."""
    pending = PendingWork.read(engine.backend, thread_key)
    if pending.has_overdue_approval:
        decisions.still_pending(engine.backend, thread_key)
    elif pending.claimable:
        pending.wake_run(engine.waker)


class Follower(ABC, Generic[T]):
    """Call `look` whenever it is `due`, until it is `over`, and then `leave`. A subclass says what to read.

    Only `sleep` waits, so an async server may follow many runs with few threads.
    """

    # Whether there is anything to read while this process is still executing.
    streams = False

    def __init__(self, engine: Engine, caller: Caller, run: Accepted, until: float) -> None:
        self.engine, self.caller, self.run, self._until = engine, caller, run, until
        # `ended`: the run has. `complete`: nothing is left to read, either. `over`: complete, or out of time.
        self.ended = self.complete = self.over = False
        # What the thread had waiting at the last look, unless this process has taken it on.
        self.pending: PendingWork | None = None
        self._pause = self._next_look = 0.0
        self._was_executing = False
        self._supervisor = engine.start(run.claim, read=self._read_at_end()) if run.claim else None
        # With no worker, each request moves the run on by a step at least.
        self._owes_a_step = not (engine.waker.delivers or run.claim)

    @abstractmethod
    def _queries(self) -> list[Statement]: ...

    @abstractmethod
    def _read(self, *rows: list[Row]) -> T:
        """Given the rows of `_queries`. Sets `ended` and `complete`, and may shorten `_pause`."""

    @property
    def executing(self) -> bool:
        return self._supervisor is not None and not self._supervisor.wait(0)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next_look or self.executing != self._was_executing

    def look(self) -> T | None:
        """Reads the run, and moves its thread on. None if there was nothing to read yet."""
        self._was_executing = executing = self.executing
        self._pause = min(
            max(self._pause * 1.5, _FIRST_PAUSE), _LONGEST_PAUSE_EXECUTING if executing else _LONGEST_PAUSE
        )
        idle, moved = executing and not self.streams, False
        try:
            if idle:
                return None
            seen, self.pending = self._fetch()
            if self.ended or executing:
                self.pending = None
            elif self.pending:
                moved = self._move_on(self.pending)
            return seen
        finally:
            now = time.monotonic()
            self.over = self.complete or (now >= self._until and not moved)
            self._next_look = now if moved else self._until if idle else min(now + self._pause, self._until)

    def sleep(self) -> None:
        """Until the next look is due."""
        seconds = max(self._next_look - time.monotonic(), 0)
        if self._supervisor and self._was_executing:
            self._supervisor.wait(seconds)
        else:
            time.sleep(seconds)

    def leave(self, *, watch: bool = True) -> None:
        """The worker takes over whatever is left. Without `watch`, it is woken only for a run that could start now."""
        if self._supervisor and self.executing:
            self._supervisor.hand_over()
        elif self.pending and (watch or self.pending.claimable):
            self.pending.wake_run(self.engine.waker)

    def _read_at_end(self) -> list[Statement]:
        return [] if self.streams else self._queries()

    def _fetch(self) -> tuple[T, PendingWork | None]:
        if self._supervisor and not self._was_executing:
            settled, self._supervisor = self._supervisor.rows, None
            if settled:
                seen = self._read(*settled)
                if self.complete:
                    return seen, None
        # In this order: a run that ended between the two reads would look like one that cannot start.
        waiting, *rows = self.engine.db.batch(PendingWork.query(self.run.thread_key), *self._queries())
        return self._read(*rows), PendingWork.from_rows(waiting)

    def _move_on(self, pending: PendingWork) -> bool:
        """Whether it changed anything."""
        engine, key, in_time = self.engine, self.run.thread_key, time.monotonic() < self._until
        if pending.has_overdue_approval:
            decisions.still_pending(engine.backend, key, follows=in_time)
        elif pending.claimable and (in_time or self._owes_a_step) and engine.may_start_steps:
            self._supervisor = engine.start_next(key, read=self._read_at_end())
            self._owes_a_step &= self._supervisor is None
        else:
            return False
        self.pending = None
        return True

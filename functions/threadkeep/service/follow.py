"""The one loop that waits for a run, executing whatever stands between its thread and that run's end."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from threadkeep.approvals import decisions
from threadkeep.engine.engine import Engine
from threadkeep.identity import Caller
from threadkeep.jobs import timers
from threadkeep.runs.pending_work import PendingWork
from threadkeep.service.submit import Accepted
from threadkeep.storage.database import Row, Statement

T = TypeVar("T")

# The time to send the answer, before the function's own timeout.
_REPLY_SECONDS = 1.0
# The runs that hold a user's slots may be the very ones that wait for this run.
_SLOT_WAIT_SECONDS = 30
# Between two looks: at first, at most, and at most while this process executes the run.
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_PAUSE_EXECUTING = 0.015, 0.5, 0.1


def wait_until(engine: Engine, began: float, seconds: float | None = None) -> float:
    """When a request that began at `began` must answer, on the monotonic clock."""
    wait = engine.settings.wait_seconds if seconds is None else min(seconds, engine.settings.wait_seconds)
    return min(began + wait, engine.deadline - _REPLY_SECONDS)


def work_until(engine: Engine, began: float) -> float:
    """The same for a request that does much work itself, which a short `WAIT_SECONDS` must not starve."""
    return max(wait_until(engine, began), began + 10)


def nudge(engine: Engine, thread_key: str) -> None:
    """Any request that touches a thread finds its dead run, its overdue approvals and its unwoken jobs."""
    pending = PendingWork.read(engine.backend, thread_key)
    if pending.has_overdue_approval:
        decisions.expire_overdue(engine.backend, thread_key)
    elif pending.claimable:
        pending.wake_run(engine.waker)
    timers.arm(engine.backend, pending.jobs)


class Follower(ABC, Generic[T]):
    """Go through `looks`, waiting `pause` seconds after each, and then `leave`. A subclass says what to read.

    The waiting is left to the caller, so that an async server may follow many runs with few threads.
    """

    # Whether there is anything to read while this process is still executing.
    streams = False
    # Errors after which the next look simply tries again.
    outlasts: tuple[type[Exception], ...] = ()
    # A node that waits lends its own run's slot, which may be the user's last.
    has_slot = False

    def __init__(self, engine: Engine, caller: Caller, run: Accepted, until: float) -> None:
        self.engine, self.caller, self.run, self.until = engine, caller, run, until
        # `ended`: the run has. `complete`: nothing is left to read, either. `over`: complete, or out of time.
        self.ended = self.complete = self.over = False
        # What the thread had waiting at the last look, unless this process has taken it on.
        self.pending: PendingWork | None = None
        self.pause = 0.0
        self.supervisor = engine.start(run.claim, read=self._read_at_end()) if run.claim else None
        # With no worker, each request moves the run on by a step at least, however late it is.
        self._owes_a_step = not (engine.waker.delivers or run.claim)

    @abstractmethod
    def _queries(self) -> list[Statement]: ...

    @abstractmethod
    def _read(self, *rows: list[Row]) -> T:
        """Given the rows of `_queries`. Sets `ended` and `complete`, and may shorten `pause`."""

    @property
    def executing(self) -> bool:
        return self.supervisor is not None and not self.supervisor.wait(0)

    def looks(self) -> Iterator[T | None]:
        """Reads the run and moves its thread on, until it is `over`. None for a look that read nothing."""
        while not self.over:
            executing, seen, moved = self.executing, None, False
            longest = _LONGEST_PAUSE_EXECUTING if executing else _LONGEST_PAUSE
            self.pause = min(max(self.pause * 1.5, _FIRST_PAUSE), longest)
            with contextlib.suppress(*self.outlasts):
                if not executing:
                    seen, self.pending = self._fetch(settled=self._take_settled())
                    moved = self._move_on()
                elif self.streams:
                    seen, _ = self._fetch()
            left = self.until - time.monotonic()
            self.over = self.complete or (left <= 0 and not moved)
            self.pause = 0 if self.over or moved else min(self.pause, left)
            yield seen

    def leave(self, *, watch: bool = True) -> None:
        """The worker takes over whatever is left. Without `watch`, it is woken only for a run that could start now."""
        if self.supervisor and self.executing:
            self.supervisor.hand_over()
        elif self.pending and (watch or self.pending.claimable):
            self.pending.wake_run(self.engine.waker)

    def _read_at_end(self) -> list[Statement]:
        return [] if self.streams else self._queries()

    def _take_settled(self) -> list[list[Row]]:
        """What the batch that settled our last attempt has read, once."""
        ended, self.supervisor = self.supervisor, None
        return ended.rows if ended else []

    def _fetch(self, settled: Sequence[list[Row]] = ()) -> tuple[T, PendingWork | None]:
        if settled:
            seen = self._read(*settled)
            if self.complete:
                return seen, None
        # In this order: a run that ended between the two reads would look like one that cannot start.
        waiting, *rows = self.engine.db.batch(PendingWork.query(self.run.thread_key), *self._queries())
        seen = self._read(*rows)
        return seen, None if self.ended else PendingWork.from_rows(waiting)

    def _is_the_workers(self, pending: PendingWork) -> bool:
        """Joining a background run does not get it past its user's cap, unless it has waited too long."""
        capped = (
            pending.background and self.engine.settings.active_runs_per_user and self.engine.waker.delivers
        )
        return bool(capped) and not self.has_slot and (pending.run_due_in or 0) > -_SLOT_WAIT_SECONDS

    def _move_on(self) -> bool:
        """Whether it changed anything."""
        engine, key, pending = self.engine, self.run.thread_key, self.pending or PendingWork()
        in_time = time.monotonic() < self.until
        if pending.has_overdue_approval:
            decisions.expire_overdue(engine.backend, key, follows=in_time)
        elif self._is_the_workers(pending):
            return False
        elif pending.claimable and (in_time or self._owes_a_step) and engine.may_start_steps:
            self.supervisor = engine.start_next(key, read=self._read_at_end())
            self._owes_a_step &= self.supervisor is None
        else:
            return False
        self.pending = None
        return True

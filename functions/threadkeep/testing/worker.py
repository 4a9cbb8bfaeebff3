"""Stands in for SQS and the worker function, on a clock that a test can move."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from threadkeep.jobs.wakeups import Wake

IN_WORKER: ContextVar[bool] = ContextVar("threadkeep_test_worker", default=False)
# A wake-up that is due this soon, such as a retry's, belongs to the work under way.
_SOON_SECONDS = 0.5


class Worker:
    delivers = True

    def __init__(self) -> None:
        # Each with its due time, on the monotonic clock.
        self.waiting: list[tuple[float, Wake]] = []
        self.faults: list[Exception] = []
        self._working, self._stopped = 0, False
        self._changed = threading.Condition()

    def wake(self, message: Wake, delay: float = 0) -> None:
        with self._changed:
            self.waiting.append((time.monotonic() + delay, message))
            self._changed.notify()

    def skip(self, seconds: float) -> None:
        with self._changed:
            self.waiting = [(due - seconds, message) for due, message in self.waiting]
            self._changed.notify()

    @property
    def next_due_in(self) -> float:
        with self._changed:
            return min((due for due, _ in self.waiting), default=float("inf")) - time.monotonic()

    @contextmanager
    def held(self) -> Iterator[bool]:
        """Nothing is sent or delivered meanwhile. Gives whether the worker is idle."""
        with self._changed:
            yield not self._working and self.next_due_in > _SOON_SECONDS
            self._changed.notify()

    @contextmanager
    def delivering_to(self, work: Callable[[Wake], object]) -> Iterator[None]:
        thread = threading.Thread(target=self._dispatch, args=(work,), name="waker", daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self.held():
                self._stopped = True
            thread.join()

    def _dispatch(self, work: Callable[[Wake], object]) -> None:
        with self._changed:
            while not self._stopped:
                for each in [each for each in self.waiting if each[0] <= time.monotonic()]:
                    self.waiting.remove(each)
                    self._working += 1
                    threading.Thread(target=self._deliver, args=(work, each[1]), daemon=True).start()
                self._changed.wait(min(self.next_due_in, 3600))

    def _deliver(self, work: Callable[[Wake], object], message: Wake) -> None:
        IN_WORKER.set(True)
        try:
            work(message)
        except Exception as error:
            self.faults.append(error)
        finally:
            with self._changed:
                self._working -= 1

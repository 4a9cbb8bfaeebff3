"""Delivers wake-ups inside the process, in place of SQS and the worker function."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from threadkeep.aws.telemetry import log_failure
from threadkeep.jobs.wakeups import Wake

RETRY_SECONDS = 5.0
MOST_DELIVERIES = 5


class LocalWaker:
    """Wake-ups die with the process. The work is in the database, where the next sweep finds it."""

    delivers = True

    def __init__(self) -> None:
        self._waiting: list[tuple[float, int, int, Wake]] = []
        self._order = itertools.count()
        self._changed = threading.Condition()
        self._stopped = False

    def wake(self, message: Wake, delay: float = 0) -> None:
        self._add(message, delay, delivery=1)

    @contextmanager
    def delivering_to(self, work: Callable[[Wake], object]) -> Iterator[None]:
        """Each wake-up gets a thread, so a slow run delays no other, and none holds up the exit."""
        threading.Thread(target=self._dispatch, args=(work,), name="waker", daemon=True).start()
        try:
            yield
        finally:
            with self._changed:
                self._stopped = True
                self._changed.notify()

    def _add(self, message: Wake, delay: float, delivery: int) -> None:
        with self._changed:
            heapq.heappush(self._waiting, (time.monotonic() + delay, next(self._order), delivery, message))
            self._changed.notify()

    def _dispatch(self, work: Callable[[Wake], object]) -> None:
        with self._changed:
            while not self._stopped:
                left = self._waiting[0][0] - time.monotonic() if self._waiting else 3600
                if left > 0:
                    self._changed.wait(min(left, 3600))
                    continue
                _, _, delivery, message = heapq.heappop(self._waiting)
                threading.Thread(target=self._deliver, args=(work, message, delivery), daemon=True).start()

    def _deliver(self, work: Callable[[Wake], object], message: Wake, delivery: int) -> None:
        try:
            work(message)
        except Exception as error:
            if self._stopped:
                return
            log_failure("A wake-up failed", error)
            if delivery < MOST_DELIVERIES:
                self._add(message, RETRY_SECONDS, delivery + 1)

"""Delivers wake-ups inside the process, in place of SQS and the worker function."""

import sched
import threading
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
        self._schedule = sched.scheduler()
        self._changed = threading.Event()
        self._stopped = False

    def wake(self, message: Wake, delay: float = 0) -> None:
        self._add(message, delay, delivery=1)

    @contextmanager
    def delivering_to(self, work: Callable[[Wake], object]) -> Iterator[None]:
        """Each wake-up gets a thread, so a slow run delays no other, and none holds up the exit."""
        self._work = work
        threading.Thread(target=self._dispatch, name="waker", daemon=True).start()
        try:
            yield
        finally:
            self._stopped = True
            self._changed.set()

    def _add(self, message: Wake, delay: float, delivery: int) -> None:
        thread = threading.Thread(target=self._deliver, args=(message, delivery), daemon=True)
        self._schedule.enter(delay, 0, thread.start)
        self._changed.set()

    def _dispatch(self) -> None:
        while not self._stopped:
            until_next = self._schedule.run(blocking=False)
            self._changed.wait(min(until_next or 3600, 3600))
            self._changed.clear()

    def _deliver(self, message: Wake, delivery: int) -> None:
        try:
            if not self._stopped:
                self._work(message)
        except Exception as error:
            if self._stopped:
                return
            log_failure("A wake-up failed", error)
            if delivery < MOST_DELIVERIES:
                self._add(message, RETRY_SECONDS, delivery + 1)

"""Wake-ups. One says only where to look: the work is a row, so a lost or repeated wake-up does no harm.

`{"thread": key}` asks for the thread's next run, `{"job": id}` for a job. A wake-up that also has `"watch"`
checks that the holder of that lease token is still alive.
"""

from collections.abc import Mapping
from typing import Protocol

from threadkeep.aws import queue
from threadkeep.aws.telemetry import emit_metrics, log_failure

Wake = Mapping[str, str]


class Waker(Protocol):
    @property
    def delivers(self) -> bool:
        """False if there is no worker, so that requests must do the work themselves."""

    def wake(self, message: Wake, delay: float = 0) -> None:
        """Never raises: the sweep finds whatever a failed wake-up leaves."""


class QueueWaker:
    def __init__(self, queue_url: str) -> None:
        self._queue_url, self.delivers = queue_url, bool(queue_url)

    def wake(self, message: Wake, delay: float = 0) -> None:
        if not self.delivers:
            return
        try:
            queue.send(self._queue_url, message, delay)
        except Exception as error:
            log_failure("Could not send a wake-up", error)
            emit_metrics(WakeUpsLost=1)

"""Renews a lease for as long as its holder works, whatever else the process is waiting for."""

import contextlib
import threading

from threadkeep.aws.telemetry import log_failure
from threadkeep.errors import LeaseLost, Unavailable
from threadkeep.runs import leases
from threadkeep.storage.database import Database
from threadkeep.storage.fence import Fence
from threadkeep.thread_pool import in_background


class Heartbeat:
    """Use it in a `with`. It opens a second connection only if a slow query holds the process's own."""

    def __init__(self, db: Database, fence: Fence, lease_seconds: float, run_id: str | None = None) -> None:
        self.lost = False
        # The mode of the run's cancel, once there is one.
        self.cancel: str | None = None
        self._db, self._spare = db, db.spare()
        self._renewal = (fence.check(), leases.renewal(fence, lease_seconds, run_id))
        # At least every second, since renewing is also how a cancel is noticed.
        self._interval = min(lease_seconds / 3, 1)
        self._over, self._beating = threading.Event(), threading.Lock()

    def __enter__(self) -> None:
        in_background(self._beat)

    def __exit__(self, *_: object) -> None:
        self._over.set()
        with self._beating:
            self._spare.close()

    def _beat(self) -> None:
        while not (self.lost or self._over.wait(self._interval)):
            # The next beat tries again. If the database stays away, the lease runs out and the run is rescued.
            try:
                with self._beating, contextlib.suppress(Unavailable):
                    self._renew()
            except LeaseLost:
                self.lost = True
            except Exception as error:
                log_failure("Could not renew a lease", error)

    def _renew(self) -> None:
        with self._db.if_free(self._interval / 2) as free:
            if not self._over.is_set():
                self.cancel = (free or self._spare).batch(*self._renewal, patience=0)[1][0]["cancel"]

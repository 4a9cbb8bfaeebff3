"""Moves the database's clock, which is the only one that the engine goes by."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import cast

from threadkeep.testing.deployment import Deployment
from threadkeep.worker.sweep import sweep

_MOVE = "UPDATE public.test_clock SET ahead = ahead + make_interval(secs => %(seconds)s)"
_NEXT_TIMER = """
SELECT coalesce(extract(epoch FROM min(not_before) - now())::float, 'infinity') AS seconds
FROM threadkeep.jobs WHERE not_before > now()
"""


@dataclass(frozen=True)
class Clock:
    _deployment: Deployment

    @property
    def now(self) -> datetime:
        return cast(datetime, self._deployment.db.rows("SELECT now() AS now")[0]["now"])

    def advance(self, seconds: float | timedelta = 0, **units: float) -> None:
        """Takes seconds, a `timedelta` or its units. It stops at each timer on the way, and does what falls due."""
        given = seconds if isinstance(seconds, timedelta) else timedelta(seconds=seconds)
        left, deployment = (given + timedelta(**units)).total_seconds(), self._deployment
        if left < 0:
            raise ValueError("The clock only goes forward.")
        deployment.wait()
        while left > 0:
            next_timer = deployment.db.rows(_NEXT_TIMER)[0]["seconds"]
            step = max(min(left, next_timer, deployment.worker.next_due_in), 0)
            deployment.db.rows(_MOVE, seconds=step)
            deployment.worker.skip(step)
            deployment.wait()
            sweep(deployment.engine.backend, 0)
            deployment.wait()
            left -= step

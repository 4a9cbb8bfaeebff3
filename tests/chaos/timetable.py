"""The journal of delayed runs, deadlines and crons. Times are seconds since 1970, on the clock that Postgres reads."""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.chaos.protocol import Thread


@dataclass
class Errand:
    """A request for a run. `due` is the earliest that it may start, if it was delayed."""

    thread: Thread
    question: str
    strategy: str
    due: float | None = None
    far: bool = False
    run_id: str | None = None
    # From the moment that someone sets out to cancel it, and when that was acknowledged.
    cancelled: bool = False
    cancelled_at: float | None = None


class Version(NamedTuple):
    """An acknowledged write of a cron. `question` is None if it left the cron disabled or deleted."""

    sent_at: float
    answered_at: float
    question: str | None


@dataclass
class Cron:
    user: str
    thread: Thread | None
    question: str
    schedule: str
    strategy: str
    cron_id: str | None = None
    enabled: bool = True
    deleted: bool = False
    versions: list = field(default_factory=list, repr=False)
    # Its owner makes one change at a time, so that the versions have an order. Ticks do not wait for this.
    changing: threading.Lock = field(default_factory=threading.Lock, repr=False)

    @property
    def gone(self):
        return self.deleted or bool(self.thread and self.thread.deleted)

    @property
    def path(self):
        return f"/runs/crons/{self.cron_id}"


@dataclass
class Timetable:
    threads: list = field(default_factory=list)
    errands: list = field(default_factory=list)
    crons: list = field(default_factory=list)
    recipients: set = field(default_factory=set)
    # By approval id: the deadline that it was given.
    deadlines: dict = field(default_factory=dict)
    # (approval id, user, body) for each decision that was acknowledged; and for each whose thread went meanwhile.
    decisions: list = field(default_factory=list)
    unanswered: list = field(default_factory=list)
    # The approvals for which a decision was refused because they had expired.
    too_late: set = field(default_factory=set)

"""The events of a streamed run. They are stored, so that any sandbox can carry on a stream that another began."""

import json
import threading
import time
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple, Protocol

from threadkeep.jobs.backend import Backend
from threadkeep.runs.leases import Claim
from threadkeep.storage.database import Database, Statement

# Lambda refuses a response over 6 MB, and escapes the body once more on its way out.
MAX_BYTES = 2_000_000
PAGE = 1000
# The SDKs' mode `messages`, as a run stores it. LangGraph has that name for what they call `messages-tuple`.
WHOLE_MESSAGES = "messages/"

# The data comes a line for each event: quoting it as an array would cost more than all the rest.
_APPEND = """
WITH added AS (
    INSERT INTO threadkeep.events (run_id, id, name, data, checkpoint_id)
    SELECT %(run_id)s, %(after)s + place, name, data, (
        SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = %(thread_key)s AND checkpoint_ns = ''
    )
    FROM unnest(%(names)s::text[], string_to_array(%(data)s, chr(10))) WITH ORDINALITY given (name, data, place)
    ON CONFLICT DO NOTHING
)
UPDATE threadkeep.runs SET last_event = %(after)s + cardinality(%(names)s::text[]) WHERE run_id = %(run_id)s
"""

_READ = f"""
SELECT name, data, id FROM (
    SELECT *, sum(octet_length(data)) OVER (ORDER BY id) AS bytes FROM (
        SELECT name, data, id FROM threadkeep.events
        WHERE run_id = %(run_id)s AND id > %(after)s AND created_at > now() - make_interval(secs => %(ttl)s)
        ORDER BY id LIMIT {PAGE}
    ) page
) counted WHERE bytes <= %(bytes)s ORDER BY id
"""

_LAST_STATES = """
SELECT DISTINCT ON (name) name, data FROM threadkeep.events
WHERE run_id = %(run_id)s AND name ~ '^(values|checkpoints)' ORDER BY name, id DESC
"""

_UNFINISHED_STEP = """
SELECT name, data FROM threadkeep.events WHERE run_id = %(run_id)s AND name = 'custom' AND checkpoint_id = (
    SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = %(thread_key)s AND checkpoint_ns = ''
)
"""

_SWEEP = """
WITH gone AS (
    DELETE FROM threadkeep.{table} WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM threadkeep.{table} WHERE created_at <= now() - make_interval(secs => %(ttl)s)
        LIMIT %(limit)s FOR UPDATE SKIP LOCKED
    )) RETURNING 1
)
SELECT count(*) FROM gone
"""


class Event(NamedTuple):
    """`data` is one line of JSON. An event with no id is about the stream, and is not stored."""

    name: str
    data: str
    id: int | None = None

    @property
    def mode(self) -> str:
        return WHOLE_MESSAGES if self.name.startswith(WHOLE_MESSAGES) else self.name.partition("|")[0]


def bounded(name: str, data: str) -> Event:
    """The event, or a gap if no reply could hold it."""
    if len(data.encode()) > MAX_BYTES:
        return Event("gap", json.dumps({"reason": "too_large", "mode": name}))
    return Event(name, data)


class Draft(Protocol):
    """An event that can take in later ones, until it is on its way."""

    def absorb(self, later: Any) -> bool: ...
    def event(self) -> Event: ...


class Earlier(NamedTuple):
    """What earlier attempts at a run have stored: how many events, and those that LangGraph may emit again."""

    last_id: int
    states: dict[str, str]
    custom: list[str]


class Outbox:
    """An attempt's events on their way to Postgres. They ride in its fenced batches, with the writes they describe."""

    def __init__(self, claim: Claim, last_id: int, append: str = _APPEND) -> None:
        self._append = append
        self._place = {"run_id": claim.run_id, "thread_key": claim.fence.thread_key}
        self._last_id = last_id
        self._ready: list[Event | Draft] = []
        # By subject, the drafts that may still grow.
        self._open: dict[Hashable, Draft] = {}
        self._held: list[Event] = []
        self._since = 0.0
        self._taken = 0
        self._lock = threading.Lock()

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def add(self, event: Event, *, hold: bool = False) -> None:
        """A held event is stored only if the run settles with the pause that it announces."""
        with self._lock:
            if not self._ready:
                self._since = time.monotonic()
            (self._held if hold else self._ready).append(event)
            self._open.clear()

    def add_draft(self, subject: Hashable, draft: Draft) -> None:
        """It joins the last draft on its subject, if only drafts have come since."""
        with self._lock:
            if (last := self._open.get(subject)) and last.absorb(draft):
                return
            if not self._ready:
                self._since = time.monotonic()
            self._ready.append(draft)
            self._open[subject] = draft

    def release(self) -> None:
        with self._lock:
            self._ready += self._held
            self._held = []

    def older_than(self, seconds: float) -> bool:
        return bool(self._ready) and time.monotonic() - self._since >= seconds

    def statements(self) -> list[Statement]:
        with self._lock:
            ready = list(self._ready)
            # A batch that seems to fail may have been stored, so what an id stands for must never change.
            self._open.clear()
        events = [each if isinstance(each, Event) else each.event() for each in ready]
        self._taken = len(events)
        columns = {"names": [each.name for each in events], "data": "\n".join(each.data for each in events)}
        return [Statement(self._append, {**self._place, **columns, "after": self._last_id})] if events else []

    def sent(self) -> None:
        with self._lock:
            del self._ready[: self._taken]
            self._last_id += self._taken
            self._since = time.monotonic()


def earlier(db: Database, claim: Claim) -> Earlier:
    place = {"run_id": claim.run_id, "thread_key": claim.fence.thread_key}
    [run], states, custom = db.batch(
        claim.fence.check(),
        Statement("SELECT last_event FROM threadkeep.runs WHERE run_id = %(run_id)s", place),
        Statement(_LAST_STATES, place),
        Statement(_UNFINISHED_STEP, place),
    )[1:]
    return Earlier(
        run["last_event"], {row["name"]: row["data"] for row in states}, [row["data"] for row in custom]
    )


def reading(run_id: str, after: int, ttl: float, most_bytes: int) -> Statement:
    """The live events after an id, as far as they fit."""
    return Statement(_READ, {"run_id": run_id, "after": after, "ttl": ttl, "bytes": most_bytes})


def sweep_events(backend: Backend, limit: int, table: Literal["events", "channel_events"] = "events") -> int:
    expired = _SWEEP.format(table=table)
    return int(backend.db.rows(expired, ttl=backend.settings.event_ttl_seconds, limit=limit)[0]["count"])

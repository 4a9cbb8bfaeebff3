"""A thread's runs as one sequence of events.

How a run begins, pauses and ends is told from its row and its approvals. So every run has those events, whoever
started it and however its process died. What it stored goes between them.

An event's `seq` is the microsecond at which its run began, plus its place in that run. A thread executes one run at
a time, and none emits an event each microsecond. So `seq` rises across runs, and every sandbox works out the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from threadkeep.graphs.client_json import as_text
from threadkeep.runs.channel_events import GAP, Topic, gap
from threadkeep.runs.events import MAX_BYTES
from threadkeep.storage.database import Statement

# More than a thread's queue holds.
_RUNS_READ = 50
_MICROSECONDS = "(extract(epoch FROM {}) * 1000000)::bigint"

_RUNS = f"""
WITH recent AS (
    SELECT run_id, graph_id, status, error, cancel, checkpoint_id, created_at, updated_at, started_at,
        status NOT IN ('queued', 'running') AS ended,
        status = 'queued' AND turn_id = run_id AND EXISTS (
            SELECT FROM threadkeep.approvals WHERE thread_key = %(key)s AND status = 'pending'
        ) AS blocked
    FROM threadkeep.runs WHERE thread_key = %(key)s AND NOT delayed ORDER BY seq DESC LIMIT {_RUNS_READ}
), placed AS (
    SELECT *, greatest(coalesce(started_at, updated_at), created_at) AS began_at FROM recent
    -- One that was cancelled in the queue has no place among the others.
    WHERE started_at IS NOT NULL OR (ended AND NOT EXISTS (
        SELECT FROM recent other WHERE NOT other.ended OR other.created_at > recent.created_at
    ))
)
SELECT run_id::text, graph_id, status, ended, error ->> 'detail' AS error, checkpoint_id,
    {_MICROSECONDS.format("began_at")} AS began, {_MICROSECONDS.format("updated_at")} AS changed,
    extract(epoch FROM now() - updated_at)::float AS age,
    began_at = (SELECT max(began_at) FROM placed) AS newest,
    ended AND EXISTS (
        SELECT FROM recent later WHERE later.created_at > placed.created_at
            AND (later.started_at IS NOT NULL OR NOT (later.ended OR later.blocked))
            AND (later.created_at >= placed.updated_at OR placed.status = 'cancelled')
    ) AS superseded,
    (
        SELECT {_MICROSECONDS.format("max(later.created_at)")} FROM recent later
        WHERE later.blocked AND later.created_at >= placed.updated_at
    ) AS blocked_at,
    (SELECT coalesce(max(id), 0) FROM threadkeep.channel_events WHERE run_id = placed.run_id) AS last_id,
    coalesce((
        SELECT created_at > now() - make_interval(secs => %(ttl)s) FROM threadkeep.channel_events
        WHERE run_id = placed.run_id AND id = 1
    ), false) AS recorded,
    ARRAY(
        SELECT DISTINCT interrupt_id FROM threadkeep.approvals
        WHERE thread_key = %(key)s AND resumed_run_id = placed.run_id AND kind <> 'breakpoint'
    ) AS answers,
    ARRAY(
        SELECT json_build_object(
            'id', id, 'interrupt_id', interrupt_id, 'pending', status = 'pending',
            'value', CASE WHEN status = 'pending' THEN value END
        ) FROM threadkeep.approvals
        WHERE thread_key = %(key)s AND run_id = placed.run_id AND kind <> 'breakpoint' ORDER BY seq
    ) AS approvals,
    EXISTS (
        SELECT FROM threadkeep.approvals WHERE thread_key = %(key)s AND kind = 'breakpoint' AND run_id = placed.run_id
    ) AS at_breakpoint
FROM placed
WHERE NOT ended OR began_at = (SELECT max(began_at) FROM placed)
    OR {_MICROSECONDS.format("updated_at")} >= coalesce(
        %(after)s::bigint - 1000000, {_MICROSECONDS.format("now() - make_interval(secs => %(recent)s)")}
    )
    OR run_id IN (SELECT run_id FROM threadkeep.approvals WHERE thread_key = %(key)s AND status = 'pending')
ORDER BY began_at
"""

# Stored events follow `running` and `input.answered`.
_OPENING = 2


class ProtocolEvent(NamedTuple):
    seq: int
    event_id: str
    method: str
    # In milliseconds.
    timestamp: int
    # JSON: the rest of `params`.
    params: str

    def as_text(self) -> str:
        head = {"type": "event", "event_id": self.event_id, "seq": self.seq, "method": self.method}
        return f'{as_text(head)[:-1]},"params":{{"timestamp":{self.timestamp},{self.params[1:]}}}'


@dataclass(frozen=True)
class TimelineRun:
    run_id: str
    graph_id: str
    status: str
    ended: bool
    error: str | None
    checkpoint_id: str | None
    # In microseconds.
    began: int
    changed: int
    # Seconds since it last changed.
    age: float
    newest: bool
    # Another run, which can start, has been asked for in its place or since it ended.
    superseded: bool
    # When the last input came, since it ended, that must wait for an approval. In microseconds.
    blocked_at: int | None
    last_id: int
    # Whether it has stored events, and none has expired.
    recorded: bool
    # The ids of the interrupts that it resumes.
    answers: list[str]
    approvals: list[dict[str, Any]]
    at_breakpoint: bool

    @property
    def end(self) -> int:
        """The `seq` of its last event, once it has ended."""
        return self.seq_of(self.last_id + len(self.approvals) + 2)

    @property
    def idle_for(self) -> float:
        """Seconds since it changed, or since input came to wait behind it."""
        return self.age - ((self.blocked_at or self.changed) - self.changed) / 1e6

    @property
    def lacks_last_state(self) -> bool:
        return self.newest and (not self.recorded or self.status in ("cancelled", "error"))

    def seq_of(self, stored_id: int) -> int:
        return self.began + _OPENING + stored_id

    def id_at(self, seq: int) -> int:
        return max(seq - self.began - _OPENING, 0)

    def opening(self) -> Iterator[ProtocolEvent]:
        running = {"event": "running", "graph_name": self.graph_id, "run_id": self.run_id}
        yield self._event(self.began + 1, "running", "lifecycle", running, self.began)
        if self.answers:
            answered = {"interrupt_ids": self.answers}
            yield self._event(self.began + 2, "answered", "input.answered", answered, self.began)

    def last_state(self, values: Any) -> ProtocolEvent:
        event = self._event(self.seq_of(self.last_id + 1), "values", "values", values, self.changed)
        if len(event.params.encode()) <= MAX_BYTES:
            return event
        return self._event(event.seq, "values", "custom", gap("values"), self.changed)

    def requests(self) -> Iterator[ProtocolEvent]:
        """One for each interrupt that still waits. The calls of a batch have an approval each."""
        first: dict[str, tuple[int, dict[str, Any]]] = {}
        for place, approval in enumerate(self.approvals, self.last_id + 2):
            first.setdefault(approval["interrupt_id"], (place, approval))
        waiting = {each["interrupt_id"]: each["value"] for each in self.approvals if each["pending"]}
        for interrupt_id, (place, approval) in first.items():
            if interrupt_id in waiting:
                # The protocol says `payload`, and the Python SDK reads `value`.
                value = waiting[interrupt_id]
                data = {"interrupt_id": interrupt_id, "payload": value, "value": value}
                yield self._event(self.seq_of(place), approval["id"], "input.requested", data, self.changed)

    def ending(self) -> ProtocolEvent:
        data = {"event": "completed", "graph_name": self.graph_id, "run_id": self.run_id}
        if self.status == "error":
            data |= {"event": "failed", "error": self.error or "The run failed."}
        elif self.status == "cancelled":
            data |= {"event": "interrupted", "reason": "cancelled"}
        elif self.status == "interrupted" and (self.approvals or not self.at_breakpoint):
            data["event"] = "interrupted"
        return self._event(self.end, "end", "lifecycle", data, self.changed)

    def _event(self, seq: int, name: str, method: str, data: Any, microseconds: int) -> ProtocolEvent:
        params = as_text({"namespace": [], "data": data})
        return ProtocolEvent(seq, f"{self.run_id}:{name}", method, microseconds // 1000, params)


def pause_again(runs: list[TimelineRun]) -> Iterator[ProtocolEvent]:
    """For input that must wait. Its sender has dropped the interrupts that it knew, and is loading until an end."""
    if not runs or (at := runs[-1].blocked_at) is None:
        return
    events = [*(each for run in runs for each in run.requests()), runs[-1].ending()]
    for seq, event in enumerate(events, at + 1):
        yield event._replace(seq=seq, event_id=f"{event.event_id}:{at}", timestamp=at // 1000)


def topic_of(event: ProtocolEvent) -> Topic:
    """For an event that is told from a run's row."""
    return Topic(GAP if event.method == "custom" else event.method.partition(".")[0])


def seq_at(moment: datetime) -> int:
    """Lower than every event of a run that was created then, and higher than those of the runs that had begun."""
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def query(thread_key: str, after: int | None, recent: float, ttl: float) -> Statement:
    """In order: the newest run, those that wait, and those with events after a `seq` or in the `recent` seconds."""
    return Statement(_RUNS, {"key": thread_key, "after": after, "recent": recent, "ttl": ttl}, "timeline")

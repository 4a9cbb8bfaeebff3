"""Follows a thread for one subscription, from a `seq` or from a replay."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from threadkeep.engine.engine import Engine
from threadkeep.errors import Conflict, NotFound, Unavailable
from threadkeep.identity import Caller
from threadkeep.runs import channel_events, threads
from threadkeep.runs.channel_events import Topic
from threadkeep.runs.events import MAX_BYTES
from threadkeep.runs.pending_work import IN_LINE
from threadkeep.runs.threads import Thread
from threadkeep.service.event_streaming import timeline
from threadkeep.service.event_streaming.subscription import Subscription
from threadkeep.service.event_streaming.timeline import ProtocolEvent, TimelineRun, topic_of
from threadkeep.service.follow import Follower
from threadkeep.service.submit import Accepted
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState
from threadkeep.storage.database import Row, Statement

# A client that is still connected has come back within this time, even after all of its retries.
RECENT_SECONDS = 30.0
# Room for one event of the largest size, and for many small ones beside it.
PAGE_BYTES = MAX_BYTES + 500_000
# What an event takes besides its `params`.
_FRAME_BYTES = 200
_BUSY_PAUSE, LONGEST_PAUSE = 0.04, 0.2

_THREAD = f"""
SELECT graph_id, EXISTS (
    SELECT FROM threadkeep.runs WHERE thread_key = %(key)s AND {IN_LINE} AND (
        status = 'running' OR turn_id <> run_id
        OR NOT EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = %(key)s AND status = 'pending')
    )
) AS busy FROM threadkeep.threads WHERE thread_key = %(key)s
"""


@dataclass(frozen=True)
class _Stored:
    """An event whose data has not been read yet."""

    run: TimelineRun
    id: int
    topic: Topic
    size: int
    age: float

    @property
    def seq(self) -> int:
        return self.run.seq_of(self.id)


_Entry = ProtocolEvent | _Stored


@dataclass(frozen=True)
class Standing:
    """A thread's recent runs, and whether one of them is under way or about to be."""

    thread: Thread
    busy: bool
    runs: list[TimelineRun]

    @property
    def idle_for(self) -> float:
        return 0 if self.busy else min((each.idle_for for each in self.runs), default=math.inf)

    @staticmethod
    def queries(engine: Engine, key: str, after: int | None) -> list[Statement]:
        # In this order: a run that ends between the two then shows its end.
        runs = timeline.query(key, after, RECENT_SECONDS, engine.settings.event_ttl_seconds)
        return [Statement(_THREAD, {"key": key}, "thread_standing"), runs]

    @classmethod
    def from_rows(cls, thread: Thread, found: list[Row], rows: list[Row]) -> "Standing":
        if not found:
            raise threads.missing(thread.thread_id)
        runs = [TimelineRun(**row) for row in rows]
        busy = found[0]["busy"] or not all(each.ended for each in runs)
        return cls(Thread(thread.key, thread.thread_id, found[0]["graph_id"]), busy, runs)

    @classmethod
    def read(cls, engine: Engine, thread: Thread, after: int | None) -> "Standing":
        return cls.from_rows(thread, *engine.db.batch(*cls.queries(engine, thread.key, after)))


class ChannelFollower(Follower[list[ProtocolEvent]]):
    """A look gives the new events. It never completes, since another run may always begin.

    With no `after`, the first look is a replay for a client that may be new, or may be reconnecting and will drop
    what it has seen. It covers the newest run, and those that have just ended.
    """

    streams = True
    outlasts = (Unavailable,)

    def __init__(
        self,
        engine: Engine,
        caller: Caller,
        standing: Standing,
        subscription: Subscription,
        until: float,
        after: int | None,
    ) -> None:
        self.standing, self.subscription, self.after = standing, subscription, after
        # For a reply of limited size: `full` once an event did not fit.
        self.bytes_left: float = math.inf
        self.full = self.behind = False
        # A run's end is given no sooner than this many seconds after it, and after the start of its last subgraph.
        self.end_delay = self.subgraph_delay = 0.0
        self.withholds = False
        # When each subgraph of each run began, on the monotonic clock.
        self._subgraphs: dict[str, dict[Topic, float]] = {}
        self._resumes = after is not None
        thread = standing.thread
        super().__init__(engine, caller, Accepted("", thread.key, thread.thread_id), until)

    def _queries(self) -> list[Statement]:
        return Standing.queries(self.engine, self.run.thread_key, self.after)

    def _read(self, *rows: list[Row]) -> list[ProtocolEvent]:
        self.standing = Standing.from_rows(self.standing.thread, *rows)
        entries, reached = self._entries()
        chosen = self._replayed(entries) if self.after is None else self._page(entries)
        new = self._loaded(chosen)
        self.behind = self.after is not None and len(chosen) < len(entries)
        self.full = self.behind and self.bytes_left <= PAGE_BYTES
        self.bytes_left -= sum(map(_size, chosen))
        if self.behind:
            reached = chosen[-1].seq if chosen else self.after
        # A run that has not been seen yet will begin after all that have.
        self.after = reached or 0
        self.pause = 0 if self.behind else min(self.pause, _BUSY_PAUSE if new else LONGEST_PAUSE)
        return new

    def _entries(self) -> tuple[list[_Entry], int | None]:
        """What the subscription wants after the cursor, and the `seq` that the runs have reached."""
        after, ttl = self.after or 0, self.engine.settings.event_ttl_seconds
        runs = [run for run in self.standing.runs if not run.ended or run.end > after]
        unread = [run for run in runs if run.id_at(after) < run.last_id]
        queries = [channel_events.index(run.run_id, run.id_at(after), run.last_id, ttl) for run in unread]
        found = self.engine.db.batch(*queries) if queries else []
        indexes = {run.run_id: rows for run, rows in zip(unread, found, strict=True)}
        entries: list[_Entry] = []
        reached, self.withholds = self.after, False
        for run in runs:
            entries += run.opening()
            rows = indexes.get(run.run_id, ())
            stored = [
                _Stored(run, row["id"], Topic.named(row["name"]), row["size"], row["age"]) for row in rows
            ]
            entries += stored
            self.withholds = self._is_too_soon(run, stored) and run.ended and not run.superseded
            if not run.ended or self.withholds:
                reached = max(after, run.seq_of(run.last_id))
                break
            entries += self._closing(run)
            reached = run.end
        if not (self.standing.busy or self.withholds):
            for event in timeline.pause_again(self.standing.runs):
                entries.append(event)
                reached = max(after, event.seq)
        wanted = [each for each in entries if each.seq > after and self.subscription.wants(_topic(each))]
        return wanted, reached

    def _is_too_soon(self, run: TimelineRun, new: list[_Stored]) -> bool:
        now, began = time.monotonic(), self._subgraphs.setdefault(run.run_id, {})
        for each in new:
            if each.topic.channel == "lifecycle":
                began.setdefault(each.topic, now - each.age)
        return run.age < self.end_delay or any(now - at < self.subgraph_delay for at in began.values())

    def _closing(self, run: TimelineRun) -> Iterator[ProtocolEvent]:
        unsent = run.seq_of(run.last_id + 1) > (self.after or 0)
        if run.lacks_last_state and unsent and self.subscription.wants(Topic("values")):
            yield from self._last_state(run)
        yield from run.requests()
        # A client that has just asked for a run takes the next end that it meets for that run's.
        if self._resumes or not run.superseded:
            yield run.ending()

    def _last_state(self, run: TimelineRun) -> Iterator[ProtocolEvent]:
        """Nothing if its checkpoint, or the code that could read that, has gone."""
        try:
            stored = ThreadState(self.engine, self.standing.thread, self.caller)
            state = stored.read()
            if run.checkpoint_id not in (None, state["checkpoint_id"]):
                state = stored.read(CheckpointAddress(run.checkpoint_id))
        except (NotFound, Conflict):
            return
        yield run.last_state(state["values"])

    def _page(self, entries: list[_Entry]) -> list[_Entry]:
        left = min(self.bytes_left, PAGE_BYTES)
        for count, entry in enumerate(entries):
            left -= _size(entry)
            if left < 0 and (count or self.bytes_left < PAGE_BYTES):
                return entries[:count]
        return entries

    def _replayed(self, entries: list[_Entry]) -> list[_Entry]:
        """Every request of a client may be a replay, so one that does not fit must keep what is newest.

        A state stands for those before it. They go first, and are left out in any case once they are old.
        """
        newest = {each.topic: each for each in entries if isinstance(each, _Stored)}
        told = [each for each in entries if not isinstance(each, _Stored)]
        needed: list[_Entry] = []
        spare: list[_Entry] = []
        for each in reversed(entries):
            if not isinstance(each, _Stored):
                continue
            if each.topic.channel not in ("values", "checkpoints") or newest[each.topic] is each:
                needed.append(each)
            # The React hook, which gives a depth, would take a subgraph's earlier state for its latest.
            elif each.age < RECENT_SECONDS and not (
                each.topic.namespace and self.subscription.depth is not None
            ):
                spare.append(each)
        kept, left = list[_Entry](told), PAGE_BYTES - sum(map(_size, told))
        for entry in needed + spare:
            if _size(entry) <= left:
                kept.append(entry)
                left -= _size(entry)
        return sorted(kept, key=lambda each: each.seq)

    def _loaded(self, entries: list[_Entry]) -> list[ProtocolEvent]:
        ids: dict[str, list[int]] = {}
        for each in entries:
            if isinstance(each, _Stored):
                ids.setdefault(each.run.run_id, []).append(each.id)
        queries = [channel_events.reading(run_id, wanted) for run_id, wanted in ids.items()]
        found = zip(ids, self.engine.db.batch(*queries) if queries else [], strict=True)
        rows = {(run_id, row["id"]): row for run_id, stored in found for row in stored}
        events = []
        for each in entries:
            if not isinstance(each, _Stored):
                events.append(each)
            elif row := rows.get((each.run.run_id, each.id)):
                event_id, method = f"{each.run.run_id}:{each.id}", each.topic.channel.partition(":")[0]
                events.append(ProtocolEvent(each.seq, event_id, method, row["timestamp"], row["data"]))
        return events


def _topic(entry: _Entry) -> Topic:
    return entry.topic if isinstance(entry, _Stored) else topic_of(entry)


def _size(entry: _Entry) -> int:
    return _FRAME_BYTES + (entry.size if isinstance(entry, _Stored) else len(entry.params.encode()))

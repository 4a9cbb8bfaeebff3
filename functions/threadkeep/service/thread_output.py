"""What a whole thread gives a protocol client: the events of one run after another, and updates of its state."""

import re
from collections.abc import Collection
from dataclasses import astuple, dataclass, replace
from typing import Literal, Self

from threadkeep.engine.engine import Engine
from threadkeep.errors import Invalid, Unavailable
from threadkeep.graphs.client_json import as_text
from threadkeep.identity import Caller
from threadkeep.runs import events, threads
from threadkeep.runs.events import Event
from threadkeep.runs.threads import Thread
from threadkeep.service import run_read
from threadkeep.service.follow import Follower
from threadkeep.service.run_output import BUSY_PAUSE, EventReader
from threadkeep.service.run_read import Run
from threadkeep.service.submit import Accepted
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState
from threadkeep.storage.database import Row, Statement

Mode = Literal["run_modes", "lifecycle", "state_update"]

_RUNS = """
SELECT run_id::text, seq, attempt > 0 AS begun, checkpoint_id, deleted,
    CASE WHEN status NOT IN ('queued', 'running') THEN (extract(epoch FROM updated_at) * 1e6)::bigint END AS ended
FROM threadkeep.runs WHERE thread_key = %(key)s
"""
# Runs do not go in the order of their arrival, but they go one at a time. So they are told in the order of their ends.
_NEXT_RUN = f"""
SELECT * FROM ({_RUNS}) runs
WHERE NOT deleted AND ((ended, seq) > (%(ended)s, %(ended_seq)s) OR ended IS NULL AND begun) OR seq = %(seq)s
ORDER BY ended NULLS LAST, seq LIMIT 1
"""
_LAST_ENDED = (
    f"SELECT ended, seq FROM ({_RUNS}) runs WHERE ended IS NOT NULL ORDER BY ended DESC, seq DESC LIMIT 1"
)
_CHECKPOINTS = "FROM checkpoints WHERE thread_id = %(key)s AND checkpoint_ns = ''"
_HEAD = f"SELECT coalesce(max(checkpoint_id), '') AS id {_CHECKPOINTS}"
_NEXT_UPDATE = f"""
SELECT graph_id, (
    SELECT min(checkpoint_id) {_CHECKPOINTS}
        AND %(updates)s AND checkpoint_id > %(checkpoint_id)s AND metadata ->> 'source' = 'update'
) AS checkpoint_id FROM threadkeep.threads WHERE thread_key = %(key)s
"""


@dataclass(frozen=True)
class Position:
    """How far a client has read. As text it is an event's id, so any sandbox can go on from it."""

    # The last run whose end was told: when that was, in microseconds, and its number.
    ended: int = 0
    ended_seq: int = 0
    # The run that is being told, and its last event so far.
    seq: int = 0
    event: int = 0
    checkpoint_id: str = ""

    def __str__(self) -> str:
        return "_".join(map(str, astuple(self)))

    @classmethod
    def parse(cls, text: str) -> Self:
        if text in ("-", "-1", "0", "0-0"):
            return cls()
        if not (found := re.fullmatch(r"([0-9]{1,18})_" * 3 + r"([0-9]{1,9})_([0-9a-f-]{0,36})", text)):
            raise Invalid(
                "`Last-Event-ID` must be the id of an event of this stream, or `-` for its start.",
                code="invalid_event_id",
            )
        return cls(int(found[1]), int(found[2]), int(found[3]), int(found[4]), found[5])


def present(engine: Engine, thread: Thread) -> Position:
    """After all that has ended. A run that is under way lies ahead, from its start."""
    key = {"key": thread.key}
    last, [head] = engine.db.batch(Statement(_LAST_ENDED, key), Statement(_HEAD, key))
    return Position(*(last[0].values() if last else ()), checkpoint_id=head["id"])  # type: ignore[misc]


Told = list[tuple[Event, Position]]


class ThreadFollower(Follower[Told]):
    """A look gives the new events, each with the position after it. There is always more to come."""

    streams = True
    outlasts = (Unavailable,)

    def __init__(
        self,
        engine: Engine,
        caller: Caller,
        thread: Thread,
        until: float,
        at: Position,
        modes: Collection[Mode],
    ) -> None:
        super().__init__(engine, caller, Accepted("", thread.key, thread.thread_id), until)
        self.position, self._thread, self._modes = at, thread, modes
        self.reader = EventReader(engine, caller, at.event, frame_bytes=128)
        # The id of the run at `position`, once it is known.
        self._run_id: str | None = None
        # Whether the last look found no run under way, and nothing left to tell.
        self.caught_up = False

    def _queries(self) -> list[Statement]:
        params = {**vars(self.position), "key": self._thread.key, "updates": "state_update" in self._modes}
        queries = [Statement(_NEXT_UPDATE, params), Statement(_NEXT_RUN, params)]
        if self._run_id and "run_modes" in self._modes:
            queries += [run_read.query(self.caller, self._run_id), self.reader.query(self._run_id)]
        return queries

    def _read(self, *rows: list[Row]) -> Told:
        found, following, *current = rows
        if not found:
            raise threads.missing(self._thread.thread_id)
        update, run, before = found[0]["checkpoint_id"], next(iter(following), None), self.position
        knew_run, self.caught_up = self._run_id, not (update or run)
        if update and not (run and run["checkpoint_id"] and run["checkpoint_id"] < update):
            told = self._state_update(replace(self._thread, graph_id=found[0]["graph_id"]), update)
        else:
            told = self._of_run(run, current) if run else []
        if (self.position, self._run_id) != (before, knew_run):
            self.pause = BUSY_PAUSE if run and not (run["ended"] or self.reader.behind) else 0
        return told

    def _state_update(self, thread: Thread, checkpoint_id: str) -> Told:
        state = ThreadState(self.engine, thread, self.caller).read(CheckpointAddress(checkpoint_id))
        event = events.bounded("state_update", as_text({"state": state, "thread_id": thread.thread_id}))
        return [self._tell(event, checkpoint_id=checkpoint_id)] if self.reader.fits(event) else []

    def _of_run(self, run: Row, current: list[list[Row]]) -> Told:
        told: Told = []
        if run["begun"]:
            if run["seq"] != self.position.seq:
                self._run_id, self.reader.after = run["run_id"], 0
                return self._announce({"run_id": run["run_id"], "attempt": 1}, seq=run["seq"], event=0)
            self._run_id = run["run_id"]
            if "run_modes" in self._modes:
                if not (current and current[0]):
                    return []
                new = self.reader.read(Run.from_rows(current[0]), current[1])
                told = [self._tell(each, event=each.id) for each in new]
                if self.reader.behind:
                    return told
        if run["ended"] is None:
            return told
        at = self.position
        ended, ended_seq = max((at.ended, at.ended_seq), (run["ended"], run["seq"]))
        moved = {"checkpoint_id": max(at.checkpoint_id, run["checkpoint_id"] or "")}
        if run["begun"]:
            self._run_id, moved = None, {**moved, "seq": 0, "event": 0}
        done = {"status": "run_done", "run_id": run["run_id"]}
        return told + self._announce(done, ended=ended, ended_seq=ended_seq, **moved)

    def _announce(self, data: dict[str, object], **moved: object) -> Told:
        told = self._tell(Event("metadata", as_text(data)), **moved)
        return [told] if {"run_modes", "lifecycle"}.intersection(self._modes) else []

    def _tell(self, told: Event, **moved: object) -> tuple[Event, Position]:
        self.position = replace(self.position, **moved)  # type: ignore[arg-type]
        return told, self.position

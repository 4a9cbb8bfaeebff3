"""Task writes on their way to Postgres.

A finished task's writes ride in the next checkpoint's batch. The marks of an unfinished task (its interrupt,
the answers it used, its error) and a command's updates are held back until their step ends or the run settles.
So an interrupt is never stored without its approval, and an attempt that dies leaves the task as it found it,
which makes it safe to send the same answers again.
"""

import threading
import time
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS
from langgraph.types import Interrupt

from threadkeep.compat.checkpoints import ERROR_SOURCE_NODE, NULL_TASK_ID
from threadkeep.storage.checkpoints.stored import Write
from threadkeep.storage.database import Statement, to_json

# The task and channel of the write that `engine/cut_off.py` makes. No graph is shown it.
CUT_OFF = "__cut_off__"
# Outside a batch, a statement may have 65,535 parameters.
_MOST_ROWS = 5000

_INSERT = """
INSERT INTO checkpoint_writes
    (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
VALUES {rows}
ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
DO UPDATE SET channel = EXCLUDED.channel, type = EXCLUDED.type, blob = EXCLUDED.blob WHERE EXCLUDED.idx < 0
"""

# A write does not name its run. So that a rollback finds it, one on another run's checkpoint is noted first.
_NOTE = """
UPDATE threadkeep.runs SET added_writes = coalesce(added_writes, '[]') || to_jsonb(ARRAY(
    SELECT key FROM jsonb_array_elements(%(keys)s) key WHERE NOT EXISTS (
        SELECT FROM checkpoint_writes WHERE thread_id = runs.thread_key AND checkpoint_ns = key ->> 0
            AND checkpoint_id = key ->> 1 AND task_id = key ->> 2 AND idx = (key ->> 3)::int
    )
)) WHERE run_id = %(run_id)s
"""


def insert_rows(sql: str, rows: Sequence[Sequence[Any]]) -> list[Statement]:
    """`sql` with `{rows}` filled in; no statement at all for no rows."""
    return [_insert(sql, rows[start : start + _MOST_ROWS]) for start in range(0, len(rows), _MOST_ROWS)]


def _insert(sql: str, rows: Sequence[Sequence[Any]]) -> Statement:
    named = [{f"v{n}_{column}": value for column, value in enumerate(row)} for n, row in enumerate(rows)]
    values = ",".join("(" + ",".join(f"%({name})s" for name in row) + ")" for row in named)
    params = {name: value for row in named for name, value in row.items()}
    return Statement(sql.format(rows=values), params, "save_rows" if len(rows) <= 8 else "")


def inserting(writes: Sequence[Write]) -> list[Statement]:
    return insert_rows(_INSERT, writes)


def is_root(config: RunnableConfig, metadata: CheckpointMetadata) -> bool:
    return not (metadata.get("parents") or config["configurable"]["checkpoint_ns"])


def can_wait(checkpoint: Checkpoint, metadata: CheckpointMetadata, triggers: Set[str]) -> bool:
    """Two of the root graph's checkpoints ride with the batch that follows them. `triggers` start its nodes.

    The first holds the input, which is safe in the run's row. No step depends on the last.
    """
    if metadata.get("source") == "input":
        return True
    values = checkpoint["channel_values"]
    # After a step that has updated no channel, LangGraph looks at every one that has a value.
    filled = (name for name in values if name != TASKS or values[name])
    channels = checkpoint.get("updated_channels") or filled
    return metadata.get("source") == "loop" and bool(triggers) and triggers.isdisjoint(channels)


class Rider(Protocol):
    """Other statements that go with whatever batch is next, and never cause one."""

    def statements(self) -> list[Statement]: ...
    def sent(self) -> None: ...


class Attachment(Rider, Protocol):
    """Other statements that must commit together with the writes, such as the events that describe them."""

    def older_than(self, seconds: float) -> bool: ...
    def release(self) -> None: ...


class Format(Protocol):
    def is_early(self, write: Write) -> bool: ...
    def as_row(self, write: Write) -> Write: ...


class WriteBuffer:
    def __init__(self, run_id: str | None, stored_as: Format) -> None:
        self._run_id, self._format = run_id, stored_as
        # The namespace and id of each checkpoint that this run has loaded, but did not make.
        self.of_other_runs: set[tuple[str, str]] = set()
        self.attachment: Attachment | None = None
        self.rider: Rider | None = None
        self.with_next_batch: list[Statement] = []
        self.steps_saved = 0
        self._ready: list[Write] = []
        # The statements of each, and the writes that it holds.
        self._checkpoints: list[tuple[Sequence[Statement], Sequence[Write]]] = []
        self._ready_since = 0.0
        self._held: list[Write] = []
        self._interrupts: dict[str, tuple[Write, Interrupt[Any]]] = {}
        self._lists = threading.Lock()
        # Held while sending, so that no checkpoint commits before the writes that it was built from.
        self._sending = threading.Lock()

    def add(self, rows: Sequence[Write], values: Sequence[tuple[str, Any]]) -> None:
        channels = {row.channel for row in rows}
        if ERROR in channels and ERROR_SOURCE_NODE not in channels:
            # A node whose edge failed has output but no route. Stored, it would pass for finished on a retry.
            rows = [row for row in rows if row.idx < 0]
        with self._lists:
            if all(row.channel in (INTERRUPT, RESUME, ERROR) or row.task_id == NULL_TASK_ID for row in rows):
                self._held.extend(rows)
                if rows and not rows[0].ns:
                    raised = (each for channel, value in values if channel == INTERRUPT for each in value)
                    self._interrupts |= {
                        each.id: (rows[0], each) for each in raised if isinstance(each, Interrupt)
                    }
            else:
                self._make_ready(rows)

    def add_checkpoint(self, statements: Sequence[Statement], holds: Sequence[Write]) -> None:
        with self._lists:
            self._make_ready([])
            self._checkpoints.append((statements, holds))

    def ready_on(self, ns: str, checkpoint_id: str | None) -> list[Write]:
        with self._lists:
            return [row for row in self._ready if (row.ns, row.checkpoint_id) == (ns, checkpoint_id)]

    def interrupts(self) -> list[Interrupt[Any]]:
        """What the graph's current step is waiting for, those of its subgraphs included, in the tasks' order."""
        return [each for _, each in sorted(self._interrupts.values(), key=lambda pair: pair[0].task_path)]

    def release_step(self, ns: str, checkpoint_id: str) -> None:
        """The step before this checkpoint has ended. The one after it may have paused already, in a replay."""
        self._release(lambda row: row.ns == ns and row.checkpoint_id != checkpoint_id)
        if not ns:
            with self._lists:
                raised = self._interrupts.items()
                self._interrupts = {
                    key: pair for key, pair in raised if pair[0].checkpoint_id == checkpoint_id
                }

    def release_errors(self) -> None:
        self._release(lambda row: row.channel == ERROR)

    def release_all(self) -> None:
        self._release(lambda row: True)
        if self.attachment:
            self.attachment.release()

    def drop_held(self) -> None:
        with self._lists:
            self._held = []

    def drop_all(self) -> None:
        with self._sending, self._lists:
            self._held, self._ready, self._checkpoints = [], [], []

    @property
    def is_sending(self) -> bool:
        return self._sending.locked()

    def older_than(self, seconds: float) -> bool:
        if self.attachment and self.attachment.older_than(seconds):
            return True
        return bool(self._ready or self._checkpoints) and time.monotonic() - self._ready_since >= seconds

    def send(self, batch: Callable[[list[Statement]], Any], holds: Sequence[Write] = ()) -> Any:
        """Gives `batch` the statements for all that is ready, and forgets them once it has returned.

        `holds` are writes that `batch` stores by itself.
        """
        with self._sending:
            riders = [each for each in (self.attachment, self.rider) if each]
            attached = self.with_next_batch + [
                statement for each in riders for statement in each.statements()
            ]
            with self._lists:
                rows = [row for row in self._ready if not self._format.is_early(row)]
                checkpoints = list(self._checkpoints)
            unique: dict[tuple[str, str, str, int], Write] = {}
            for row in rows:
                key = (row.ns, row.checkpoint_id, row.task_id, row.idx)
                if row.idx < 0 or key not in unique:
                    unique[key] = row
            for row in [*holds, *(row for _, held in checkpoints for row in held)]:
                unique.pop((row.ns, row.checkpoint_id, row.task_id, row.idx), None)
            added = [key for key in unique if key[:2] in self.of_other_runs]
            notes = (
                [Statement(_NOTE, {"run_id": self._run_id, "keys": to_json(added)}, "note")] if added else []
            )
            writes = inserting([*map(self._format.as_row, unique.values())])
            waiting = [statement for statements, _ in checkpoints for statement in statements]
            result = batch(notes + writes + waiting + attached)
            self.with_next_batch = []
            for each in riders:
                each.sent()
            with self._lists:
                sent = {*map(id, rows)}
                self._ready = [row for row in self._ready if id(row) not in sent]
                del self._checkpoints[: len(checkpoints)]
            return result

    def _release(self, wanted: Callable[[Write], bool]) -> None:
        with self._lists:
            self._make_ready([row for row in self._held if wanted(row)])
            self._held = [row for row in self._held if not wanted(row)]

    def _make_ready(self, rows: Iterable[Write]) -> None:
        if not (self._ready or self._checkpoints):
            self._ready_since = time.monotonic()
        self._ready.extend(rows)

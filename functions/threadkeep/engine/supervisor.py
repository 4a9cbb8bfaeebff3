"""Watches over one attempt at a run, from its claim until it has settled.

The watching has a thread of its own, so it goes on even while a node blocks the event loop.
"""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Self

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import RunControl
from langgraph.store.base import BaseStore

from threadkeep.authoring.context import RunContext
from threadkeep.aws.telemetry import log_failure, logger
from threadkeep.engine import settling
from threadkeep.engine.attempt import Attempt
from threadkeep.engine.outcomes import Outcome, failure
from threadkeep.errors import LeaseLost, Stopped, Unavailable
from threadkeep.graphs.event_loop import graph_loop
from threadkeep.graphs.registry import Graphs
from threadkeep.jobs import wakeups
from threadkeep.jobs.backend import Backend
from threadkeep.memory.messages.recorder import Recorder
from threadkeep.runs.heartbeat import Heartbeat
from threadkeep.runs.leases import Claim
from threadkeep.runs.pending_work import PendingWork
from threadkeep.sole_request import may_block
from threadkeep.storage.database import Row, Statement
from threadkeep.storage.saver import ThreadSaver
from threadkeep.thread_pool import QUEUE, CallQueue, pool

# How long a finished task's writes may wait for the next checkpoint.
FLUSH_SECONDS = 0.05
# A run that is over sooner than this costs no queue message.
MOMENT_SECONDS = 1.0
# A step that outlasts its function's timeout, or exhausts its memory, would otherwise be rescued for ever.
MAX_DEATHS = 8


class _Drain(RunControl):
    """Stops the graph between steps, but never before it has made one, and never inside an effect."""

    def __init__(self, run: RunContext, saver: ThreadSaver, last_step_at: float) -> None:
        super().__init__()
        self._run, self._buffer, self.last_step_at = run, saver.buffer, last_step_at

    @property
    def drain_requested(self) -> bool:
        # Stopping a subgraph means running again the node that called it, so only the deadline does that.
        in_a_node = var_child_runnable_config.get() is not None
        wanted = (super().drain_requested and not in_a_node) or time.monotonic() >= self.last_step_at
        return wanted and self._buffer.steps_saved > 0 and not self._run.calls_in_flight


class Supervisor:
    def __init__(
        self, backend: Backend, graphs: Graphs, store: BaseStore, claim: Claim, last_step_at: float
    ) -> None:
        self.claim = claim
        # The rows of `read`, as the attempt settled. Empty if this process did not get to settle it.
        self.rows: list[list[Row]] = []
        self._backend, self._lease_seconds = backend, backend.settings.lease_seconds
        self._recorder = Recorder() if backend.settings.index_messages else None
        self._saver = ThreadSaver(
            backend.db,
            claim.fence.thread_key,
            fence=claim.fence,
            run_id=claim.run_id,
            patience=self._lease_seconds,
            head_rows=claim.head_rows,
            observer=self._recorder,
            may_block=may_block(),
            compact=backend.settings.compact_state,
        )
        self._run = RunContext(backend, claim, self._saver.serde, self._arm_and_wait, rewound=claim.rewound)
        self._run.readable_threads = graphs.readable_threads
        self._saver.buffer.rider = self._run.usage
        self._drain = _Drain(self._run, self._saver, last_step_at)
        self._attempt = Attempt(self._run, graphs, self._saver, store, self._drain)
        self._cancel = claim.cancel
        self._heartbeat = Heartbeat(backend.db, claim.fence, self._lease_seconds, claim.run_id)
        self._started = time.monotonic()
        self._task: asyncio.Task[None] | None = None
        self._queue, self._stopping = CallQueue(), False
        self._ended: Outcome | BaseException | None = None
        self._graph_done, self._done = threading.Event(), threading.Event()
        self._arming: threading.Thread | None = None
        self._arming_lock = threading.Lock()

    def wait(self, seconds: float | None = None) -> bool:
        return self._done.wait(seconds)

    def hand_over(self, last_step_at: float = math.inf) -> None:
        """Lets the step in flight finish, and leaves the rest to the worker. Subgraphs stop at `last_step_at`."""
        self._drain.last_step_at = min(self._drain.last_step_at, last_step_at)
        self._drain.request_drain("hand-over")

    def supervise(self, unattended: bool, read: Sequence[Statement], on_end: Callable[[Self], None]) -> None:
        """Returns once the attempt has settled. Give it a thread of its own."""
        claim = self.claim
        ids = {"run_id": claim.run_id, "thread_key": claim.fence.thread_key, "attempt": claim.attempt}
        try:
            if unattended or claim.attempt > 1:
                self._arm()
            with self._heartbeat:
                outcome = self._execute()
                elapsed = time.monotonic() - self._started
                self.rows = settling.settle(
                    self._run, self._saver, outcome, self._cancel, elapsed, read, self._recorder
                )
        except LeaseLost:
            # Also what our own settling batch meets when it is sent twice, so its wake-ups may still be owed.
            logger.warning("Lease lost", extra=ids)
            with contextlib.suppress(Unavailable):
                PendingWork.read(self._backend, claim.fence.thread_key).wake_all(self._backend)
        except Exception as error:
            log_failure("Could not settle the run; it will be rescued", error, **ids)
            self._arm()
        finally:
            self._stop_graph()
            # Frozen along with its sandbox, a call under way would go out whenever that next thawed.
            while not self._run.stop():
                time.sleep(FLUSH_SECONDS)
            self._run.usage.close()
            if self._arming:
                self._arming.join()
            if self._recorder:
                self._recorder.clear()
            on_end(self)
            self._done.set()

    def _execute(self) -> Outcome:
        if self._cancel:
            return Outcome("cancelled")
        if self.claim.deaths >= MAX_DEATHS:
            detail = (
                f"The run's process died {MAX_DEATHS} times. A step may need more time or memory than it has."
            )
            return Outcome("error", error={"code": "run_kept_dying", "detail": detail, "type": "ProcessDied"})
        graph_loop().call_soon_threadsafe(self._begin_graph)
        while not self._graph_done.wait(FLUSH_SECONDS):
            self._check_in()
            if self._cancel:
                self._stop_graph()
        # An effect runs on to its end even if its task was cancelled, and the lease must last until it is recorded.
        while not self._run.stop():
            time.sleep(FLUSH_SECONDS)
            self._check_in()
        ended = self._ended
        if isinstance(ended, Outcome):
            return ended
        if isinstance(ended, LeaseLost):
            raise ended
        if self._cancel and isinstance(ended, asyncio.CancelledError | Stopped | None):
            return Outcome("cancelled")
        assert ended is not None
        log_failure("The attempt failed", ended, run_id=self.claim.run_id)
        return failure(ended)

    def _check_in(self) -> None:
        if self._heartbeat.lost:
            raise LeaseLost
        self._cancel = self._heartbeat.cancel
        if time.monotonic() - self._started >= MOMENT_SECONDS:
            self._arm()
        buffer = self._saver.buffer
        # The next tick tries again. Waiting behind a slow checkpoint would keep this thread from noticing a cancel.
        with contextlib.suppress(Unavailable):
            if buffer.older_than(FLUSH_SECONDS) and not buffer.is_sending:
                self._saver.commit(patience=0)

    def _begin_graph(self) -> None:
        self._task = asyncio.ensure_future(self._run_graph())
        self._task.add_done_callback(lambda _: self._graph_done.set())

    async def _run_graph(self) -> None:
        QUEUE.set(self._queue)
        try:
            self._ended = await self._attempt.outcome()
        except BaseException as error:
            self._ended = error

    def _stop_graph(self) -> None:
        self._run.stop()
        if not (self._graph_done.is_set() or self._stopping):
            self._stopping = True
            graph_loop().call_soon_threadsafe(self._cancel_task)
            # From here, since a node may be blocking the loop while threads come free.
            pool.stop(self._queue)

    def _cancel_task(self) -> None:
        """On the loop, so that it follows `_begin_graph` however long a node has blocked that."""
        if self._task is not None:
            self._task.cancel()

    def _arm(self) -> threading.Thread:
        """Sends the wake-up that checks on this lease. Not from this thread: a slow queue must not delay a cancel."""
        with self._arming_lock:
            if self._arming is None:
                fence = self.claim.fence
                wake = wakeups.for_thread(fence.thread_key, self.claim.caller.owner, watch=fence.token)
                self._arming = threading.Thread(
                    target=self._backend.waker.wake, args=(wake, self._lease_seconds + 1)
                )
                self._arming.start()
            return self._arming

    def _arm_and_wait(self) -> None:
        self._arm().join()

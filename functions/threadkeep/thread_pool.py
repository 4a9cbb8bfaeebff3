"""The Python threads that run a graph's sync code, and how runs share them.

A thread cannot be stopped, so the nodes of a run that has ended may keep theirs for a long time. Each run
therefore queues in a lane of its own, and no lane can take all the threads that are left.
"""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, ParamSpec, TypeVar

from threadkeep.errors import Stopped

P = ParamSpec("P")
T = TypeVar("T")

# Lambda allows 1,024 threads, and a sync call to a model takes a second one for its deadline.
MAX_THREADS = 400
LANE_THREADS = 128
# The last of the pool, which go only to lanes that have none.
SPARE_THREADS = 64
_STORAGE_THREADS = 16


class Lane:
    """A queue of calls, with a share of the pool's threads."""

    def __init__(self, depth: int = 0, *, stoppable: bool = True) -> None:
        self.depth, self.stoppable = depth, stoppable
        self.waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self.running: set[Future[Any]] = set()
        self.inner: dict[str, Lane] = {}


LANE: ContextVar[Lane] = ContextVar("threadkeep_lane")


@contextlib.contextmanager
def inner_lane(name: str, *, stoppable: bool = True) -> Iterator[None]:
    """For calls that must not queue with those of the current lane. It stops with that lane, if `stoppable`."""
    outer = LANE.get(_NO_RUN)
    token = LANE.set(outer.inner.setdefault(name, Lane(outer.depth + 1, stoppable=stoppable)))
    try:
        yield
    finally:
        LANE.reset(token)


class SharedPool(ThreadPoolExecutor):
    """Queues each call in the lane of its caller's context. Idle threads are kept, and serve any lane."""

    def __init__(self, threads: int = MAX_THREADS, spare: int = SPARE_THREADS) -> None:
        super().__init__(threads, thread_name_prefix="node")
        self._free, self._spare = threads, spare
        # Those with calls waiting, oldest first.
        self._lanes: dict[Lane, None] = {}
        self._lanes_lock = threading.Lock()

    def submit(self, function: Callable[P, T], /, *args: P.args, **named: P.kwargs) -> Future[T]:
        lane, future = LANE.get(_NO_RUN), Future[T]()
        with self._lanes_lock:
            lane.waiting.append((future, partial(function, *args, **named)))
            self._lanes[lane] = None
            self._dispatch()
        return future

    def stop(self, lane: Lane) -> None:
        """The calls that wait raise `Stopped`. Later ones, which clean up, do not wait for those still running."""
        dropped, lanes = [], [lane]
        with self._lanes_lock:
            for each in lanes:
                lanes += [inner for inner in list(each.inner.values()) if inner.stoppable]
                dropped += [future for future, _ in each.waiting]
                each.waiting.clear()
                each.running.clear()
                self._lanes.pop(each, None)
        for future in dropped:
            # Its caller may have cancelled it.
            with contextlib.suppress(InvalidStateError):
                future.set_exception(Stopped())

    def _dispatch(self) -> None:
        while self._lanes and self._free:
            lane = min(self._lanes, key=lambda each: (len(each.running), -each.depth))
            if not self._has_room(lane):
                return
            future, call = lane.waiting.popleft()
            if not lane.waiting:
                del self._lanes[lane]
            if future.set_running_or_notify_cancel():
                lane.running.add(future)
                self._free -= 1
                super().submit(self._call, lane, future, call)

    def _has_room(self, lane: Lane) -> bool:
        if lane.running:
            # A lane never has more threads than it leaves to the others.
            return len(lane.running) < min(LANE_THREADS, self._free - self._spare)
        # A call may wait for one in an inner lane, so the very last threads are kept for those, one for each depth.
        return self._free > self._spare // 4 - lane.depth

    def _call(self, lane: Lane, future: Future[T], call: Callable[[], T]) -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        finally:
            with self._lanes_lock:
                lane.running.discard(future)
                self._free += 1
                self._dispatch()


_NO_RUN = Lane()
pool = SharedPool()
_storage = ThreadPoolExecutor(_STORAGE_THREADS, thread_name_prefix="storage")


async def to_storage_thread(function: Callable[P, T], /, *args: P.args, **named: P.kwargs) -> T:
    """`asyncio.to_thread` on threads that no node can take. Only for calls that wait for nothing but Postgres."""
    call = partial(function, *args, **named)
    return await asyncio.get_running_loop().run_in_executor(_storage, copy_context().run, call)

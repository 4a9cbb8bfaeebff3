"""The Python threads that run a graph's sync code, and how runs share them.

A thread cannot be stopped, so the nodes of a run that has ended may keep theirs for a long time. Each run
therefore has a queue of its own, and no queue can take all the threads that are left.
"""

import asyncio
import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextvars import Context, ContextVar, copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from threadkeep.errors import Stopped

P = ParamSpec("P")
T = TypeVar("T")

# Lambda allows 1,024 threads, and a sync call to a model takes a second one for its deadline.
MAX_THREADS = 400
QUEUE_THREADS = 128
# The last of the pool, which go only to queues that have none.
SPARE_THREADS = 64
_STORAGE_THREADS = 16
_IDLE_THREADS = 8


class CallQueue:
    """Calls that wait their turn, with a share of the pool's threads."""

    def __init__(self, depth: int = 0, *, stoppable: bool = True) -> None:
        self.depth, self.stoppable = depth, stoppable
        self.waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self.running: set[Future[Any]] = set()
        self.inner: dict[str, CallQueue] = {}


QUEUE: ContextVar[CallQueue] = ContextVar("threadkeep_queue")


@contextlib.contextmanager
def inner_queue(name: str, *, stoppable: bool = True) -> Iterator[None]:
    """For calls that must not wait with those of the current queue. It stops with that queue, if `stoppable`."""
    outer = QUEUE.get(_NO_RUN)
    token = QUEUE.set(outer.inner.setdefault(name, CallQueue(outer.depth + 1, stoppable=stoppable)))
    try:
        yield
    finally:
        QUEUE.reset(token)


class SharedPool(ThreadPoolExecutor):
    """Puts each call in the queue of its caller's context. Idle threads are kept, and serve any queue."""

    def __init__(self, threads: int = MAX_THREADS, spare: int = SPARE_THREADS) -> None:
        super().__init__(threads, thread_name_prefix="node")
        self._free, self._spare = threads, spare
        # Those with calls waiting, oldest first.
        self._queues: dict[CallQueue, None] = {}
        self._queues_lock = threading.Lock()

    def submit(self, function: Callable[P, T], /, *args: P.args, **named: P.kwargs) -> Future[T]:
        queue, future = QUEUE.get(_NO_RUN), Future[T]()
        with self._queues_lock:
            queue.waiting.append((future, partial(function, *args, **named)))
            self._queues[queue] = None
            self._dispatch()
        return future

    def stop(self, queue: CallQueue) -> None:
        """The calls that wait raise `Stopped`. Later ones, which clean up, do not wait for those still running."""
        dropped, queues = [], [queue]
        with self._queues_lock:
            for each in queues:
                queues += [inner for inner in list(each.inner.values()) if inner.stoppable]
                dropped += [future for future, _ in each.waiting]
                each.waiting.clear()
                each.running.clear()
                self._queues.pop(each, None)
        for future in dropped:
            # Its caller may have cancelled it.
            with contextlib.suppress(InvalidStateError):
                future.set_exception(Stopped())

    def _dispatch(self) -> None:
        while self._queues and self._free:
            queue = min(self._queues, key=lambda each: (len(each.running), -each.depth))
            if not self._has_room(queue):
                return
            future, call = queue.waiting.popleft()
            if not queue.waiting:
                del self._queues[queue]
            if future.set_running_or_notify_cancel():
                queue.running.add(future)
                self._free -= 1
                super().submit(self._call, queue, future, call)

    def _has_room(self, queue: CallQueue) -> bool:
        if queue.running:
            # A queue never has more threads than it leaves to the others.
            return len(queue.running) < min(QUEUE_THREADS, self._free - self._spare)
        # A call may wait for one in an inner queue, so the very last threads are kept for those, one for each depth.
        return self._free > self._spare // 4 - queue.depth

    def _call(self, queue: CallQueue, future: Future[T], call: Callable[[], T]) -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
        finally:
            with self._queues_lock:
                queue.running.discard(future)
                self._free += 1
                self._dispatch()


_NO_RUN = CallQueue()
pool = SharedPool()
_storage = ThreadPoolExecutor(_STORAGE_THREADS, thread_name_prefix="storage")


async def to_storage_thread(function: Callable[P, T], /, *args: P.args, **named: P.kwargs) -> T:
    """`asyncio.to_thread` on threads that no node can take. Only for calls that wait for nothing but Postgres."""
    call = partial(function, *args, **named)
    return await asyncio.get_running_loop().run_in_executor(_storage, copy_context().run, call)


# The inbox of each thread of `in_background` that has nothing to do.
_idle: list[SimpleQueue[Callable[[], object]]] = []
os.register_at_fork(after_in_child=_idle.clear)


def in_background(call: Callable[[], object]) -> None:
    """Gives `call` a daemon thread at once, however many are busy. An idle one is quicker than a new one."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="background", daemon=True).start()
    inbox.put(call)


def _serve(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        Context().run(inbox.get())
        if len(_idle) >= _IDLE_THREADS:
            return
        _idle.append(inbox)

import threading
from concurrent.futures import wait
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue

import pytest

from threadkeep.errors import Stopped
from threadkeep.thread_pool import (
    MAX_THREADS,
    QUEUE,
    QUEUE_THREADS,
    CallQueue,
    SharedPool,
    in_background,
    inner_queue,
)


@pytest.fixture
def release():
    return threading.Event()


@pytest.fixture
def pool(release):
    with SharedPool() as made:
        yield made
        release.set()


def within(queue, work):
    context = copy_context()
    context.run(QUEUE.set, queue)
    return context.run(work)


def fan_out(pool, queue, call, count=300):
    return within(queue, lambda: [pool.submit(call) for _ in range(count)])


def test_a_stopped_queue_starts_no_waiting_call_and_its_later_calls_do_not_wait(pool, release):
    calls = fan_out(pool, queue := CallQueue(), release.wait)
    pool.stop(queue)
    assert [type(each.exception(0)) for each in calls[QUEUE_THREADS:]] == [Stopped] * (300 - QUEUE_THREADS)
    assert fan_out(pool, queue, lambda: "tidied", 1)[0].result(60) == "tidied"
    release.set()
    assert all(each.result(60) for each in calls[:QUEUE_THREADS])


def test_a_run_starts_after_fifty_stopped_fan_outs_and_the_threads_stay_bounded(pool, release):
    begun = 0
    for _ in range(50):
        calls = fan_out(pool, queue := CallQueue(), release.wait)
        begun += sum(each.running() for each in calls)
        pool.stop(queue)
    assert [each.result(60) for each in fan_out(pool, CallQueue(), lambda: 1)] == [1] * 300
    assert begun < MAX_THREADS


def test_more_runs_than_threads_all_finish(pool, release):
    calls = [each for _ in range(2 * MAX_THREADS) for each in fan_out(pool, CallQueue(), release.wait, 2)]
    assert sum(each.running() for each in calls) <= MAX_THREADS
    release.set()
    assert not wait(calls, 60).not_done


def test_calls_that_wait_for_inner_calls_cannot_take_every_thread(pool, release):
    def nested(queue, depth):
        def call():
            release.wait()
            with inner_queue("inner"):
                return nested(QUEUE.get(), depth - 1).result(60) if depth else "done"

        return within(queue, lambda: pool.submit(copy_context().run, call))

    calls = [nested(CallQueue(), 3) for _ in range(MAX_THREADS + 50)]
    release.set()
    assert {each.result(60) for each in calls} == {"done"}


def test_calls_in_turn_reuse_threads(pool):
    names = {fan_out(pool, CallQueue(), threading.get_ident, 1)[0].result(60) for _ in range(200)}
    assert len(names) < 20


def test_background_calls_never_wait_for_each_other_and_share_no_context():
    seen = SimpleQueue()

    def call(together):
        inherited = QUEUE.get(None)
        QUEUE.set(CallQueue())
        together.wait(30)
        seen.put(inherited)

    for _ in range(3):
        together = threading.Barrier(20)
        for _ in range(20):
            in_background(partial(call, together))
        assert [seen.get(timeout=30) for _ in range(20)] == [None] * 20

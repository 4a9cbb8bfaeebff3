import asyncio
import threading

from threadkeep.graphs.event_loop import await_on_loop
from threadkeep.http.blocking import run_blocking
from threadkeep.sole_request import sole_request


def test_only_a_loop_with_one_request_is_blocked():
    here = threading.current_thread()
    with sole_request():
        assert asyncio.run(run_blocking(threading.current_thread)) is here
    assert asyncio.run(run_blocking(threading.current_thread)) is not here


def test_a_request_that_is_passed_to_the_graphs_loop_does_not_block_that():
    async def leaves_the_loop():
        return await run_blocking(threading.current_thread) is not threading.current_thread()

    with sole_request():
        assert asyncio.run(await_on_loop(leaves_the_loop()))

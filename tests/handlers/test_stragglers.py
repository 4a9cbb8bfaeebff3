"""Sync nodes that outlive their run, in a sandbox that goes on to serve others."""

import pytest

from tests.support.loopback import Hanging
from tests.support.trial import PROBES
from tests.support.waiting import eventually, in_background
from threadkeep.thread_pool import QUEUE_THREADS


@pytest.mark.parametrize("ending", ["cancel", "lost lease"])
def test_the_next_run_starts_while_the_nodes_of_a_stopped_fan_out_still_run(deploy, db, ending):
    stack = deploy(config=PROBES / "langgraph.json", forked=True, max_sandboxes=1)
    alice, bob = stack.client("alice"), stack.client("bob")
    with Hanging() as branches:
        asking = in_background(alice.ask, branches.url, graph="fan_out")
        branches.held.wait_until_reached(QUEUE_THREADS)
        # The only sandbox is busy, so this does what a cancel in another would.
        db.rows("UPDATE threadkeep.runs SET cancel = 'interrupt'")
        if ending == "lost lease":
            db.rows("UPDATE threadkeep.threads SET lease_token = gen_random_uuid(), lease_until = now()")
        assert asking.result(60)["status"] == "cancelled"

        assert bob.ask("Go", graph="two_steps")["answer"] == "second"
        assert (branches.answered, stack.api.cold_starts) == ([], 1)

        branches.held.release()
        eventually(lambda: len(branches.answered) == QUEUE_THREADS)
        assert bob.ask("Go", graph="two_steps")["answer"] == "second"
        assert branches.held.arrivals == QUEUE_THREADS

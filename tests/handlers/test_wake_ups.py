"""The worker, and wake-ups that are lost, repeated or malformed."""

import json
import math

import pytest

from tests.support.model import hold
from tests.support.waiting import at_once, eventually

TURN = ["Next", "You said: Next"]


@pytest.fixture
def it(trial):
    return trial()


def leave_for_the_worker(it, db, thread_id="t"):
    """Queues an ask behind an approval and rejects that. Returns the wake-up that the ask needs."""
    paused = it.alice.ask("Transfer 1 to Bo", thread_id)
    assert it.alice.ask("Next", thread_id, if_pending="queue")["status"] == "running"
    it.alice.decide(paused, "reject")
    row = db.row("SELECT thread_key, owner FROM threadkeep.threads WHERE thread_id = %(id)s", id=thread_id)
    return json.dumps({"thread": row["thread_key"], "group": row["owner"]})


def batch(*bodies):
    return {"Records": [{"messageId": f"m{place}", "body": body} for place, body in enumerate(bodies)]}


def test_the_sweep_makes_up_for_a_lost_wake_up(it, db):
    it.stack.pump.lose(math.inf)
    wake = leave_for_the_worker(it, db)
    it.stack.settle()
    assert wake in it.stack.pump.lost and it.runs()[1]["status"] == "queued"
    it.stack.pump.lose(0)
    assert it.stack.schedule("sweep")["threads_woken"] == 1
    it.wait_until_runs_end()
    assert it.said()[4:] == TURN


def test_a_wake_up_repeated_before_during_and_after_its_run_runs_it_once(it, db, model):
    it.stack.pump.pause()
    wake = leave_for_the_worker(it, db)
    model.script(held := hold())
    it.stack.worker.prewarm(3)
    copies = at_once(3, lambda _: it.stack.worker.send(batch(wake)))
    held.wait_until_reached()
    eventually(lambda: sum(copy.ended.is_set() for copy in copies) == 2)
    held.release()
    it.stack.settle()
    assert it.stack.worker.invoke(batch(wake, wake)) == {"batchItemFailures": []}
    assert (it.said()[4:], it.runs()[1]["attempt"], held.arrivals) == (TURN, 1, 1)


def test_only_the_bad_messages_of_a_batch_are_delivered_again(it, db):
    it.stack.pump.pause()
    first, second = (leave_for_the_worker(it, db, thread_id) for thread_id in "ab")
    gone = [json.dumps({"thread": "deleted"}), json.dumps({"job": "finished"})]
    result = it.stack.worker.invoke(batch(first, "not JSON", "{}", *gone, second))
    assert result == {"batchItemFailures": [{"itemIdentifier": "m1"}, {"itemIdentifier": "m2"}]}
    assert {run["status"] for run in it.runs()} == {"interrupted", "success"}
    assert it.said("a")[4:] == it.said("b")[4:] == TURN


def test_a_wake_up_that_meets_an_outage_is_put_off_and_at_last_left_to_sqs(it, db, wire):
    it.stack.pump.pause()
    wake = leave_for_the_worker(it, db)
    it.stack.api.wait_until_idle()
    assert wake in it.stack.aws.take_messages()
    wire.refuse()
    worn_out = json.dumps({**json.loads(wake), "resends": "6"})
    fresh, last = at_once(2, lambda n: it.stack.worker.invoke(batch([wake, worn_out][n])))
    assert (fresh["batchItemFailures"], last["batchItemFailures"]) == ([], [{"itemIdentifier": "m0"}])
    wire.restore()
    it.stack.pump.resume()
    eventually(lambda: it.runs()[1]["status"] == "success", timeout=20)
    assert it.said()[4:] == TURN

"""Timers in real function processes, with SQS's own delays and no sweep."""

import json
import time

from tests.support.sdk import says, sdk
from tests.support.waiting import eventually

LATE = """
SELECT extract(epoch FROM decided_at - expires_at)::float AS late FROM threadkeep.approvals WHERE status = 'expired'
"""


def deliver(stack, body):
    return stack.worker.invoke({"Records": [{"messageId": "m", "body": json.dumps(body)}]})


def test_an_approval_expires_and_a_delayed_run_starts_with_nobody_asking(trial, db, payments):
    it = trial(lanes=True, approval_ttl_seconds=2)
    assert it.alice.ask("Ship it", graph="order")["status"] == "interrupted"
    sdk(it.stack).runs.create("later", "two_steps", input=says("Go"), after_seconds=3, if_not_exists="create")
    it.stack.api.retire_all()
    assert eventually(lambda: db.row(LATE))["late"] >= 0
    it.wait_until_runs_end()
    assert [name for name, _ in payments.paid] == ["first", "second"]
    assert it.stack.scheduler.invocations == []


def test_a_far_timers_wake_up_is_sent_on_without_a_connection(trial, aws, wire):
    it = trial()
    it.stack.pump.pause()
    sdk(it.stack, operator=True).crons.create(
        "two_steps", schedule=f"0 9 1 {(time.gmtime().tm_mon + 5) % 12 + 1} *"
    )
    it.stack.retire_all()
    wire.reset()
    for _ in range(3):
        assert deliver(it.stack, aws.on_queue()[-1][0]) == {"batchItemFailures": []}
    assert wire.connections == 0
    (first, *_, last), delays = zip(*aws.on_queue(), strict=True)
    assert delays == (900,) * 4
    assert abs(float(first.pop("due")) - float(last.pop("due"))) < 5 and first == last

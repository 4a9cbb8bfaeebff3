"""One user, or one slow service, holds up nobody else. The tests wait on signals: `make bench` has the times."""

import pytest

from tests.http.protocol import graphs
from tests.support.light_queue import LightQueue
from tests.support.loopback import Hanging, Hold
from tests.support.sdk import sdk
from tests.support.waiting import eventually
from threadkeep.jobs import queue

HOOKS = {"webhook_secret": "whsec_c2VjcmV0"}


@pytest.fixture
def hanging():
    with Hanging() as server:
        yield server


def test_a_mail_and_a_run_get_past_a_hung_webhook_and_a_users_slow_runs(
    deploy, aws, hanging, steps, tmp_path
):
    served = ", ".join(f'"{name}": "{graphs.__file__}:{name}"' for name in ("ticker", "review"))
    (config := tmp_path / "langgraph.json").write_text(f'{{"graphs": {{{served}}}}}')
    stack = deploy(
        config=config, forked=True, lanes=True, active_runs_per_user=1, webhook_url=hanging.url, **HOOKS
    )
    for pump in stack.pumps.values():
        pump.concurrency = 2
    noisy, holds = sdk(stack, "noisy"), [steps.hold(number + 1) for number in range(6)]
    for number in range(6):
        noisy.runs.wait(None, "review", input={})
        noisy.runs.create(None, "ticker", input={"ticks": number, "total": 0, "url": steps.url})
    eventually(lambda: hanging.held.arrivals >= 2 and steps.seen)

    sdk(stack, "quiet", email="quiet@example.com").runs.create(None, "review", input={})
    assert eventually(aws.sent_mail)[0].to == ["quiet@example.com"]
    assert len(steps.seen) == 1
    for held in (*holds, hanging.held):
        held.release()
    eventually(lambda: len(steps.seen) == 6)


def test_a_decision_is_answered_within_the_gateways_time_while_sqs_hangs(trial, hanging, payments):
    it = trial(webhook_url="http://127.0.0.1:9", **HOOKS)
    it.stack.pump.pause()
    paused = it.alice.ask("Ship it", graph="order")
    it.stack.api.env["AWS_ENDPOINT_URL_SQS"] = hanging.url
    it.stack.retire_all()
    assert it.alice.decide(paused, "approve")["answer"] == "Shipped."
    assert hanging.held.arrivals > 1 and len(payments.paid) == 1


def test_forty_approvals_decided_one_by_one_take_a_few_wake_ups_each(trial, aws):
    it = trial(mail_from=aws.mail_from, webhook_url="http://127.0.0.1:9", **HOOKS)
    it.stack.pump.pause()
    for approval in it.alice.ask("40", graph="signatures")["approvals"]:
        it.alice.decide(approval, "approve")
    it.stack.api.wait_until_idle()
    # A mail, three webhooks, and a check on the run that follows the decision; and another if that is slow.
    assert 40 * 5 <= len(aws.on_queue()) <= 40 * 6 + 2


def test_a_job_that_kills_its_worker_every_time_is_abandoned_with_the_alarm(trial, db, hanging):
    it = trial(webhook_url=hanging.url, **HOOKS)
    it.alice.ask("Go", graph="two_steps")
    for death in range(1, queue.MAX_DEATHS + 1):
        eventually(lambda death=death: hanging.held.arrivals == death)
        db.rows("UPDATE threadkeep.jobs SET not_before = now()")
        it.stack.worker.kill_all()
    eventually(lambda: not db.rows("SELECT FROM threadkeep.jobs"))
    assert '"JobsAbandoned"' in it.stack.logs
    assert (hanging.held.arrivals, it.stack.pump.dead_letters) == (queue.MAX_DEATHS, [])


class SlowAtFirst(LightQueue):
    """Never answers the first request, as over a connection that died while the sandbox was frozen."""

    def __init__(self):
        super().__init__()
        self.held = Hold()

    def handle(self, request):
        if not self.held.arrivals:
            return self.park(self.held)
        return super().handle(request)


def test_a_wake_up_that_outlasts_its_request_is_sent_before_the_sandbox_freezes(trial):
    with SlowAtFirst() as sqs:
        it = trial(queue_url=sqs.lane("runs").queue_url)
        it.stack.api.env["AWS_ENDPOINT_URL_SQS"] = sqs.url
        sdk(it.stack).runs.create(None, "two_steps", input={"messages": ["Go"]})
        it.stack.api.wait_until_idle()
        assert len(sqs.lane("runs").receive(10)) == 1

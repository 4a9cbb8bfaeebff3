"""What is sent to SQS, and how long a caller waits for it."""

import json
import time

import pytest

from tests.support.light_queue import LightQueue
from tests.support.loopback import Hold
from threadkeep.aws import clients
from threadkeep.errors import Misconfigured
from threadkeep.jobs import kinds, wakeups
from threadkeep.jobs.wakeups import QueueWaker
from threadkeep.settings import Settings, read_settings


def test_each_kind_of_wake_up_goes_to_its_lane_in_its_users_group(aws):
    lanes = {name: aws.lane(name) for name in ("runs", "notices", "background")}
    urls = [each.queue_url for each in lanes.values()]
    waker = QueueWaker.of(Settings(queue_url=urls[0], notice_queue_url=urls[1], background_queue_url=urls[2]))
    assert waker.wake(wakeups.for_thread("t", "ana"))
    for kind in (kinds.MAIL, kinds.WEBHOOK, kinds.READING, kinds.CRON, kinds.EXPIRY):
        assert waker.wake(kinds.wake_up(kind, kind, "ana"))
    arrived = {
        name: {
            json.loads(each["Body"]).get("job"): each["Attributes"]["MessageGroupId"]
            for each in lane.receive()
        }
        for name, lane in lanes.items()
    }
    assert arrived == {
        "runs": {None: "ana", "cron": "ana", "expiry": "expiry"},
        "notices": {"mail": "ana"},
        "background": {"webhook": "ana", "memories": "ana"},
    }


def test_with_one_queue_every_lane_shares_it(aws):
    waker = QueueWaker.of(Settings(queue_url=aws.queue_url))
    for kind in (kinds.MAIL, kinds.WEBHOOK, kinds.CRON):
        waker.wake(kinds.wake_up(kind, kind, "ana"))
    assert len(aws.take_messages()) == 3


def test_a_lane_without_the_queue_for_runs_is_refused():
    with pytest.raises(Misconfigured, match="need THREADKEEP_QUEUE_URL"):
        read_settings(notice_queue_url="https://sqs.example.com/notices")


class SlowQueue(LightQueue):
    def __init__(self):
        super().__init__()
        self.held = Hold()

    def handle(self, request):
        self.park(self.held)
        return super().handle(request)


def test_a_caller_stops_waiting_for_a_queue_that_hangs_and_the_wake_up_still_arrives(monkeypatch):
    with SlowQueue() as sqs:
        monkeypatch.setenv("AWS_ENDPOINT_URL", sqs.url)
        monkeypatch.setattr(clients, "_clients", {})
        lane = sqs.lane("runs")
        waker = QueueWaker(lane.queue_url)
        assert [waker.wake({"job": name}) for name in "ab"] == [False, False]
        sqs.held.release()
        wakeups.finish_sending()
        arrived = lane.receive(10)
    assert {each["Body"] for each in arrived} == {'{"job": "a"}', '{"job": "b"}'}


@pytest.mark.parametrize(("ahead", "early"), [(None, False), (-5, False), (0.5, False), (100, True)])
def test_a_wake_up_is_early_only_by_more_than_clocks_differ(ahead, early):
    wake = {} if ahead is None else {"due": str(time.time() + ahead)}
    assert bool(wakeups.early_by(wake)) == early

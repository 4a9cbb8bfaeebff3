"""The light stand-ins for SQS, SES and Lambda's event source, on which the load benchmark's figures rest."""

from email.message import EmailMessage
from types import SimpleNamespace

import pytest

from tests.support import light_ses, pump
from tests.support.light_queue import Lane
from tests.support.sandbox import Invocation
from tests.support.waiting import eventually
from threadkeep.aws import clients, mail
from threadkeep.errors import Unavailable


class Queue(Lane):
    """Its clock stands still until a test moves `now`."""

    def __init__(self, fair=True):
        self.now = 0
        super().__init__("", "test", fair=fair, clock=lambda: self.now)

    def send(self, group, count=1):
        for _ in range(count):
            self.add({"MessageBody": "{}", "MessageGroupId": group, "DelaySeconds": 0})

    def work(self, seconds):
        [message] = self.receive(1)
        self.now += seconds
        self.delete(message)

    def next_groups(self, count=1):
        return [each["group"] for each in self.receive(count)]


@pytest.mark.parametrize(("fair", "order"), [(True, ["quiet", "flood"]), (False, ["flood", "flood"])])
def test_only_a_fair_queue_lets_a_quiet_group_pass_one_that_takes_the_processing_time(fair, order):
    queue = Queue(fair)
    queue.send("flood", 5)
    queue.work(1)
    queue.send("quiet")
    assert queue.next_groups(2) == order


@pytest.mark.parametrize(("others", "first"), [(8, "quiet"), (10, "busy")])
def test_a_group_is_noisy_only_with_over_a_tenth_of_the_processing_time(others, first):
    queue = Queue()
    queue.send("other")
    queue.work(others)
    queue.send("busy", 2)
    queue.work(1)
    queue.send("quiet")
    assert queue.next_groups() == [first]


def test_processing_time_from_long_ago_does_not_count():
    queue = Queue()
    queue.send("once busy")
    queue.work(1)
    queue.now += 61
    queue.send("once busy")
    queue.send("quiet")
    assert queue.next_groups() == ["once busy"]


@pytest.mark.parametrize(("own", "others", "first"), [(29, 0, "busy"), (30, 0, "quiet"), (30, 280, "busy")])
def test_a_group_is_noisy_with_thirty_in_flight_that_are_over_a_tenth_of_all(own, others, first):
    queue = Queue()
    queue.send(None, others)
    queue.send("busy", own + 1)
    queue.receive(others + own)
    queue.send("quiet")
    assert queue.next_groups() == [first]


def test_of_two_noisy_groups_the_one_with_fewer_in_flight_goes_first():
    queue = Queue()
    queue.send("a", 3)
    queue.send("b")
    queue.receive(4)
    queue.now += 1
    queue.send("a", 3)
    queue.send("b", 3)
    assert queue.next_groups(4) == ["b", "b", "a", "b"]


def test_a_group_is_quiet_again_once_its_backlog_is_gone():
    queue = Queue()
    queue.send("flood", 2)
    queue.work(1)
    queue.work(1)
    queue.send("flood")
    queue.send("quiet")
    assert queue.next_groups() == ["flood"]


def test_a_prompt_pump_fills_its_concurrency_without_waiting_for_sandboxes_to_start():
    queue, sent = Queue(), []
    worker = SimpleNamespace(
        max_sandboxes=None, send=lambda event: sent.append(event) or Invocation(None, event)
    )
    with pump.Pump(queue, worker, concurrency=3) as feeding:
        feeding.prompt = True
        queue.send("flood", 5)
        eventually(lambda: len(sent) >= 3)
    assert (len(sent), queue.backlog()) == (3, 2)


def test_the_light_ses_refuses_mail_over_its_rate_until_the_second_has_passed(monkeypatch):
    def send(address):
        message = EmailMessage()
        message["To"] = address
        mail.send(message)

    clock = SimpleNamespace(time=lambda: 100, sleep=lambda seconds: None)
    monkeypatch.setattr(light_ses, "time", clock)
    monkeypatch.setattr(clients, "_clients", {})
    with light_ses.LightSes(seconds=0, per_second=1) as ses:
        monkeypatch.setenv(*next(iter(ses.env.items())))
        send("a@example.com")
        with pytest.raises(Unavailable, match="TooManyRequestsException"):
            send("b@example.com")
        clock.time = lambda: 101
        send("b@example.com")
    assert ses.accepted == {"a@example.com": 100, "b@example.com": 101}
    assert set(ses.refused) == {"b@example.com"}

"""As much of SQS as the functions and the pump use, in place of the `aws` fixture.

moto looks through the whole queue on every call, and would take most of a long run's time.

Messages are delivered in the order in which they were sent. With `LightQueue(fair=True)`, see `fair_queue`.
"""

import hashlib
import math
import threading
import time
import uuid

from tests.support.environment import ACCOUNT, REGION
from tests.support.fair_queue import Fairness
from tests.support.loopback import LoopbackServer, Response


class Lane:
    """One queue."""

    def __init__(self, endpoint, name, *, fair=False, clock=time.monotonic):
        self.queue_url = f"{endpoint}/{ACCOUNT}/{name}"
        self.queue_arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"
        self._messages = {}
        self._fairness = Fairness() if fair else None
        self._clock = clock
        self._lock = threading.Lock()

    def add(self, sent):
        name, digest = str(uuid.uuid4()), hashlib.md5(sent["MessageBody"].encode()).hexdigest()
        with self._lock:
            self._messages[name] = {
                "MessageId": name,
                "ReceiptHandle": name,
                "Body": sent["MessageBody"],
                "MD5OfBody": digest,
                "group": sent.get("MessageGroupId"),
                "due": self._clock() + sent["DelaySeconds"],
                "receives": 0,
            }
        return {"MessageId": name, "MD5OfMessageBody": digest}

    def receive(self, at_most):
        with self._lock:
            now = self._clock()
            due = self._visible(now)
            if due and self._fairness:
                due = self._fairness.choose(due, self._in_flight(), at_most, now)
            due = due[:at_most]
            for message in due:
                message.update(due=math.inf, received_at=now, receives=message["receives"] + 1)
            return [
                {**each, "Attributes": {"ApproximateReceiveCount": str(each["receives"])}} for each in due
            ]

    def delete(self, message):
        with self._lock:
            deleted = self._messages.pop(message["ReceiptHandle"])
            if self._fairness:
                now = self._clock()
                self._fairness.processed(deleted, now)
                self._fairness.forget_all_but(self._visible(now) + self._in_flight())

    def backlog(self):
        """How many messages wait to be received."""
        with self._lock:
            return len(self._visible(self._clock()))

    def client(self, service):
        return self

    def change_message_visibility(self, QueueUrl, ReceiptHandle, VisibilityTimeout):
        with self._lock:
            message, now = self._messages[ReceiptHandle], self._clock()
            if self._fairness:
                self._fairness.processed(message, now)
            message["due"] = now + VisibilityTimeout

    def get_queue_attributes(self, QueueUrl, AttributeNames):
        """Counts all but the delayed."""
        with self._lock:
            now = self._clock()
            count = sum(bool(each["receives"]) or each["due"] <= now for each in self._messages.values())
        return {"Attributes": {"ApproximateNumberOfMessages": count}}

    def _visible(self, now):
        return [each for each in self._messages.values() if each["due"] <= now]

    def _in_flight(self):
        return [each for each in self._messages.values() if each["due"] == math.inf]


class LightQueue(LoopbackServer):
    def __init__(self, *, fair=False):
        super().__init__()
        self._fair = fair
        self._lanes = {}
        self.env = {"AWS_ENDPOINT_URL": self.url, "THREADKEEP_QUEUE_URL": self.lane("runs").queue_url}

    def lane(self, name):
        return self._lanes.setdefault(name, Lane(self.url, name, fair=self._fair))

    def handle(self, request):
        assert request.headers["X-Amz-Target"] == "AmazonSQS.SendMessage"
        sent = request.json()
        return Response.json(self._lanes[sent["QueueUrl"].rpartition("/")[2]].add(sent))

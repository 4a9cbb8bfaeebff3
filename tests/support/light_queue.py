"""As much of SQS as the functions and the pump use, in place of the `aws` fixture.

moto looks through the whole queue on every call, and would take most of a long run's time.
"""

import hashlib
import math
import threading
import time
import uuid

from tests.support.environment import ACCOUNT, REGION
from tests.support.loopback import LoopbackServer, Response


class Lane:
    """One queue."""

    def __init__(self, endpoint, name):
        self.queue_url = f"{endpoint}/{ACCOUNT}/{name}"
        self.queue_arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"
        self._messages = {}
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
                "due": time.monotonic() + sent["DelaySeconds"],
                "receives": 0,
            }
        return {"MessageId": name, "MD5OfMessageBody": digest}

    def receive(self, at_most):
        with self._lock:
            now = time.monotonic()
            due = [message for message in self._messages.values() if message["due"] <= now][:at_most]
            for message in due:
                message.update(due=math.inf, receives=message["receives"] + 1)
            return [
                {**each, "Attributes": {"ApproximateReceiveCount": str(each["receives"])}} for each in due
            ]

    def delete(self, message):
        with self._lock:
            del self._messages[message["ReceiptHandle"]]

    def client(self, service):
        return self

    def change_message_visibility(self, QueueUrl, ReceiptHandle, VisibilityTimeout):
        with self._lock:
            self._messages[ReceiptHandle]["due"] = time.monotonic() + VisibilityTimeout

    def get_queue_attributes(self, QueueUrl, AttributeNames):
        """Counts all but the delayed."""
        with self._lock:
            now = time.monotonic()
            count = sum(bool(each["receives"]) or each["due"] <= now for each in self._messages.values())
        return {"Attributes": {"ApproximateNumberOfMessages": count}}


class LightQueue(LoopbackServer):
    def __init__(self):
        super().__init__()
        self._lanes = {}
        self.env = {"AWS_ENDPOINT_URL": self.url, "THREADKEEP_QUEUE_URL": self.lane("runs").queue_url}

    def lane(self, name):
        return self._lanes.setdefault(name, Lane(self.url, name))

    def handle(self, request):
        assert request.headers["X-Amz-Target"] == "AmazonSQS.SendMessage"
        sent = request.json()
        return Response.json(self._lanes[sent["QueueUrl"].rpartition("/")[2]].add(sent))

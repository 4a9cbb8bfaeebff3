"""Lambda's SQS event source: feeds the queue's messages to the worker function, from the moment it is made.

    pump.pause()                  # messages wait on the queue; invocations under way go on
    pump.resume()
    pump.lose(2)                  # the next two messages vanish; lose(math.inf) loses all until lose(0)
    pump.repeat(1)                # the next message is delivered a second time
    pump.fate = lambda body: random.choice(["deliver", "lose", "repeat"])    # for all others
    pump.drain()                  # returns once nothing is visible or in flight; delayed messages may remain
    pump.delivered, pump.lost, pump.dead_letters    # message bodies
    pump.failures                 # errors of whole invocations

A message named in `batchItemFailures`, or in an invocation that fails or dies, comes back after
`pump.redelivery_seconds`, and becomes a dead letter after `pump.max_receives` tries. A batch has at most
`pump.batch_size` messages. Another sandbox joins only when those at work have been busy for a second.
With `pump.prompt = True`, a message is delivered within milliseconds while fewer than `pump.concurrency` are at work,
as on Lambda. That polls too often for moto: use a `LightQueue`.
"""

import threading
import time

from tests.support.environment import REGION
from tests.support.sandbox import FunctionError
from tests.support.waiting import eventually, in_background

_POLL_SECONDS = 0.1
_PROMPT_POLL_SECONDS = 0.005
_SCALE_SECONDS = 1


class Pump:
    def __init__(self, aws, worker, *, batch_size=1, concurrency=4, redelivery_seconds=1, max_receives=5):
        self.batch_size = batch_size
        self.concurrency = concurrency
        self.redelivery_seconds = redelivery_seconds
        self.max_receives = max_receives
        self.prompt = False
        self.fate = lambda body: "deliver"
        self.delivered, self.lost, self.dead_letters, self.failures = [], [], [], []
        self._aws = aws
        self._worker = worker
        self._paused = False
        self._to_lose = self._to_repeat = 0
        self._repeated = set()
        self._in_flight = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._loop = in_background(self._run)

    def pause(self):
        with self._lock:
            self._paused = True

    def resume(self):
        self._paused = False

    def lose(self, count=1):
        with self._lock:
            self._to_lose = count

    def repeat(self, count=1):
        with self._lock:
            self._to_repeat = count

    def drain(self):
        """Delivers even while paused, and stays paused."""

        def drained():
            with self._lock:
                # Settled first: an invocation that is still running could send another message.
                self._settle_ended()
                return not (self._step() or self._in_flight or self._awaiting_redelivery())

        eventually(drained, timeout=150)

    def close(self):
        self._closed.set()
        self._loop.result()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _run(self):
        moved = False
        while not self._closed.wait(self._poll_seconds(moved)):
            with self._lock:
                self._settle_ended()
                moved = not self._paused and self._step()

    def _poll_seconds(self, moved):
        if self.prompt and not self._paused:
            return 0 if moved else _PROMPT_POLL_SECONDS
        return 0.01 if moved or self._in_flight else _POLL_SECONDS

    def _step(self):
        """Takes one batch, if there is a batch and room for it."""
        starts = [invocation.started_at for invocation, _ in self._in_flight]
        room = min(self.concurrency, self._worker.max_sandboxes or self.concurrency)
        if len(starts) >= room:
            return False
        if starts and not self.prompt:
            if any(start is None or time.monotonic() < start + _SCALE_SECONDS for start in starts):
                return False
            time.sleep(_POLL_SECONDS / 2)  # Polling moto is costly, and the worker needs the CPU.
        received = self._aws.receive(self.batch_size)
        if batch := [message for message in received if self._admit(message)]:
            self.delivered += [message["Body"] for message in batch]
            event = {"Records": [self._record(message) for message in batch]}
            self._in_flight.append((self._worker.send(event), batch))
        return bool(received)

    def _admit(self, message):
        tries = int(message["Attributes"]["ApproximateReceiveCount"])
        fate = self._fate_of(message) if tries == 1 else "deliver"
        if fate == "repeat":
            self._repeated.add(message["MessageId"])
        if fate != "lose" and tries <= self.max_receives:
            return True
        self._aws.delete(message)
        (self.lost if fate == "lose" else self.dead_letters).append(message["Body"])
        return False

    def _fate_of(self, message):
        if self._to_lose:
            self._to_lose -= 1
            return "lose"
        if self._to_repeat:
            self._to_repeat -= 1
            return "repeat"
        return self.fate(message["Body"])

    def _settle_ended(self):
        for invocation, batch in [each for each in self._in_flight if each[0].ended.is_set()]:
            self._in_flight.remove((invocation, batch))
            failed = self._failed_ids(invocation, {message["MessageId"] for message in batch})
            for message in batch:
                if message["MessageId"] in failed:
                    self._send_back(message, self.redelivery_seconds)
                elif message["MessageId"] in self._repeated:
                    self._repeated.remove(message["MessageId"])
                    self._send_back(message, 0)
                else:
                    self._aws.delete(message)

    def _failed_ids(self, invocation, ids):
        try:
            result = invocation.result()
        except FunctionError as error:
            self.failures.append(error)
            return ids
        named = {item.get("itemIdentifier") for item in (result or {}).get("batchItemFailures") or []}
        # As on Lambda, one id that is not in the batch fails all of it.
        return named if named <= ids else ids

    def _send_back(self, message, seconds):
        self._aws.client("sqs").change_message_visibility(
            QueueUrl=self._aws.queue_url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=seconds
        )

    def _awaiting_redelivery(self):
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        reply = self._aws.client("sqs").get_queue_attributes(
            QueueUrl=self._aws.queue_url, AttributeNames=names
        )
        return any(int(count) for count in reply["Attributes"].values())

    def _record(self, message):
        return {
            "messageId": message["MessageId"],
            "receiptHandle": message["ReceiptHandle"],
            "body": message["Body"],
            "attributes": message["Attributes"],
            "messageAttributes": {
                name: {"stringValue": value.get("StringValue"), "dataType": value["DataType"]}
                for name, value in message.get("MessageAttributes", {}).items()
            },
            "md5OfBody": message["MD5OfBody"],
            "eventSource": "aws:sqs",
            "eventSourceARN": self._aws.queue_arn,
            "awsRegion": REGION,
        }

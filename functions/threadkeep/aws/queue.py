"""Sends a message to SQS."""

import json
import math
from collections.abc import Mapping

from threadkeep.aws.clients import client

MAX_DELAY_SECONDS = 900


def prepare() -> None:
    """Does the slow part of a process's first `send`."""
    client("sqs")


def send(queue_url: str, message: Mapping[str, str], delay: float, group: str | None = None) -> None:
    """A longer delay than SQS allows arrives early. While one `group` floods the queue, SQS serves the others first."""
    client("sqs").send_message(
        QueueUrl=queue_url,
        MessageBody=json.dumps(message),
        DelaySeconds=min(max(math.ceil(delay), 0), MAX_DELAY_SECONDS),
        **({"MessageGroupId": group} if group else {}),
    )

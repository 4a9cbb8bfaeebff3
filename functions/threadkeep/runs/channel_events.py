"""The stored events of the thread-centric protocol. Clients of a run's own stream could not read them."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from threadkeep.storage.database import Row, Statement

Namespace = tuple[str, ...]

GAP = "custom:gap"

# For an `Outbox`.
APPEND = """
INSERT INTO threadkeep.channel_events (run_id, id, name, data)
SELECT %(run_id)s, %(after)s + place, name, data
FROM unnest(%(names)s::text[], string_to_array(%(data)s, chr(10))) WITH ORDINALITY given (name, data, place)
ON CONFLICT DO NOTHING
"""

_OF_RUN = "threadkeep.channel_events WHERE run_id = %(run_id)s"
_LAST_ID = f"SELECT coalesce(max(id), 0) AS id FROM {_OF_RUN}"
_LAST_STATES = f"""
SELECT DISTINCT ON (name) name, data FROM {_OF_RUN} AND name::json ->> 0 IN ('values', 'checkpoints')
ORDER BY name, id DESC
"""
_LAST_STEP = f"""
SELECT name, data FROM {_OF_RUN}
    AND id >= coalesce((SELECT max(id) FROM {_OF_RUN} AND name = '["checkpoints"]'), 0)
ORDER BY id
"""

_INDEX = f"""
SELECT id, name, octet_length(data) AS size, extract(epoch FROM now() - created_at)::float AS age
FROM {_OF_RUN} AND id > %(after)s AND id <= %(last)s AND created_at > now() - make_interval(secs => %(ttl)s)
ORDER BY id
"""

_READ = f"""
SELECT id, data, (extract(epoch FROM created_at) * 1000)::bigint AS timestamp
FROM {_OF_RUN} AND id = ANY(%(ids)s::integer[])
"""


class Topic(NamedTuple):
    """What a subscription selects events by."""

    channel: str
    namespace: Namespace = ()

    @property
    def name(self) -> str:
        return json.dumps([self.channel, *self.namespace])

    @classmethod
    def named(cls, name: str) -> "Topic":
        channel, *namespace = json.loads(name)
        return cls(channel, tuple(namespace))


class Past(NamedTuple):
    """What a run's attempts have stored so far."""

    last_id: int = 0
    # The newest `values` and `checkpoints` of each namespace.
    states: Sequence[Row] = ()
    # The root graph's newest checkpoint, and all that has followed it.
    last_step: Sequence[Row] = ()

    def messages(self) -> list[tuple[Topic, dict[str, Any]]]:
        """The `params` of the last step's message events. A state in between has retracted those before it."""
        found: list[tuple[Topic, dict[str, Any]]] = []
        retracted = 0
        for row in self.last_step:
            topic = Topic.named(row["name"])
            if topic == Topic("values"):
                retracted = len(found)
            elif topic.channel == "messages":
                del found[:retracted]
                retracted = 0
                found.append((topic, json.loads(row["data"])))
        return found

    def texts(self) -> dict[str, str]:
        """By message id, what the last step has said in the conversation itself, and not inside a tool."""
        texts: dict[str, str] = {}
        for topic, params in self.messages():
            event = params["data"]
            in_a_tool = any(part.startswith("tools:") for part in topic.namespace)
            if (text := event.get("delta", {}).get("text")) and not in_a_tool:
                texts[event["id"]] = texts.get(event["id"], "") + text
        return {key: text for key, text in texts.items() if text.strip()}

    @property
    def checkpoint_id(self) -> str | None:
        """Where the last step began."""
        first = self.last_step[0] if self.last_step else None
        is_checkpoint = first and first["name"] == Topic("checkpoints").name
        return json.loads(first["data"])["data"]["id"] if first and is_checkpoint else None


def gap(channel: str) -> dict[str, Any]:
    """The data of the event that stands for one which no reply could hold."""
    return {"name": "gap", "payload": {"reason": "too_large", "channel": channel[:100]}}


def past(send: Callable[..., list[list[Row]]], run_id: str) -> Past:
    """`send` takes the statements, and sends them behind the run's fence."""
    queries = (Statement(sql, {"run_id": run_id}) for sql in (_LAST_ID, _LAST_STATES, _LAST_STEP))
    [last], states, last_step = send(*queries)[-3:]
    return Past(last["id"], states, last_step)


def index(run_id: str, after: int, last: int, ttl: float) -> Statement:
    """The live events between two ids, without their data."""
    return Statement(_INDEX, {"run_id": run_id, "after": after, "last": last, "ttl": ttl})


def reading(run_id: str, ids: list[int]) -> Statement:
    return Statement(_READ, {"run_id": run_id, "ids": ids})

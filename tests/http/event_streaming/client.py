"""The thread-centric protocol with no SDK, for tests that look at each event."""

import json
from itertools import count

from tests.support.sdk import says

CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]
ENDS = ("completed", "failed", "interrupted")


class Thread:
    def __init__(self, http, thread_id="t"):
        self.http, self.path = http, f"/threads/{thread_id}"
        self._ids = count(1)

    def send(self, method, id=None, **params):
        command = {"id": id or next(self._ids), "method": method, "params": params}
        reply = self.http.post(f"{self.path}/commands", json=command)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def start(self, graph, input, **params):
        given = says(input) if isinstance(input, str) else input
        return self.send("run.start", assistant_id=graph, input=given, **params)

    def respond(self, request, response, **params):
        interrupt_id = request["interrupt_id"]
        return self.send(
            "input.respond", interrupt_id=interrupt_id, namespace=[], response=response, **params
        )

    def reply(self, channels=CHANNELS, **more):
        """The data of one request, as it comes."""
        with self.http.stream(
            "POST", f"{self.path}/stream/events", json={"channels": channels, **more}
        ) as reply:
            assert reply.status_code == 200, reply.read()
            for line in reply.iter_lines():
                if line.startswith("data: "):
                    yield json.loads(line[6:])

    def follow(self, channels=CHANNELS, **more):
        """Until a run ends. As the JavaScript SDK does, it asks for all again, and drops what it has seen."""
        seen = set()
        while True:
            for event in self.reply(channels, **more):
                if event["type"] == "event" and event["event_id"] not in seen:
                    seen.add(event["event_id"])
                    yield event
                    if status(event) in ENDS:
                        return

    def events(self, accepted=None, **more):
        """Those of the run that a command has started, or else of a replay."""
        assert accepted is None or accepted["type"] == "success", accepted
        since = {"since": accepted["meta"]["applied_through_seq"]} if accepted else {}
        return list(self.follow(**since, **more))

    def run(self, graph, input, **params):
        return self.events(self.start(graph, input, **params))


def status(event):
    is_the_runs = event.get("method") == "lifecycle" and not event["params"]["namespace"]
    return event["params"]["data"]["event"] if is_the_runs else None


def statuses(events):
    return [status(each) for each in events if status(each)]


def data_of(events, method, depth=0):
    params = (each["params"] for each in events if each.get("method") == method)
    return [each["data"] for each in params if len(each["namespace"]) == depth]


def streamed(events, field="text"):
    return "".join(each.get("delta", {}).get(field, "") for each in data_of(events, "messages"))


def contents(values):
    return [each["content"] for each in values["messages"]]

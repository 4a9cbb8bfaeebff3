"""The unmodified Python SDK, and short ways to say what tests say often."""

from contextlib import contextmanager

import httpx
import pytest
from langgraph_sdk import get_sync_client

from tests.support.loopback import Hold, LoopbackServer, Response
from tests.support.tokens import auth


def sdk(server, user="alice", **claims):
    return get_sync_client(url=server.url, api_key=None, headers=auth(user, **claims))


def says(text, **more):
    return {"messages": [{"role": "user", "content": text, **more}]}


def run(client, graph, input=None, thread="t", **options):
    return client.runs.wait(thread, graph, input=input, if_not_exists="create", **options)


def resume(client, graph, answer, thread="t", **options):
    return client.runs.wait(thread, graph, command={"resume": answer}, **options)


def stream(client, graph, input=None, thread="t", **options):
    return client.runs.stream(thread, graph, input=input, if_not_exists="create", **options)


def data_of(parts, event):
    return [part.data for part in parts if part.event == event]


def assert_ticks(parts, total):
    """Every event of the ticker, once and in order."""
    numbers = list(range(1, total + 1))
    assert [each["tick"] for each in data_of(parts, "custom")] == numbers
    assert [each["tick"]["ticks"] for each in data_of(parts, "updates")] == numbers
    assert [each.get("ticks", 0) for each in data_of(parts, "values")] == [0, *numbers]
    ids = [int(part.id) for part in parts if part.event != "heartbeat"]
    assert ids == list(range(len(ids)))


@contextmanager
def refused(status, code=None):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        yield
    reply = caught.value.response
    assert reply.status_code == status, reply.text
    assert code is None or reply.json()["code"] == code


class Steps(LoopbackServer):
    """Where the ticker reports each step. `hold(2)` parks the second."""

    def __init__(self):
        super().__init__()
        self.seen, self._by_step = [], {}

    def hold(self, number):
        self._by_step[number] = Hold()
        return self._by_step[number]

    def handle(self, request):
        number = int(request.path.rpartition("/")[2])
        self.seen.append(number)
        if held := self._by_step.pop(number, None):
            self.park(held)
        return Response.json({})

"""Odd values in every field of requests that are otherwise valid, so that they get past the lookups."""

import json

from tests.support.sdk import run, sdk
from threadkeep.http.protocol.assistants import AssistantSearch, NewAssistant, VersionChoice, VersionSearch
from threadkeep.http.protocol.run_request import RunBody
from threadkeep.http.protocol.state import HistoryQuery, MetadataChange, StateChange, StateQuery
from threadkeep.http.protocol.store import ItemSearch, NamespaceSearch, NewItem
from threadkeep.http.protocol.thread_lists import Pruning, ThreadSearch
from threadkeep.http.protocol.threads import NewThread
from threadkeep.text import digest

TEXT = "\x00\ud800%s'|:" + "".join(digest(number) for number in range(300))
KEYS = (
    "checkpoint_id",
    "checkpoint_ns",
    "graph_id",
    "configurable",
    "goto",
    "update",
    "type",
    "role",
    "wish",
)
ODD = [
    *(TEXT, "", 10**30, -1.5, [TEXT], [[]], {TEXT: TEXT}),
    *({key: value} for key in KEYS for value in (TEXT, {TEXT: [{}]})),
    {"messages": [{"role": [], "type": {}, "content": 1, "id": []}, {"lc": 1, "type": "constructor"}]},
]
ITEM = {"namespace": ["a"], "key": "b", "value": {}}
REQUESTS = [
    ("POST /threads/t/runs", RunBody, {"assistant_id": "trip", "multitask_strategy": "interrupt"}),
    ("POST /threads/s/state", StateChange, {"values": {}, "as_node": "planner"}),
    ("POST /threads/s/state/checkpoint", StateQuery, {}),
    ("POST /threads/s/history", HistoryQuery, {"limit": 1}),
    ("PATCH /threads/s/state", MetadataChange, {}),
    ("POST /threads/prune", Pruning, {}),
    ("POST /assistants/trip/versions", VersionSearch, {}),
    ("POST /assistants/trip/latest", VersionChoice, {}),
    ("POST /threads", NewThread, {}),
    ("POST /threads/search", ThreadSearch, {"limit": 1}),
    ("POST /assistants", NewAssistant, {"graph_id": "trip"}),
    ("POST /assistants/search", AssistantSearch, {"limit": 1}),
    ("PUT /store/items", NewItem, ITEM),
    ("POST /store/items/search", ItemSearch, {}),
    ("POST /store/namespaces", NamespaceSearch, {}),
]


def is_accepted(model, body):
    try:
        return bool(model.model_validate(body))
    except ValueError:
        return False


def test_no_value_that_the_schema_admits_gets_a_500(host):
    app = host()
    for thread in "st":
        run(sdk(app), "trip", {"wish": "东京"}, thread)
    user, root = app.client(), app.client(operator=True)
    statuses = set()
    for route, model, valid in REQUESTS:
        for field in model.model_fields:
            for value in ODD:
                body = {**valid, field: value}
                # A thread id raises our own error, which only the server turns into a reply.
                if field in ("thread_id", "thread_ids", "ids") or is_accepted(model, body):
                    client = user if field == "input" else root
                    reply = client.request(*route.split(), content=json.dumps(body))
                    assert reply.status_code < 500, (route, field, ascii(value)[:80])
                    statuses.add(reply.status_code)
    assert statuses >= {200, 404, 422}

    stream = f"/threads/t/runs/{sdk(app).runs.list('t', status='success')[0]['run_id']}/stream"
    for target in (f"{stream}?stream_mode=[", f"{stream}?stream_mode={'[' * 2000}", "/assistants/%00/graph"):
        assert root.get(target).status_code in (404, 422)
    for target in ("/threads/s/state/%00", "/threads/s/history?before=%00", "/threads/%00", "/threads/%ff"):
        assert root.get(target).status_code in (404, 422)
    assert root.get(f"/assistants/trip/graph?xray={10**30}").is_success

"""Isolation, a project's auth handlers and its `http` keys, at both doors."""

from pathlib import Path

import pytest
from a2a.utils import errors

from tests.http.agents import graphs
from tests.support.agents import A2a, Mcp, mcp_sdk, refusal_of, state_of, status_of
from tests.support.sdk import sdk

DESK = Path(__file__).parents[1] / "project" / "desk"
CARD = "/.well-known/agent-card.json"
CHAT = {"chat": f"{graphs.__file__}:chat"}
HELLO = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}
ON_A_TASK = ("GetTask", "CancelTask", "SubscribeToTask")


def post(http, path, method, **params):
    return http.post(path, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@pytest.mark.parametrize(("user", "tenant"), [("bob", "acme"), ("alice", "other")])
def test_another_user_finds_none_of_it(host, user, tenant):
    app = host(tenant_claim="org")
    hers, second = A2a(app, "review", org="acme"), A2a(app, "review", user, org=tenant, operator=True)
    task = hers.send({"answer": "secret"}, context_id="t", message_id="m")
    for method in (
        second.get,
        second.cancel,
        second.subscribe,
        lambda task: second.send({}, task_id=task["id"]),
    ):
        with pytest.raises(errors.TaskNotFoundError):
            method(task)
    assert second.list() == second.list(context_id="t") == {}
    own = second.send({}, context_id="t", message_id="m")
    assert own["id"] != task["id"] and "secret" not in str(own) and hers.get(task) == task

    paused, tools = Mcp(app, org="acme").call("review"), Mcp(app, user, org=tenant, operator=True)
    assert refusal_of(tools.result_of(paused)) == "task_not_found"
    kept = sdk(app, org="acme", operator=True).assistants.create("review", name="Kept")["assistant_id"]
    shared = tenant == "acme"
    assert (
        ("Kept" in tools.tools())
        == app.client(user, org=tenant).get(f"/a2a/{kept}{CARD}").is_success
        == shared
    )


def test_every_method_obeys_a_denial_and_a_filter(serve, project):
    app = serve(config=DESK, jwt_secret="")
    keys = {name: {"x-api-key": f"key-of-ann-{name}"} for name in ("at-billing", "at-returns", "suspended")}
    billing, returns, suspended = (app.client(None) for _ in keys)
    for client, key in zip((billing, returns, suspended), keys.values(), strict=True):
        client.headers.update(key)
    kept = billing.post("/assistants", json={"graph_id": "refund", "name": "Kept"}).json()["assistant_id"]
    task = post(billing, "/a2a/refund", "SendMessage", message=HELLO).json()["result"]["task"]
    assert billing.get(f"/threads/{task['contextId']}").json()["metadata"]["desk"] == "billing"
    other = {**HELLO, "messageId": "n", "contextId": task["contextId"]}
    methods = [
        *((name, {"id": task["id"]}) for name in ON_A_TASK),
        *(
            (name, {"message": each})
            for name in ("SendMessage", "SendStreamingMessage")
            for each in (HELLO, other)
        ),
        ("GetExtendedAgentCard", {}),
    ]
    for method, params in methods:
        assert post(suspended, "/a2a/refund", method, **params).status_code == 403, method
        hidden = post(returns, "/a2a/refund", method, **params).json()["error"]
        assert hidden["data"][0]["reason"].endswith("_NOT_FOUND"), method
    listed = [post(each, "/a2a/refund", "ListTasks") for each in (billing, returns, suspended)]
    assert [each.json().get("result", {}).get("totalSize") for each in listed] == [1, 0, None]
    assert "error" in post(returns, f"/a2a/{kept}", "SendMessage", message=HELLO).json()
    assert [each.get(f"/a2a/{kept}{CARD}").status_code for each in (billing, returns, suspended)] == [
        200,
        404,
        403,
    ]
    assert (
        state_of(post(billing, "/a2a/refund", "GetTask", id=task["id"]).json()["result"]) == "INPUT_REQUIRED"
    )

    at_billing, at_returns, lapsed = (Mcp(app, headers=each) for each in keys.values())
    assert "Kept" in at_billing.tools() and "Kept" not in at_returns.tools()
    paused = at_billing.call("Kept", messages="hi")
    assert (status_of(paused), refusal_of(at_returns.result_of(paused))) == (
        "waiting_for_person",
        "task_not_found",
    )
    with pytest.raises(mcp_sdk().MCPError, match="Unknown tool"):
        at_returns.call("Kept", messages="hi")
    for denied in (
        lapsed.tools,
        lambda: lapsed.call("refund", messages="hi"),
        lambda: lapsed.result_of(paused),
    ):
        with pytest.raises(mcp_sdk().MCPError) as caught:
            denied()
        assert caught.value.error.data == {"code": "forbidden"}


@pytest.mark.parametrize(
    ("switch", "statuses"),
    [("disable_mcp", [404, 200, 200]), ("disable_a2a", [200, 404, 404]), ("disable_runs", [404, 404, 404])],
)
def test_a_door_can_be_turned_off(serve, project, switch, statuses):
    http = serve(config=project({"graphs": CHAT, "http": {switch: True}}, {})).client()
    replies = post(http, "/mcp", "ping"), post(http, "/a2a/chat", "ListTasks"), http.get(CARD)
    assert [each.status_code for each in replies] == statuses


def test_a_prefix_and_configurable_headers_apply(serve, project, db):
    options = {"mount_prefix": "/v1", "configurable_headers": {"includes": ["x-plan"]}}
    app = serve(config=project({"graphs": CHAT, "http": options}, {}))
    http = app.client()
    http.headers["x-plan"] = "gold"
    url = http.get(f"/v1{CARD}").json()["url"]
    assert url.startswith(f"{app.url}/v1/a2a/")
    post(http, url, "SendMessage", message=HELLO, context={"tone": "dry"})
    request = db.row("SELECT request FROM threadkeep.runs")["request"]
    assert (request["config"]["configurable"], request["context"]) == ({"x-plan": "gold"}, {"tone": "dry"})


@pytest.mark.parametrize(
    ("code", "is_theirs"),
    [
        ("app.post('/mcp')(theirs)", True),
        ("inner.post('/')(theirs); app.mount('/mcp', inner)", True),
        ("inner.post('/mcp')(theirs); app.mount('/', inner)", True),
        ("app.post('/{path:path}')(theirs)", False),
        ("app.mount('/', PlainTextResponse('theirs'))", False),
    ],
)
def test_a_project_keeps_a_server_of_its_own_at_that_path(serve, project, code, is_theirs):
    web = "from fastapi import FastAPI\nfrom fastapi.responses import PlainTextResponse\n"
    web += f"app, inner = FastAPI(), FastAPI()\ndef theirs(): return 'theirs'\n{code}"
    http = serve(config=project({"graphs": CHAT, "http": {"app": "./web.py:app"}}, {"web.py": web})).client()
    http.follow_redirects = True
    assert ("theirs" in post(http, "/mcp", "ping").text) == is_theirs
    assert http.get(CARD).json()["name"] == "chat"

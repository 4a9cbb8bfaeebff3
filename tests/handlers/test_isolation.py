"""What is one user's is not there for another, on any route that the OpenAPI document lists."""

import json
import re

import pytest

from tests.http.admin.desk import stored
from tests.http.protocol import graphs
from tests.support.sdk import sdk, stream

GRAPHS = {name: f"{graphs.__file__}:{name}" for name in ("counter", "review")}
GRAPHS["agent"] = "threadkeep.agent.graph:agent"
SECRET = "alices-own-words"
ITEM = {"namespace": ["notes"], "key": "a"}
ASK = {"question": "Hello", "thread_id": "t", "graph": "agent"}
BODIES = {
    "RunBody": {"assistant_id": "counter", "input": {}},
    "BatchItem": [{"assistant_id": "counter", "input": {}}],
    "RunsToCancel": {"status": "all"},
    "NewCron": {"assistant_id": "counter", "schedule": "0 9 1 1 *"},
    "ProtocolCommand": {"id": 1, "method": "input.respond", "params": {"interrupt_id": "0" * 32}},
    "EventFilter": {"channels": ["values"]},
    "NewThread": {"thread_id": "t"},
    "NewAssistant": {"graph_id": "counter"},
    "AssistantSearch": {"name": "Kept"},
    "AssistantCount": {"name": "Kept"},
    "VersionChoice": {"version": 1},
    "MetadataChange": {"metadata": {"seen": True}},
    "Pruning": {"thread_ids": ["t"]},
    "NewItem": {**ITEM, "value": {}},
    "ItemName": ITEM,
    "Ask": ASK,
    "DecisionBody": {"decision": "respond", "value": "yes"},
    "NewFile": {"content_type": "image/png", "size": 10},
    "NewMemory": {"content": "Likes tea"},
    "Correction": {"content": "Likes coffee"},
}
QUERIES = {"get_item": {"namespace": "notes", "key": "a"}, "history": {"thread_id": "t"}, "ask_in_query": ASK}
QUERIES["search_messages"] = {"query": "hi"}
# These name nothing of another's: they make or remove something of the caller's own. They go last.
OWN = ["export_my_data", "erase_my_data", "create_thread", "create_assistant", "put_item", "delete_item"]
OWN += [
    "get_me",
    "get_caller",
    "create_cron",
    "create_stateless_run",
    "create_stateless_runs",
    "wait_for_stateless_run",
    "stream_stateless_run",
    "add_memory",
    "create_file",
    "ask",
    "ask_in_query",
]


def is_empty(found):
    return not (any(found.values()) if isinstance(found, dict) else found)


@pytest.mark.parametrize("tenant", ["acme", "other"])
def test_a_second_user_gets_404_or_nothing_on_every_route(deploy, tmp_path, tenant):
    (config := tmp_path / "langgraph.json").write_text(json.dumps({"graphs": GRAPHS}))
    stack = deploy(config=config, forked=True, tenant_claim="org", files_folder=tmp_path / "files")
    alice, hers = sdk(stack, org="acme", operator=True), stack.client(org="acme")
    # In the other tenant even the user id is the same.
    second = stack.client("bob" if tenant == "acme" else "alice", org=tenant, operator=True)
    assistant = alice.assistants.create("review", name="Kept")["assistant_id"]
    alice.store.put_item(["notes"], "a", {"text": SECRET})
    alice.threads.create(thread_id="t", metadata={"note": SECRET})
    names = {"thread_id": "t", "assistant_id": assistant, "namespace": "inner"}
    names["run_id"] = next(iter(list(stream(alice, assistant, {"answer": SECRET})))).data["run_id"]
    names["memory_id"] = hers.post("/memories", json={"content": SECRET}).json()["id"]
    names["file_id"] = hers.post("/files", json={**BODIES["NewFile"], "filename": SECRET}).json()["id"]
    names["approval_id"] = hers.get("/approvals").json()["approvals"][0]["id"]
    cron = alice.crons.create_for_thread("t", assistant, schedule="0 9 1 1 *", input={"answer": SECRET})
    names["cron_id"] = cron["cron_id"]
    names["checkpoint_id"] = alice.threads.get_state("t")["checkpoint_id"]

    def everything():
        waiting = [each["id"] for each in hers.get("/approvals?status=pending").json()["approvals"]]
        memories = hers.get("/memories").json()
        return (
            alice.threads.search(),
            alice.threads.get_history("t"),
            alice.store.search_items([]),
            alice.crons.search(select=["cron_id", "payload", "enabled"]),
            waiting,
            memories,
            hers.get(f"/files/{names['file_id']}").json(),
        )

    before = everything()
    operations = {
        operation["operationId"]: (method.upper(), path, str(operation.get("requestBody")))
        for path, methods in stack.client(None).get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        # A tenant's users share its assistants.
        if "security" in operation and not (tenant == "acme" and path.startswith("/assistants"))
        # One path has many methods there, which `tests/http/agents` tries as another user.
        if operation.get("tags") not in (["agents"], ["admin"])
    }
    assert len(operations) >= 45
    for name in sorted(operations, key=lambda name: OWN.index(name) if name in OWN else -1):
        method, path, body = operations[name]
        model = re.search(r"schemas/(\w+)", body)
        reply = second.request(
            method,
            path.format(**names),
            json=BODIES.get(model[1], {}) if model else None,
            params=QUERIES.get(name),
        )
        assert SECRET not in reply.text
        if name in OWN:
            assert reply.is_success, (name, reply.text)
        elif "{" in path or name in ("history", "cancel_runs"):
            assert reply.status_code == 404, (name, reply.text)
        else:
            assert reply.is_success and is_empty(reply.json()), (name, reply.text)

    # With a thread of the same name, the other's runs and checkpoints are still not there.
    for path in ("/threads/t/runs/{run_id}/stream", "/threads/t/state/{checkpoint_id}"):
        assert second.get(path.format(**names)).status_code == 404
    assert everything() == before and alice.assistants.get(assistant)["name"] == "Kept"


def test_admin_is_closed_to_all_but_staff_and_shows_them_no_other_tenant(serve, db):
    app = serve(
        {"review": graphs.review}, tenant_claim="org", admin_group="support", service_clients="backend"
    )
    # Staff are shown ids, so here the ids are the secret.
    alice = sdk(app, SECRET, org="acme", operator=True)
    names = {"user": SECRET, "run_id": next(iter(list(stream(alice, "review", {})))).data["run_id"]}
    names["cron_id"] = alice.crons.create("review", schedule="0 9 1 1 *")["cron_id"]
    names["approval_id"] = str(db.row("SELECT id FROM threadkeep.approvals")["id"])
    service = app.client("backend", client_id="backend", org="acme", groups=["support"])
    acting = app.client("backend", client_id="backend", org="acme", groups=["support"])
    acting.headers["threadkeep-act-as"] = "sam"
    outsiders = {
        "the owner": app.client(SECRET, org="acme"),
        "another user": app.client("bob", org="acme", groups=["finance"]),
        "an operator": app.client("root", org="acme", operator=True, groups=["threadkeep-operator"]),
        "the group as a scope": app.client("eve", org="acme", scope="support", scp=["support"]),
        "a service": service,
        "a service for staff": acting,
    }
    ours, theirs = (app.client("sam", org=org, groups=["support"]) for org in ("acme", "other"))
    paths = app.client(None).get("/openapi.json").json()["paths"]
    routes = [(method.upper(), path) for path in paths for method in paths[path] if path.startswith("/admin")]
    assert len(routes) >= 12

    def everything():
        acme = db.rows(
            "SELECT * FROM threadkeep.audit_events WHERE actor IS DISTINCT FROM 'sam' ORDER BY seq"
        )
        return stored(db, but=["audit_events"]), acme

    def send(client, method, path, **params):
        body = {"approver": {"user": "mia"}, "reason": "Away"} if method == "POST" else None
        return client.request(method, path.format(**names), params=params, json=body)

    before = everything()
    for method, path in routes:
        for who, client in outsiders.items():
            assert send(client, method, path).status_code == 403, (path, who)
        named = {"user": SECRET, "thread_id": "t"}
        for params in (named, {"approval_id": names["approval_id"]}, {}, {"format": "csv"}):
            reply = send(theirs, method, path, **params)
            # Their own audit record repeats what they have asked for.
            assert not any(each in reply.text for each in names.values()) or "audit" in path, (
                path,
                reply.text,
            )
            assert names["run_id"] not in reply.text and "asked" not in reply.text, (path, reply.text)
            if "_id}" in path or (params is named and path == "/admin/history"):
                assert reply.status_code == 404, (path, reply.text)
            else:
                assert reply.is_success or (reply.status_code == 422 and params is not named), (
                    path,
                    reply.text,
                )
    assert everything() == before

    # The same requests do find something in the right tenant.
    for method, path in sorted(routes, key=lambda route: ["GET", "POST", "DELETE"].index(route[0])):
        reply = send(ours, method, path, user=SECRET, thread_id="t")
        assert reply.is_success, (path, reply.text)
        assert method != "GET" or SECRET in reply.text or path == "/admin/history", (path, reply.text)

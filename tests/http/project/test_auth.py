"""`auth` in langgraph.json: who is calling, and what the project's handlers let them reach."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from uuid import UUID

import pytest
from langgraph_sdk import get_sync_client
from pydantic import BaseModel, SecretStr
from starlette.datastructures import Headers

from tests.handlers.test_isolation import BODIES, QUERIES
from tests.support.clock import skip
from tests.support.sdk import refused, run, says, sdk, stream
from threadkeep.errors import Denied, Misconfigured
from threadkeep.http.project.users import profile_from
from threadkeep.settings import Settings
from threadkeep.worker.sweep import sweep

DESK = Path(__file__).parent / "desk"
BILLING, RETURNS, BO = "key-of-ann-at-billing", "key-of-ann-at-returns", "key-of-bo-at-billing"
ECHO = """
from langgraph.graph import MessagesState, StateGraph
def echo(state, config):
    return {"messages": [("ai", config["configurable"].get("plan", config["configurable"]["user_id"]))]}
graph = StateGraph(MessagesState).add_node(echo).add_edge("__start__", "echo")
"""


@pytest.fixture
def desk(serve, project, tmp_path):
    return serve(config=DESK, jwt_secret="", runs_per_minute=0, files_folder=tmp_path)


@pytest.fixture
def with_auth(serve, project):
    def make(code, **settings):
        config = {"graphs": {"echo": "./echo.py:graph"}, "auth": {"path": "./own_auth.py:auth"}}
        code = f"from langgraph_sdk import Auth\nauth = Auth()\n{dedent(code)}"
        return serve(config=project(config, {"echo.py": ECHO, "own_auth.py": code}), **settings)

    return make


def keyed(app, key):
    return get_sync_client(url=app.url, api_key=key)


def plain(app, key):
    client = app.client(None)
    client.headers["x-api-key"] = key
    return client


def everything_stored(db):
    tables = db.rows("SELECT schemaname, relname FROM pg_stat_user_tables")
    rows = (db.rows(f"SELECT * FROM {each['schemaname']}.{each['relname']}") for each in tables)
    return repr(list(rows))


def test_the_handler_takes_the_place_of_our_tokens(serve, project):
    app = serve(config=DESK)
    reply = app.client("ann").get("/approvals", headers={"x-auth-scheme": "langsmith"})
    assert (reply.status_code, reply.json()["detail"]) == (401, "Unknown key")
    assert reply.headers["www-authenticate"] == "Key"
    assert plain(app, BO).get("/approvals").is_success and app.client(None).get("/ok").is_success


def test_the_graph_sees_the_user_and_no_secret_is_stored(desk):
    ann = keyed(desk, BILLING)
    modes = ["values", "debug", "events", "checkpoints", "tasks"]
    assert "kept-out" not in repr(list(stream(ann, "whoami", says("hi"), stream_mode=modes)))
    here = ann.threads.get_state("t")["values"]
    assert here["has_token"] and (here["user"]["identity"], here["user"]["desk"]) == ("ann", "billing")

    later = ann.runs.create("t", "whoami", input=says("again"))
    ann.crons.create("whoami", schedule="0 9 1 1 *", input=says("tick"))
    desk.work()
    in_worker = ann.runs.join("t", later["run_id"])
    assert in_worker["user"] == here["user"] and not in_worker["has_token"]
    stored = everything_stored(desk.db)
    assert "billing" in stored and "kept-out" not in stored and "key-of" not in stored


def test_a_resume_has_secrets_only_if_its_owner_sends_it(desk):
    ann, http = keyed(desk, BILLING), plain(desk, BILLING)
    http.decide(http.ask("Refund", graph="refund"), "approve")
    assert ann.threads.get_state("t")["values"]["has_token"]

    http.ask("Another")
    [waiting] = plain(desk, BO).get("/approvals?role=approver").json()["approvals"]
    plain(desk, BO).decide(waiting, "approve")
    desk.work()
    values = ann.threads.get_state("t")["values"]
    assert not values["has_token"] and (values["user"]["identity"], values["user"]["desk"]) == (
        "ann",
        "billing",
    )


def test_handlers_tag_however_a_thread_is_made(desk):
    ann = keyed(desk, BILLING)
    ann.threads.create(thread_id="made", metadata={"desk": "returns", "note": 1})
    run(ann, "whoami", says("hi"), thread="by-a-run")
    plain(desk, BILLING).ask("hi", "by-chat", graph="whoami")
    ann.threads.copy("made")
    assert [each["metadata"]["desk"] for each in ann.threads.search()] == ["billing"] * 4
    assert ann.runs.list("by-a-run")[0]["metadata"]["desk"] == "billing"
    assert ann.runs.wait(None, "whoami", input=says("hi"))["has_token"]


def test_a_filter_never_reaches_another_users_thread(desk):
    run(keyed(desk, BILLING), "whoami", says("hi"))
    assert keyed(desk, BO).threads.search() == []
    with refused(404):
        keyed(desk, BO).threads.get("t")


def test_a_crons_threads_are_tagged_so_that_its_approvals_can_be_decided(desk):
    keyed(desk, BILLING).crons.create("refund", schedule="0 9 1 1 *", input=says("Refund"))
    skip(desk, 400 * 86400)
    sweep(desk.engine.backend)
    desk.work()
    assert plain(desk, RETURNS).get("/me/export").status_code == 403
    [waiting] = plain(desk, BILLING).get("/approvals").json()["approvals"]
    assert plain(desk, BILLING).decide(waiting, "approve")["status"] == "success"


def test_a_cron_is_no_way_around_the_handler_for_runs(with_auth):
    app = with_auth(
        "@auth.on.threads.create_run\nasync def pay(ctx, value):\n    return 'paying' in ctx.permissions"
    )
    cron = sdk(app, groups=["paying"], operator=True).crons.create("echo", schedule="0 9 1 1 *")
    lapsed = sdk(app, operator=True)
    with refused(403):
        lapsed.crons.create("echo", schedule="0 9 1 1 *")
    assert not lapsed.crons.update(cron["cron_id"], enabled=False)["enabled"]
    with refused(403):
        lapsed.crons.update(cron["cron_id"], enabled=True)


def test_a_store_handler_may_move_the_namespace(desk):
    keyed(desk, BILLING).store.put_item(["notes"], "a", {"text": "x"})
    assert keyed(desk, BILLING).store.get_item(["notes"], "a")["namespace"] == ["billing", "notes"]
    assert keyed(desk, BILLING).store.list_namespaces() == {"namespaces": [["billing", "notes"]]}
    assert keyed(desk, RETURNS).store.search_items(["notes"]) == {"items": []}


def test_every_route_obeys_a_denial_and_a_filter(desk):
    ann, hers = keyed(desk, BILLING), plain(desk, BILLING)
    names = {"thread_id": "t", "assistant_id": ann.assistants.create("refund", name="Kept")["assistant_id"]}
    names["run_id"] = next(iter(list(stream(ann, "refund", says("hi"))))).data["run_id"]
    names["approval_id"] = hers.get("/approvals").json()["approvals"][0]["id"]
    names["cron_id"] = ann.crons.create_for_thread("t", "refund", schedule="0 9 1 1 *")["cron_id"]
    names["memory_id"] = hers.post("/memories", json={"content": "Likes tea"}).json()["id"]
    names["file_id"] = hers.post("/files", json=BODIES["NewFile"]).json()["id"]
    names |= {"checkpoint_id": ann.threads.get_state("t")["checkpoint_id"], "namespace": "inner"}
    before = ann.threads.get("t"), ann.crons.search(select=["cron_id", "enabled"]), ann.assistants.search()

    def ours(part):
        if isinstance(part, list):
            return [*map(ours, part)]
        return part and {
            key: "refund" if key in ("assistant_id", "graph_id", "graph") else part[key] for key in part
        }

    checked = 0
    for path, methods in hers.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            # `tests/http/agents` tries each method of JSON-RPC.
            if "security" not in operation or operation.get("tags") == ["agents"]:
                continue
            # The next test tries these as staff. `GET /me` only repeats the token.
            if operation.get("tags") == ["admin"] or operation["operationId"] in ("get_me", "get_caller"):
                continue
            name, model = (
                operation["operationId"],
                re.search(r"schemas/(\w+)", str(operation.get("requestBody"))),
            )
            request = {
                "json": ours(BODIES.get(model[1], {})) if model else None,
                "params": ours(QUERIES.get(name)),
            }
            denied = plain(desk, "key-of-ann-suspended").request(method, path.format(**names), **request)
            assert denied.status_code == 403 and denied.json()["code"] == "forbidden", (name, denied.text)
            if path.startswith(("/files", "/memories", "/store")) or "stateless" in name.removeprefix(
                "join_stateless"
            ):
                continue
            if name in ("create_assistant", "create_cron"):
                continue
            hidden = plain(desk, RETURNS).request(method, path.format(**names), **request)
            if path.startswith("/me"):
                assert hidden.status_code == 403, name
            elif name.startswith(("search_", "count_", "list_")) and "{" not in path:
                assert hidden.json() in (
                    [],
                    0,
                    {"approvals": [], "next": None},
                    {"results": [], "next": None},
                ), name
            else:
                assert hidden.status_code == 404, (name, hidden.text)
            checked += 1
    assert checked > 40
    assert (
        ann.threads.get("t"),
        ann.crons.search(select=["cron_id", "enabled"]),
        ann.assistants.search(),
    ) == before


def test_only_a_field_of_groups_makes_staff_and_a_handler_can_deny_them(with_auth):
    app = with_auth(
        """
        USERS = {
            "sam": {"groups": ["support"]},
            "by-claim": {"roles": "support"},
            "suspended": {"groups": ["support"]},
            "scoped": {"permissions": ["support"], "scope": "support", "groups": "not-support"},
        }
        @auth.authenticate
        async def who(headers):
            name = headers[b"x-api-key"].decode()
            return {"identity": name, **USERS[name]}
        @auth.on
        async def own(ctx, value):
            return ctx.user.identity != "suspended" and {"owner": ctx.user.identity}
        """,
        admin_group="support",
        groups_claim="roles",
    )
    plain(app, "scoped").ask("hi")
    assert plain(app, "scoped").get("/admin/threads").json()["code"] == "staff_required"
    for name in ("sam", "by-claim"):
        assert [each["user"] for each in plain(app, name).get("/admin/threads").json()["threads"]] == [
            "scoped"
        ]
    paths = app.client(None).get("/openapi.json").json()["paths"]
    for path in filter(lambda path: path.startswith("/admin"), paths):
        for method in paths[path]:
            assert plain(app, "suspended").request(method, path).json()["code"] == "forbidden", path


def test_a_filter_applies_to_versions_and_to_the_threads_that_go_with_an_assistant(desk):
    ann, returns = keyed(desk, BILLING), keyed(desk, RETURNS)
    name = ann.assistants.create("whoami")["assistant_id"]
    ann.assistants.update(name, name="Second")
    desk.db.rows("UPDATE threadkeep.assistant_versions SET metadata = '{}'")
    assert [each["version"] for each in ann.assistants.get_versions(name)] == [2]
    for client in (ann, returns):
        client.threads.create(metadata={"assistant_id": name})
    ann.assistants.delete(name, delete_threads=True)
    assert (ann.threads.count(), returns.threads.count()) == (0, 1)


def test_cancelling_by_status_passes_over_what_a_filter_hides(desk):
    ann, returns = keyed(desk, BILLING), keyed(desk, RETURNS)
    item = {"assistant_id": "whoami", "input": says("hi")}
    made = [(client, *client.runs.create_batch([item])) for client in (ann, returns)]
    returns.runs.cancel_many(status="all")
    found = [client.runs.get(each["thread_id"], each["run_id"])["status"] for client, each in made]
    assert found == ["pending", "interrupted"]


def test_the_most_specific_handler_runs_and_may_change_a_run(with_auth):
    app = with_auth(
        """
        from uuid import UUID

        @auth.on
        async def deny(ctx, value):
            return False

        @auth.on.threads
        async def slow_down(ctx, value):
            raise Auth.exceptions.HTTPException(429, f"{ctx.action} {type(value['thread_id']).__name__}")

        @auth.on.threads.create_run
        async def add_plan(ctx, value):
            assert "paying" in ctx.permissions and isinstance(value["assistant_id"], UUID), "Pay first"
            value["kwargs"]["config"]["configurable"]["plan"] = "gold"
        """
    )
    paying = sdk(app, groups=["paying"])
    assert paying.runs.wait(None, "echo", input=says("hi"))["messages"][-1]["content"] == "gold"
    with refused(403, "forbidden"):
        paying.assistants.search()
    assert app.client().post("/runs/wait", json={"assistant_id": "echo"}).json()["detail"] == "Pay first"
    reply = app.client().get(f"/threads/{UUID(int=1)}")
    assert (reply.status_code, reply.json()["detail"]) == (429, "read UUID")


@pytest.mark.parametrize(
    "code",
    [
        "@auth.authenticate\nasync def who():\n    raise KeyError('sk-secret')",
        "@auth.authenticate\nasync def who():\n    return {'name': 'ann'}",
        "@auth.on\nasync def check(ctx, value):\n    return 'yes'",
        "@auth.on\nasync def check(ctx, value):\n    return {'desk': {'$ne': 'x'}}",
    ],
)
def test_a_broken_handler_lets_nobody_in(with_auth, code):
    reply = with_auth(code).client().post("/threads/search", json={})
    assert reply.status_code == 500 and "sk-secret" not in reply.text


@pytest.mark.parametrize(
    "code",
    [
        "def who(authorization, method, path):\n    return f'{authorization[:6]} {method} {path}'",
        "async def who(request):\n    return (await request.json())['question'] + ' POST /chat/ask'",
        "async def who(body, query_params):\n    return ['staff'], body['question'] + ' POST /chat/ask'",
        "async def who(token: Annotated[str, Depends(OAuth2PasswordBearer('token'))], method):\n"
        "    return f'{token} {method} /chat/ask'",
    ],
)
def test_authenticate_may_take_any_of_the_usual_parameters(with_auth, code):
    imports = (
        "from typing import Annotated\nfrom fastapi import Depends\n"
        "from fastapi.security import OAuth2PasswordBearer"
    )
    app = with_auth(f"{imports}\n@auth.authenticate\n{code}")
    headers = {"Authorization": "Bearer Bearer"}
    reply = app.client(None).post("/chat/ask", json={"question": "Bearer"}, headers=headers)
    assert reply.json()["answer"] == "Bearer POST /chat/ask"
    if "Depends" in code:
        assert app.client(None).get("/approvals").status_code == 401


@pytest.mark.parametrize(
    ("takes", "given"), [("authorization", "Bearer key"), ("authorization, headers", "None")]
)
def test_x_api_key_is_the_authorization_of_a_function_that_cannot_read_it(with_auth, takes, given):
    app = with_auth(f"@auth.authenticate\ndef who({takes}):\n    return str(authorization)")
    reply = app.client(None).post("/chat/ask", json={"question": "Hi"}, headers={"X-Api-Key": "key"})
    assert reply.json()["answer"] == given


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("auth = object()", "must name a langgraph_sdk.Auth"),
        ("import nothing_of_the_kind", "`auth.path`.*No module named"),
        ("@auth.authenticate\ndef who(token): ...", "takes `token`"),
    ],
)
def test_a_wrong_auth_stops_the_start(with_auth, code, cause):
    with pytest.raises(Misconfigured, match=cause):
        with_auth(code)


class Person(BaseModel):
    identity: str
    org: str
    vault: SecretStr = SecretStr("x")


@dataclass
class Member:
    identity: UUID
    org: str


def profile(returned, headers=None, **settings):
    return profile_from(returned, Settings(**settings), Headers(headers))


@pytest.mark.parametrize("user", [Person(identity=str(UUID(int=1)), org="acme"), Member(UUID(int=1), "acme")])
def test_an_object_gives_its_user_and_tenant(user):
    found = profile(user, tenant_claim="org")
    assert (found.caller.user, found.caller.tenant, found.fields) == (
        str(UUID(int=1)),
        "acme",
        {"org": "acme"},
    )


@pytest.mark.parametrize(
    "user", [None, {"identity": "a", "org": "b", "is_authenticated": False}, "no-tenant"]
)
def test_a_user_who_is_not_known_gets_401(user):
    with pytest.raises(Denied) as caught:
        profile(user, tenant_claim="org")
    assert caught.value.status == 401


def test_an_address_is_mailed_only_if_it_is_verified():
    user = {"identity": "a", "email": "a@example.com"}
    assert profile(user).caller.email is None
    assert profile({**user, "email_verified": True}).caller.email == "a@example.com"


def test_only_plain_fields_are_stored():
    kept = {
        "org_id": "org_2NxKq8ZbT4yVw7Lm3PaHc9RdFe1",
        "author": "Zoë O'Neil",
        "roles": ["admin"],
        "limits": {"seats": 3},
        "has_token": True,
        "avatar": "https://example.com/a.png",
    }
    secrets = {
        "accessToken": "a",
        "stripe_key": "a",
        "github_pat": "a",
        "jira": {"user": "a", "password": "b"},
        "github": "ghp_abc",
        "db": "postgresql://app:pw@host/db",
        "crm": "9f8Kq2Lx7Vb3Nm5Zc1Hd6Jt4Wy0",
        "seen": "short-cookie",
        "given": "it was opensesame",
        "client": object(),
        "url": "https://example.com/?access_token=a",
        "warehouse": "host=example.com password=a",
        "chat": "https://hooks.example.com/services/T01/B02/abcdefghijklmnopqrstuvwx",
        "openaikey": "a",
        "stripe": "whsec_a",
    }
    headers = {"authorization": "Bearer opensesame", "cookie": "theme=dark; sid=short-cookie"}
    assert profile({"identity": "a", **kept, **secrets}, headers).fields == kept

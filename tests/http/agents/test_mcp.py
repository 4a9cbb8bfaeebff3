"""/mcp, with the official client."""

import json
from uuid import uuid4

import pytest

from tests.http.agents.graphs import GRAPHS
from tests.support.agents import Mcp, mcp_sdk, refusal_of, status_of
from tests.support.graphs import chain, says
from tests.support.model import hold
from tests.support.sdk import sdk
from tests.support.waiting import eventually, in_background
from threadkeep import once
from threadkeep.http.agents import calling_agent, mcp_calls, mcp_tools

ROOM = 20_000
ENVELOPE = {
    "_meta": {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


def runs_in(db):
    return db.row("SELECT count(*) FROM threadkeep.runs")["count"]


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_each_graph_is_a_tool_that_gives_its_output(serve, db, mode, version):
    client = Mcp(serve(GRAPHS), mode=mode)
    tools = client.tools()
    assert (client.version, list(tools)) == (version, [*GRAPHS, "get_run_result"])
    schemas = {name: tool.input_schema for name, tool in tools.items()}
    assert schemas["chat"]["properties"]["messages"]["type"] == "string" and "$defs" not in schemas["chat"]
    assert (list(schemas["volume"]["properties"]), list(schemas["volume"]["$defs"])) == (["box"], ["Box"])
    assert schemas["shout"]["properties"]["input"]["type"] == "string"

    measured = client.call("volume", box={"side": 3})
    assert measured.structured_content == json.loads(measured.content[0].text) == {"volume": 27}
    assert (
        client.call("chat", messages="你好").structured_content["messages"][-1]["content"] == "You said: 你好"
    )
    assert client.call("shout", input="hi").content[0].text == '"HI"'
    failed = client.call("broken", messages="hi")
    assert failed.is_error and failed.structured_content["error"]["type"] == "ValueError"
    assert db.rows("SELECT FROM threadkeep.threads") == []


def test_every_assistant_has_a_name_of_its_own_and_runs_with_its_config(serve, monkeypatch):
    def tone(state, config):
        return says(config["configurable"].get("tone"))

    monkeypatch.setattr(mcp_tools, "_PAGE", 2)
    app = serve({"g": chain(tone)})
    names = ["Help desk!", "Help desk", "g", "客服", "get_run_result"]
    made = [
        sdk(app, operator=True).assistants.create("g", {"configurable": {"tone": name}}, name=name)
        for name in names
    ]
    ids = [each["assistant_id"].replace("-", "") for each in made]
    expected = [
        "Help_desk",
        f"Help_desk_{ids[1]}",
        f"g_{ids[2]}",
        f"assistant_{ids[3]}",
        f"get_run_result_{ids[4]}",
    ]
    client = Mcp(app)
    tools = client.tools()
    assert list(tools) == ["g", *expected, "get_run_result"]
    assert [tools[each].title for each in expected] == names
    for tool, name in (("Help_desk", "Help desk!"), (expected[3], "客服")):
        assert client.call(tool, messages="hi").structured_content["messages"][-1]["content"] == name


def test_bad_calls_are_explained_and_start_nothing(serve, db):
    client = Mcp(serve(GRAPHS, runs_per_minute=1))
    assert refusal_of(client.call("chat", question="hi")) == "invalid_input"
    assert "input.box.side" in client.call("volume", box={"side": "wide"}).content[0].text
    assert "input.topic" in client.call("notes", messages="hi", topic=7).content[0].text
    assert refusal_of(client.call("shout")) == refusal_of(client.call("chat")) == "input_required"
    assert refusal_of(client.call("get_run_result", run_id="none")) == "task_not_found"
    with pytest.raises(mcp_sdk().MCPError, match="Unknown tool: nothing"):
        client.call("nothing")
    assert runs_in(db) == 0
    limited = eventually(lambda: (result := client.call("chat", messages="hi")).is_error and result)
    assert refusal_of(limited) == "rate_limited" and limited.meta["threadkeep/error"]["retry_after"]


def test_the_transport_answers_in_the_protocols_own_forms(serve):
    app = serve(GRAPHS)
    http = app.client()

    def error(body, **headers):
        content = body if isinstance(body, str) else json.dumps(body)
        reply = http.post(
            "/mcp", content=content, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )
        return reply.status_code, reply.json()["error"]["code"]

    for asked, agreed in [
        ("2024-11-05",) * 2,
        ("2025-03-26",) * 2,
        ("2025-06-18",) * 2,
        ("2031", "2025-11-25"),
    ]:
        reply = http.post("/mcp", json=rpc("initialize", protocolVersion=asked))
        assert reply.json()["result"]["protocolVersion"] == agreed and "mcp-session-id" not in reply.headers
    assert http.post("/mcp", json=rpc("ping")).json() == {"jsonrpc": "2.0", "id": 7, "result": {}}
    assert (
        http.post("/mcp", json={"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202
    )
    assert (http.get("/mcp").status_code, http.delete("/mcp").status_code) == (405, 405)
    assert app.client(None).post("/mcp", json=rpc("ping")).status_code == 401

    assert error("{") == error("") == (400, -32700)
    assert error([rpc("ping")]) == error({**rpc("ping"), "id": {}}) == (400, -32600)
    assert error(rpc("prompts/list")) == (200, -32601)
    assert (
        error(rpc("tools/call", name="chat", arguments=[]))
        == error(rpc("tools/list", cursor="x"))
        == (200, -32602)
    )
    assert error(rpc("ping"), mcp_protocol_version="2031-01-01") == (400, -32022)
    newest = {"mcp_protocol_version": "2026-07-28"}
    assert error(rpc("tools/list"), **newest) == (400, -32602)
    assert error(rpc("prompts/list", **ENVELOPE), **newest, mcp_method="prompts/list") == (404, -32601)
    call = rpc("tools/call", name="chat", **ENVELOPE)
    assert error(call, **newest, mcp_method="tools/call", mcp_name="volume") == (400, -32020)


def test_a_call_that_is_repeated_under_its_key_pays_once(serve):
    paid = []

    def pay(state):
        return says(once("pay", lambda: paid.append(1) or "receipt", key=str(uuid4())))

    app = serve({"pay": chain(pay)})
    client, key = Mcp(app), {"threadkeep/idempotencyKey": "k"}
    calls = [in_background(client.call, "pay", messages="go", meta=key) for _ in range(2)]
    assert calls[0].result() == calls[1].result()
    call = rpc("tools/call", name="pay", arguments={"messages": "go"})
    by_header = app.client().post("/mcp", json=call, headers={"Idempotency-Key": "k"}).json()["result"]
    assert (by_header["structuredContent"], paid) == (calls[0].result().structured_content, [1])
    assert refusal_of(client.call("pay", messages="other", meta=key)) == "idempotency_key_reused"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_run_that_outlasts_the_gateway_goes_on_and_is_fetched_by_its_id(
    serve, buffered, model, monkeypatch, mode
):
    monkeypatch.setattr(mcp_calls, "MAX_ROUNDS", 1)
    client = Mcp(serve(wait_seconds=0.2, worker=True), mode=mode)
    model.script(held := hold())
    running = client.call("agent", messages="hi")
    assert not running.is_error and running.structured_content["run_id"] in running.content[0].text
    assert status_of(running) == status_of(client.result_of(running)) == "running"
    held.release()
    done = eventually(lambda: status_of(result := client.result_of(running)) == "success" and result)
    assert done.structured_content["messages"][-1]["content"] == "You said: hi"
    assert client.result_of(running) == done and len(model.requests) == 1


def test_a_current_client_comes_back_by_itself(serve, buffered, model, monkeypatch):
    model.script(held := hold())
    rounds, make_cursor = [], mcp_calls.make_cursor

    def counting(*parts):
        rounds.append(parts)
        if len(rounds) == 2:
            held.release()
        return make_cursor(*parts)

    monkeypatch.setattr(mcp_calls, "make_cursor", counting)
    done = Mcp(serve(wait_seconds=0.6, worker=True)).call("agent", messages="hi")
    assert done.structured_content["messages"][-1]["content"] == "You said: hi"
    assert len(rounds) >= 2 and len(model.requests) == 1


def test_a_result_that_lambda_cannot_carry_is_kept_and_pointed_to(serve, buffered, monkeypatch):
    monkeypatch.setattr(calling_agent, "ROOM", ROOM)

    def write(state):
        return says("x" * int(state["messages"][-1].text))

    app = serve({"write": chain(write)})
    once_only = Mcp(app).call("write", messages=str(ROOM // 2))
    assert once_only.structured_content is None and json.loads(once_only.content[0].text)["messages"]
    result = Mcp(app).call("write", messages=str(ROOM))
    assert status_of(result) == "success" and "too large" in result.content[0].text
    state = sdk(app).threads.get_state(result.structured_content["thread_id"])
    assert len(state["values"]["messages"][-1]["content"]) == ROOM

"""MCP and A2A in real handler processes, and what they cost a process that does not use them."""

import json
import os
import subprocess
import sys

from tests.support.agents import A2a, Mcp, answer_of, state_of, status_of
from tests.support.deployment import settings_env
from tests.support.gateway import http_event
from tests.support.model import hold
from tests.support.tokens import JWT_SECRET, auth

PROBE = """
import json, sys, types
from threadkeep.handlers.api import handler
context = types.SimpleNamespace(aws_request_id="1", get_remaining_time_in_millis=lambda: 60_000)
for event in json.load(sys.stdin):
    print("loaded", handler(event, context)["statusCode"], *sys.modules)
"""
OURS = ("threadkeep.http.agents", "threadkeep.service.agent_tasks", "threadkeep.graphs.inputs")
FILES = ("threadkeep.files.", "threadkeep.http.files", "threadkeep.service.files", "threadkeep.aws.bucket")


def test_both_doors_outlast_the_gateway_and_a_pause_and_pay_once(deploy, model, payments):
    stack = deploy(forked=True, wait_seconds=1)
    agent, tools, alice = A2a(stack), Mcp(stack, mode="legacy"), stack.client()
    model.script(held := hold(), held)
    [opening, last] = agent.stream("Transfer 300 to Sam", message_id="m")
    task, running = opening["task"], tools.call("agent", messages="Transfer 5 to Bo")
    assert (state_of(last["statusUpdate"]), status_of(running)) == ("WORKING", "running")
    held.release()
    stack.settle()
    stack.retire_all()
    assert (state_of(agent.get(task)), status_of(tools.result_of(running))) == (
        "INPUT_REQUIRED",
        "waiting_for_person",
    )
    for approval in alice.get("/approvals").json()["approvals"]:
        alice.decide(approval, "approve")
    stack.settle()
    assert "Sam" in answer_of(agent.send("Transfer 300 to Sam", message_id="m"))
    assert "Bo" in Mcp(stack).result_of(running).structured_content["messages"][-1]["content"]
    assert sorted(payments.paid) == [("Bo", "5"), ("Sam", "300")]


def test_a_door_or_the_code_for_files_is_imported_only_by_a_request_for_it(database_url):
    requests = [
        ("GET", "/approvals", None),
        ("POST", "/threads/search", {}),
        ("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
        ("GET", "/.well-known/agent-card.json", None),
        ("GET", "/files/none", None),
    ]
    events = [http_event(method, path, json=body, headers=auth("alice")) for method, path, body in requests]
    printed = subprocess.run(
        [sys.executable, "-c", PROBE],
        input=json.dumps(events),
        env=os.environ | settings_env(database_url=database_url, jwt_secret=JWT_SECRET),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    chat, protocol, mcp, a2a, files = lines = [
        each.split() for each in printed.splitlines() if each.startswith("loaded")
    ]
    assert [each[1] for each in lines] == ["200"] * 4 + ["404"]
    assert [name for name in chat + protocol if name.startswith(OURS)] == []
    assert "threadkeep.http.agents.mcp" in mcp and not any("agents.a2a" in name for name in mcp)
    assert "threadkeep.http.agents.a2a" in a2a
    assert [name for name in a2a if name.startswith(FILES)] == ["threadkeep.files.references"]
    assert "threadkeep.http.files.routes" in files
    assert not {"mcp", "mcp_types", "a2a", "google.protobuf"} & {*a2a}

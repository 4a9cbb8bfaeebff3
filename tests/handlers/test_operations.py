"""Logs, metrics and idleness, in real function processes."""

import asyncio
import json
import traceback
from unittest.mock import AsyncMock

import pytest

from tests.support.cloudformation import ROOT, Stack, transformed
from tests.support.model import hold, http_error
from tests.support.waiting import eventually, in_background
from threadkeep.http.request_guard import RequestGuard

SECRET = "my-diagnosis-is-private"
GRAPHS = """
from langgraph.graph import MessagesState, StateGraph
from threadkeep import once

def quoting(state):
    try:
        int(state["messages"][-1].content)
    except ValueError as error:
        raise RuntimeError(f"Cannot handle {state['messages'][-1].content}") from error

def doubting(state):
    once("charge", lambda: quoting(state), key="order-1")

failing = StateGraph(MessagesState).add_node(quoting).set_entry_point("quoting")
doubtful = StateGraph(MessagesState).add_node(doubting).set_entry_point("doubting")
"""


@pytest.fixture
def config(tmp_path):
    graphs = {name: f"./troubled.py:{name}" for name in ("failing", "doubtful")}
    (tmp_path / "troubled.py").write_text(GRAPHS)
    (tmp_path / "langgraph.json").write_text(
        json.dumps({"graphs": graphs | {"agent": "threadkeep.agent.graph:agent"}})
    )
    return tmp_path / "langgraph.json"


def records(stack):
    """A forked sandbox also repeats each line as text."""
    return [json.loads(line) for line in stack.logs.splitlines() if line.startswith("{")]


def test_logs_are_json_with_ids_and_never_a_message(deploy, config, model, db):
    stack = deploy(config=config, retry_seconds=0.01, forked=True)
    alice = stack.client("alice", email="alice@example.com")
    turn = alice.ask(SECRET, SECRET)
    request_id = stack.api.invocations[0].request_id
    alice.decide(alice.ask(f"Transfer 300 to {SECRET}", "pay"), "reject", message=SECRET)
    model.script(http_error(400))
    endings = [
        alice.post("/chat/ask", json={"question": SECRET, "graph": graph}).json()["status"]
        for graph in ("agent", "failing", "doubtful")
    ]
    assert endings == ["error", "error", "interrupted"]
    assert alice.get("/chat/ask", params={"question": SECRET, "if_pending": SECRET}).status_code == 422
    stack.settle()

    assert SECRET not in stack.logs
    assert "alice@example.com" not in stack.logs
    [ended] = [each for each in records(stack) if each.get("run_id") == turn["run_id"]]
    key = db.row("SELECT thread_key FROM threadkeep.runs WHERE run_id = %(id)s", id=turn["run_id"])[
        "thread_key"
    ]
    assert (ended["request_id"], ended["thread_key"], ended["status"]) == (request_id, key, "success")
    assert any(
        each.get("error") == "RuntimeError" and "quoting" in str(each["frames"]) for each in records(stack)
    )


def test_an_error_in_mid_response_reaches_the_web_server_without_its_text():
    async def breaking(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        raise ValueError(SECRET)

    request = RequestGuard(breaking, None)(
        {"type": "http", "method": "GET", "path": "/ok"}, None, AsyncMock()
    )
    with pytest.raises(RuntimeError) as raised:
        in_background(asyncio.run, request).result()
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_every_alarm_on_our_metrics_has_one_that_is_really_emitted(deploy, config, model, aws, db):
    template = Stack(transformed(ROOT / "template.yaml"))
    variables = template["ApiFunction"]["Environment"]["Variables"]
    env = {name: value for name, value in variables.items() if name.startswith("POWERTOOLS_")}
    stack = deploy(config=config, retry_seconds=0.01, env=env, forked=True)
    alice = stack.client("alice", email="alice@example.com")
    aws.refuse_mail()
    for graph in ("failing", "doubtful"):
        alice.post("/chat/ask", json={"question": "Hello", "graph": graph})
    assert alice.ask("Transfer 300 to 张三")["status"] == "interrupted"
    eventually(lambda: '"MailFailures"' in stack.logs)
    db.rows("UPDATE threadkeep.jobs SET attempt = 99")
    model.script(held := hold())
    asking = in_background(alice.post, "/chat/ask", json={"question": "Hello"})
    held.wait_until_reached()
    stack.api.kill_all()
    asking.result()
    db.rows("UPDATE threadkeep.threads SET lease_until = now() WHERE lease_token IS NOT NULL")
    stack.schedule("sweep")
    eventually(lambda: '"Rescues"' in stack.logs and '"JobsAbandoned"' in stack.logs)

    emitted = {
        (group["Namespace"], metric["Name"], tuple((name, record[name]) for name in dimensions))
        for record in records(stack)
        for group in record.get("_aws", {}).get("CloudWatchMetrics", [])
        for dimensions in group["Dimensions"]
        for metric in group["Metrics"]
    }
    watched = {
        (
            each["Namespace"],
            each["MetricName"],
            tuple((one["Name"], one["Value"]) for one in each["Dimensions"]),
        )
        for each in template.of_type("AWS::CloudWatch::Alarm").values()
        if not each["Namespace"].startswith("AWS/")
    }
    assert len(watched) == 3
    assert watched <= emitted
    promised = {"Runs", "RunLatencyMs", "InputTokens", "OutputTokens", "Rescues", "ApprovalsCreated"}
    assert promised <= {name for _, name, _ in emitted}


def test_an_idle_stack_leaves_the_database_alone_even_with_an_approval_waiting(deploy, wire, aws):
    stack = deploy(database_url=wire.url, lease_seconds=2, forked=True)
    assert (
        stack.client("alice", email="alice@example.com").ask("Transfer 300 to 张三")["status"]
        == "interrupted"
    )

    def queue_is_empty():
        stack.settle()
        counts = aws.client("sqs").get_queue_attributes(QueueUrl=aws.queue_url, AttributeNames=["All"])[
            "Attributes"
        ]
        return all(count == "0" for name, count in counts.items() if name.startswith("ApproximateNumber"))

    eventually(queue_is_empty)
    stack.retire_all()
    wire.reset()
    assert stack.client(None).get("/ok").status_code == 200
    assert wire.connections == 0

    for task in ("sweep", "memories"):
        stack.schedule(task)
    eventually(lambda: wire.open_connections == 0)
    assert queue_is_empty()
    assert stack.worker.sandboxes == []

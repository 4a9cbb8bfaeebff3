"""Replies near and over Lambda's 6 MB, from real handler processes, whose sandbox enforces that limit."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.handlers.probes.large_graphs import text
from tests.support.sdk import refused, resume, run, sdk
from tests.support.tokens import token
from tests.support.waiting import eventually
from threadkeep.cli.main import app as cli

GRAPHS = Path(__file__).parent / "probes" / "large_graphs.py"


@pytest.fixture
def stack(deploy, tmp_path):
    graphs = {name: f"{GRAPHS}:{name}" for name in ("filing", "talking", "hoarding")}
    (config := tmp_path / "langgraph.json").write_text(json.dumps({"graphs": graphs}))
    deployment = deploy(config=config, forked=True, mail_from="", runs_per_minute=0)
    yield deployment
    assert deployment.gateway.failures == []


@pytest.fixture
def alice(stack):
    """She takes no gzip."""
    client = stack.client(operator=True)
    client.headers["Accept-Encoding"] = "identity"
    return client


def in_parts(client, path, between=lambda: None, method="GET", params=None, **body):
    texts, following = [], "first"
    while following:
        reply = client.request(method, path, params={**(params or {}), "reply_part": following}, **body)
        assert reply.status_code == 200, reply.text
        texts.append(reply.json()["text"])
        following = reply.json()["next"]
        between()
    return json.loads("".join(texts))


def pages(client, path):
    params = {}
    while True:
        reply = client.get(path, params=params)
        page = reply.json() if reply.is_success else in_parts(client, path, params=params)
        yield page
        if not page["next"]:
            return
        params = {"cursor": page["next"]}


def test_large_approvals_are_all_listed_decided_and_exported(alice):
    turn = alice.ask("8 900000 noise", graph="filing")
    assert (turn["status"], len(turn["approvals"]), turn["more_approvals"]) == ("interrupted", 3, True)
    refusal = alice.post("/chat/ask", json={"question": "Hello", "thread_id": "t"}).json()
    assert (refusal["code"], refusal["more_approvals"]) == ("approval_pending", True)
    assert refusal["approvals"] == turn["approvals"]

    for path in ("/approvals", "/me/export"):
        listed = [each["action"]["args"] for page in pages(alice, path) for each in page["approvals"]]
        assert sorted(each["number"] for each in listed) == list(range(8))
        assert {each["document"] for each in listed} == {text(900_000)}

    for _ in range(8):
        turn = alice.decide(turn, "approve")
    assert (turn["status"], "more_approvals" in turn) == ("success", False)
    assert sorted(alice.get("/threads/t/state").json()["values"]["filed"]) == list(range(8))


def test_an_approval_that_fits_in_no_reply_can_be_listed_read_and_withdrawn(alice):
    [approval] = alice.ask("1 1700000 quotes", graph="filing")["approvals"]
    assert (approval["omitted"], approval["action"]) == (["value", "action"], None)
    assert alice.get("/approvals").json() == {"approvals": [approval], "next": None}
    path = f"/approvals/{approval['id']}"
    assert alice.get(path).json()["code"] == "reply_too_large"
    assert in_parts(alice, path)["action"]["args"]["document"] == '"' * 1_700_000
    withdrawn = alice.post(f"{path}/cancel")
    assert (withdrawn.status_code, withdrawn.json()["status"]) == (200, "cancelled")


def test_a_payment_with_a_huge_answer_is_still_a_success(alice):
    turn = alice.decide(alice.ask("1 7000000 noise", graph="talking"), "approve")
    assert (turn["status"], turn["answer"], turn["omitted"]) == ("success", None, ["answer"])
    assert alice.turn(turn) == turn
    assert in_parts(alice, f"/chat/runs/{turn['run_id']}")["answer"] == text(7_000_000)
    exported = [each["content"] for page in pages(alice, "/me/export") for each in page["messages"]]
    assert exported == [text(7_000_000), "1 7000000 noise"]
    history = in_parts(alice, "/chat/history", params={"thread_id": "t"})
    assert history["messages"][-1]["content"] == text(7_000_000)


def test_a_large_state_is_refused_by_name_and_read_in_parts_from_any_sandbox(stack, alice):
    values = run(sdk(stack), "hoarding", {"size": 7_000_000})
    assert values == {"size": 7_000_000, "tags": list("abcdefgh"), "__omitted__": ["document"]}
    for path in ("/threads/t", "/threads/t/state", "/threads/t/history"):
        reply = alice.get(path)
        assert (reply.status_code, reply.json()["code"]) == (422, "reply_too_large")
    assert alice.get("/threads/t/state?select=values.size").json() == {"values": {"size": 7_000_000}}
    state = in_parts(alice, "/threads/t/state", stack.retire_all)
    assert state["values"]["document"] == text(7_000_000)
    [found] = in_parts(alice, "/threads/search", method="POST", json={})
    assert found["values"] == state["values"]

    copy = alice.post("/threads/t/copy")
    assert (copy.status_code, copy.json()["omitted"]) == (200, ["values"])
    assert alice.delete(f"/threads/{copy.json()['thread_id']}").status_code == 204

    second = alice.get("/threads/t/state?reply_part=first").json()["next"]
    alice.post("/threads/t/state", json={"values": {"document": "short"}})
    assert alice.get("/threads/t/state", params={"reply_part": second}).json()["code"] == "reply_changed"
    assert alice.get("/threads/t/state?reply_part=2").json()["code"] == "invalid_cursor"


def test_a_huge_pause_keeps_its_id_and_a_stateless_run_keeps_its_values(stack, alice):
    [pause] = run(sdk(stack), "hoarding", {"size": 7_000_000, "asks": True})["__interrupt__"]
    assert resume(sdk(stack), "hoarding", {pause["id"]: "yes"})["answer"] == "yes"
    reply = alice.post("/runs/wait", json={"assistant_id": "hoarding", "input": {"size": 7_000_000}})
    assert in_parts(alice, reply.headers["Location"])["document"] == text(7_000_000)


@pytest.mark.parametrize(("size", "kind"), [(6_270_000, "noise"), (1_565_000, "quotes"), (2_090_000, "han")])
def test_a_reply_just_under_the_limit_is_sent_as_it_is(alice, size, kind):
    order = {"assistant_id": "hoarding", "input": {"size": size, "kind": kind}}
    assert alice.post("/runs/wait", json=order).json()["document"] == text(size, kind)


def test_the_sdk_gets_a_large_state_whole_if_gzip_makes_it_fit(stack):
    assert run(sdk(stack), "hoarding", {"size": 4_000_000, "kind": "han"})["document"] == "账" * 4_000_000
    assert sdk(stack).threads.get_state("t")["values"]["document"] == "账" * 4_000_000


def test_a_page_by_offset_is_whole_or_refused(stack):
    client, big = sdk(stack, operator=True), {"note": '"' * 450_000}
    for number in range(4):
        client.threads.create(thread_id=f"t{number}", metadata=big)
        client.store.put_item(["notes"], str(number), big, index=False)
        client.assistants.create("hoarding", metadata={**big, "mine": True})
        run(client, "hoarding", {"size": 1}, "runs", context=big)
    lists = [
        lambda **page: client.threads.search(ids=["t0", "t1", "t2", "t3"], **page),
        lambda **page: client.store.search_items(["notes"], **page)["items"],
        lambda **page: client.assistants.search(metadata={"mine": True}, **page),
        lambda **page: client.runs.list("runs", **page),
    ]
    for read in lists:
        with refused(422, "page_too_large"):
            read(limit=10)
        assert [len(read(limit=3, offset=offset)) for offset in (0, 3)] == [3, 1]


def test_the_chat_command_shows_a_huge_approval_and_a_huge_answer_whole(stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "threadkeep.cli.chat_client.terminal.Terminal.say", lambda _, line, *style: said.append(line)
    )
    for graph in ("filing", "talking"):
        said = []
        arguments = ["chat", stack.url, "--thread", graph, "--graph", graph, "--token", token("alice")]
        result = CliRunner().invoke(cli, arguments, input="1 7000000 noise\na\n", catch_exceptions=False)
        assert result.exit_code == 0 and any(text(7_000_000) in line for line in said)


def test_a_link_shows_a_huge_approval_in_parts_and_takes_the_decision(stack, aws):
    stack.reconfigure(mail_from=aws.mail_from)
    alice, web = stack.client(email="alice@example.com"), stack.client(None)
    turn = alice.ask("1 400000 lines", graph="filing")
    [mail] = eventually(aws.sent_mail)
    [link] = [each for each in mail.links if each.startswith(stack.url)]
    parts = [web.get(link).text]
    while "Next part" in parts[-1]:
        parts.append(web.get(link, params={"part": len(parts) + 1}).text)
    assert len(parts) > 1 and sum(each.count("<mark>\\n</mark>") for each in parts) == 400_000
    assert web.post(link, data={"decision": "approve"}).status_code == 303
    assert alice.turn(turn, wait=20)["status"] == "success"
    assert "Approved" in web.get(link).text

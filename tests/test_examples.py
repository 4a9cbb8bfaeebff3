"""Runs the examples with which the README and the pages of the manual open."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.agents import mcp_sdk
from tests.support.manual import Reader, blocks
from tests.support.waiting import eventually
from threadkeep.storage.database import Statement

SHOP = """
def pay(order, amount):
    with open("payments.txt", "a") as file:
        print(order, amount, file=file)
    return "R-1"
"""


@pytest.fixture
def reader(tmp_path, database_url):
    with Reader(tmp_path, DATABASE_URL=database_url) as reader:
        yield reader


def test_the_readmes_graph_pays_once_and_only_after_an_approval(reader):
    (_, _, graph), (_, _, commands), *_ = blocks("README.md")
    install, _, commands = commands.partition("\n")
    setup, serve, _ = commands.partition("threadkeep dev")
    assert install.startswith("pip install .")
    reader.type(setup)
    (reader.folder / "agent.py").write_text(graph)
    (reader.folder / "shop.py").write_text(SHOP)
    reader.type(serve)
    http, payments = reader.dev.http, reader.folder / "payments.txt"

    def refund(thread, decision):
        run = {"assistant_id": "agent", "input": {"order": "A-1", "amount": 30}, "if_not_exists": "create"}
        http.post(f"/threads/{thread}/runs/wait", json=run).raise_for_status()
        [approval] = http.get("/approvals", params={"thread_id": thread}).json()["approvals"]
        turn = http.post(f"/approvals/{approval['id']}", json={"decision": decision}).json()
        assert turn["status"] == "success"
        return http.get(f"/threads/{thread}/state").json()["values"].get("receipt")

    assert (refund("first", "reject"), payments.exists()) == (None, False)
    assert (refund("second", "approve"), refund("third", "approve")) == ("R-1", "R-1")
    assert payments.read_text() == "A-1 30\n"


@pytest.mark.parametrize(
    ("page", "outputs"),
    [
        ("own-graph", 1),
        ("approvals", 2),
        ("signers", 2),
        ("mail", 1),
        ("api", 3),
        ("files", 1),
        ("values", 1),
        ("time-travel", 1),
        ("auth", 1),
        ("own-routes", 1),
        ("child-runs", 1),
        ("services", 1),
        ("memory-history", 1),
        ("usage", 1),
        ("staff", 2),
    ],
)
def test_a_pages_example_prints_what_the_page_shows(reader, page, outputs):
    assert reader.follow(f"docs/{page}.md") == outputs


def test_another_agent_waits_for_a_person_as_its_page_shows(reader):
    mcp_sdk()
    assert reader.follow("docs/other-agents.md") == 2


def test_the_weekly_cron_mails_for_approval_on_monday_and_pays_by_the_link(reader, db):
    assert reader.follow("docs/timers.md") == 1
    http = reader.dev.http
    [cron] = http.post("/runs/crons/search", json={}).json()
    assert (
        f"{datetime.fromisoformat(cron['next_run_date']).astimezone(ZoneInfo('Europe/Berlin')):%a %H}"
        == "Mon 09"
    )
    db.batch(
        Statement("UPDATE threadkeep.crons SET next_run_date = now()"),
        Statement("UPDATE threadkeep.jobs SET not_before = now()"),
    )
    [mail] = eventually(lambda: http.get("/mailbox/messages").json()["messages"])
    assert "Acme" in mail["text"]
    [link] = re.findall(r"/links/\S+", mail["text"])
    assert http.post(link, data={"decision": "approve"}).status_code < 400
    [approval] = http.get("/approvals").json()["approvals"]
    state = f"/threads/{approval['thread_id']}/state"
    assert eventually(lambda: http.get(state).json()["values"].get("receipts")) == ["Paid 1200 to Acme"]

"""What `check` finds after each kind of change, and that the engine agrees."""

import gzip
import sys
from pathlib import Path

import psycopg
import pytest

from tests.support.databases import database_name, temporary_database
from tests.support.sdk import run, says, sdk
from threadkeep.cli.checking import waiting
from threadkeep.cli.checking.databases import report_on
from threadkeep.settings import Settings

STORED = Path(__file__).parents[2] / "stored"
# Where the gate or the node cannot be seen, with or without a change.
UNTOLD = {"per_runtime", "by_local_import", "by_computed_name", "by_globals", "by_new_graph"}


@pytest.fixture
def check(shop, waiting_url):
    def checking(*changes, without=(), url=waiting_url):
        with shop.version(*changes, without=without) as folder:
            report = report_on(Settings(database_url=url, config=folder), 5)
            assert sys.modules["shop"].RAN == []
        assert "SECRET" not in str(report)
        return report

    return checking


def found(report):
    return {(each.graph, each.kind, each.name, *each.path) for each in report.groups if each.certain}


def untold(report):
    return {each.graph for each in report.groups if not each.certain}


def test_unchanged_code_strands_nothing_however_it_reaches_its_gates(check, shop, monkeypatch):
    monkeypatch.setattr(waiting, "PAGE", 7)
    report = check()
    assert (found(report), untold(report), report.threads) == (set(), UNTOLD, len(shop.graphs))
    assert str(report).endswith(
        f"Checked {report.threads} waiting threads, and found none that would be stranded."
    )


def test_a_renamed_node_is_found_at_any_depth(check):
    report = check("node", "flow")
    assert found(report) == {
        *((graph, "node", "node") for graph in ("plain", "stop", "sent", "per_config")),
        ("nested", "node", "node", "outer", "middle"),
        ("stateful", "node", "node", "outer"),
        ("called", "node", "node", "outer"),
        ("functional", "node", "flow"),
        ("functional_inside", "node", "flow", "outer"),
    }
    assert "'nested' has no node 'node' in 'outer > middle'.\n  1 thread: 'nested' of 'alice'\n" in str(
        report
    )


def test_a_removed_gate_or_interrupt_or_an_unlisted_tool_is_found(check):
    report = check("gates")
    assert found(report) == {
        *((graph, "gate", "pay", "node") for graph in ("plain", "sent", "per_config")),
        ("other_gate", "gate", "pay", "pay"),
        ("beside", "gate", "pay", "a"),
        ("nested", "gate", "pay", "outer", "middle", "node"),
        ("stateful", "gate", "pay", "outer", "node"),
        ("called", "gate", "pay", "outer", "node"),
        ("in_tool", "gate", "pay", "tools"),
        ("question", "interrupt", "", "ask"),
        *((graph, "middleware", "pay") for graph in ("ours", "batch", "per_call")),
    }
    assert untold(report) == UNTOLD | {"unbuildable"}


def test_a_renamed_tool_task_or_graph_is_found(check):
    assert found(check("pay", "task", without=["plain"])) == {
        *((graph, "tool", "pay") for graph in ("ours", "batch", "per_call", "in_tool")),
        ("functional", "task", "", "flow"),
        ("functional_inside", "task", "", "outer", "flow"),
        ("tasks_in_node", "task", "", "outer", "n"),
        ("plain", "graph", ""),
    }


@pytest.mark.parametrize(("change", "words"), [("class", "does not have"), ("fields", "does not fit")])
def test_a_class_that_no_longer_loads_is_found(check, change, words):
    causes = found(check(change))
    assert {each[:2] for each in causes} == {(graph, "class") for graph in ("typed", "delta", "typed_inside")}
    assert all("`shop.Order`" in each[2] and words in each[2] for each in causes)


@pytest.fixture
def copy_url(postgres, waiting_url):
    with temporary_database(postgres, template=database_name(waiting_url)) as url:
        yield url


def test_the_engine_does_to_those_threads_what_the_advice_says(shop, serve, copy_url):
    def decide(app, thread, decision, **more):
        ran = sys.modules["shop"].RAN
        ran.clear()
        cards = app.client().get("/approvals", params={"status": "pending"}).json()["approvals"]
        turn = app.client().decide(
            next(each for each in cards if each["thread_id"] == thread), decision, **more
        )
        return turn["status"], [*ran]

    with shop.version("gates", "task") as folder:
        app = serve(database_url=copy_url, config=folder)
        assert decide(app, "plain", "reject") == ("success", ["idle"])
        assert decide(app, "ours", "reject") == ("success", [])
        assert decide(app, "functional", "respond", value="yes") == ("success", ["reserve"])
    with shop.version("pay") as folder:
        assert decide(serve(database_url=copy_url, config=folder), "batch", "approve") == ("success", [])


def test_runs_that_have_not_begun_and_crons_are_checked_for_what_they_need(shop, serve, database_url, check):
    with shop.version() as folder:
        app = serve(config=folder, runs_per_minute=0)
        client, later = (
            sdk(app, groups=["threadkeep-operator"]),
            {"if_not_exists": "create", "after_seconds": 600},
        )
        client.runs.create("delayed", "question", input=says("SECRET"), **later)
        client.runs.create("queued", "question", input=says("SECRET"), if_not_exists="create")
        for thread, graph in [
            ("new input", "plain"),
            ("no input", "plain"),
            ("goto", "plain"),
            ("over", "plain"),
        ]:
            run(client, graph, says("SECRET"), thread)
        for thread in ("keeps", "replaces"):
            run(client, "typed", {}, thread)
        app.db.rows("UPDATE threadkeep.approvals SET status = 'cancelled', delivered = true")
        client.runs.create("new input", "plain", input=says("SECRET"), **later)
        client.runs.create("no input", "plain", **later)
        client.runs.create("goto", "plain", command={"goto": "node"}, **later)
        client.runs.create("keeps", "typed", input={}, **later)
        client.runs.create("replaces", "typed", input={"order": 1}, **later)
        helper = client.assistants.create("question")["assistant_id"]
        crons = [client.crons.create(each, schedule="0 9 * * *", input={}) for each in ("question", helper)]
        client.crons.create("plain", schedule="0 9 * * *", input={})
        client.crons.create("question", schedule="0 9 * * *", input={}, enabled=False)
    report = check("node", "class", without=["question"], url=database_url)
    assert {cause.kind: sorted(group.examples) for cause, group in report.groups.items()} == {
        "graph": ["'delayed' of 'alice'", "'queued' of 'alice'"],
        "node": ["'goto' of 'alice'", "'no input' of 'alice'"],
        "class": ["'keeps' of 'alice'"],
        "cron": sorted(each["cron_id"] for each in crons),
    }
    assert str(report).endswith("This code would strand 5 of 7 waiting threads and 2 of 3 crons.")


@pytest.mark.parametrize(
    "change",
    [
        # Handed over after its first steps.
        "UPDATE threadkeep.approvals SET status = 'cancelled', delivered = true; "
        "UPDATE threadkeep.runs SET status = 'running'",
        # Decided, and the run that acts on it is still queued.
        "UPDATE threadkeep.approvals SET status = 'decided'; "
        "INSERT INTO threadkeep.runs (run_id, turn_id, thread_key, owner, caller, graph_id, request) "
        "SELECT gen_random_uuid(), turn_id, thread_key, owner, caller, graph_id, '{}' FROM threadkeep.runs",
    ],
    ids=["handed over", "decided"],
)
def test_a_run_that_is_under_way_needs_its_node(check, copy_url, change):
    with psycopg.connect(copy_url) as connection:
        connection.execute(change)
    causes = found(check("node", url=copy_url))
    assert {each[0] for each in causes} == {
        "plain",
        "stop",
        "sent",
        "per_config",
        "nested",
        "stateful",
        "called",
    }


def test_the_first_releases_schema_is_read_and_left_as_it_is(empty_database_url, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    settings = Settings(database_url=empty_database_url)
    assert str(report_on(settings, 5)) == "No thread is waiting, and no cron is set."
    with psycopg.connect(empty_database_url) as connection:
        connection.execute(gzip.decompress((STORED / "0.1.0.sql.gz").read_bytes()))
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET default_transaction_read_only = on")
    report = report_on(settings, 5)
    assert (report.threads > 0, report.groups) == (True, {})

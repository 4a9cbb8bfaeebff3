"""What an imported thread holds, and what a second import does to it."""

from dataclasses import make_dataclass
from datetime import datetime

from langgraph.types import Command

from tests.support.indexed import rows, run_job, texts
from tests.support.sdk import refused, resume, run, says, sdk
from tests.support.waiting import in_background
from threadkeep.cli.importing import thread_rows
from threadkeep.identity import Caller
from threadkeep.service.admin import threads as admin_threads
from threadkeep.storage import state_limit

TABLES = (
    "checkpoints",
    "checkpoint_blobs",
    "checkpoint_writes",
    "store",
    "threadkeep.threads",
    "threadkeep.users",
)


def said(client, thread="t"):
    return [each["content"] for each in client.threads.get_state(thread)["values"]["messages"]][::2]


def test_history_and_time_travel_work_on_an_imported_thread(old, run_import, here):
    for text in ("One", "Two"):
        old.say(text, project="otters")
    history = list(old.graph("chat").get_state_history({"configurable": {"thread_id": "t"}}))
    run_import()
    client = sdk(here)
    ours = client.threads.get_history("t")
    assert [(each["checkpoint_id"], each["next"], len(each["values"]["messages"])) for each in ours] == [
        (each.config["configurable"]["checkpoint_id"], [*each.next], len(each.values["messages"]))
        for each in history
    ]
    [thread] = client.threads.search(metadata={"project": "otters", "graph_id": "chat"})
    assert (thread["status"], thread["created_at"][:26]) == ("idle", history[-1].created_at[:26])
    assert [each["content"] for each in here.client().history()] == ["One", "Reply 1", "Two", "Reply 3"]
    run(client, "chat", says("Other"), checkpoint=ours[3]["checkpoint"])
    assert said(client) == ["One", "Other"]
    with refused(404):
        sdk(here, "bob").threads.get("t")
    [listed] = admin_threads.page(here.db, Caller("sam"), user=None, status=None, before=None, limit=9)
    assert (listed.user, listed.created_at) == ("alice", datetime.fromisoformat(thread["created_at"]))


def test_an_imported_thread_is_indexed_with_the_dates_of_its_checkpoints(old, run_import, here, model):
    old.say("One")
    run_import()
    run_job(here)
    old.say("Two")
    ended = old.sql("SELECT now()").fetchone()["now"]
    run_import()
    run_job(here)
    assert (texts(here), model.requests) == (["One", "Reply 1", "Two", "Reply 3"], [])
    dates = [each["said_at"] for each in rows(here)]
    assert dates == sorted({*dates, ended})[:-1]


def test_a_delta_channel_is_rebuilt_at_every_checkpoint_and_goes_on(old, run_import, here):
    for word in ("a", "b", "c", "d", "sign"):
        old.run("journal", {"log": [word]})
    history = list(old.graph("journal").get_state_history({"configurable": {"thread_id": "t"}}))
    run_import()
    client = sdk(here)
    assert [each["values"] for each in client.threads.get_history("t", limit=100)] == [
        each.values for each in history
    ]
    assert resume(client, "journal", "signed")["log"] == [*history[0].values["log"], "signed"]


def test_a_long_string_that_the_source_kept_inline_outlasts_the_next_steps(old, run_import, here):
    old.run("review", {"text": "长" * 65})
    run_import()
    client = sdk(here)
    resume(client, "review", "yes")
    assert client.threads.get_state("t")["values"]["text"] == "长" * 65


def test_a_key_that_the_stock_saver_stored_in_the_metadata_is_left_behind(old, run_import, here):
    old.run("review", {}, openai_api_key="hunter2", tone="dry")
    run_import()
    for table in ("checkpoints", "threadkeep.threads", "threadkeep.runs"):
        stored = str(here.db.rows(f"TABLE {table}"))
        assert "dry" in stored and "hunter2" not in stored


def test_a_dry_run_reports_the_same_and_writes_nothing(old, run_import, db):
    old.run("review", {})
    old.say("Hello", "nobody's", user_id=None)
    old.store.put(("notes", "alice"), "k", {})
    rules = "--user-key", "user_id", "--namespace-pattern", "notes.{user}"
    dry = run_import(*rules, "--dry-run")
    assert not any(db.rows(f"SELECT 1 FROM {table}") for table in TABLES)
    real = run_import(*rules)
    assert (dry.status, dry.lines) == (3, real.lines)
    assert 'Not taken: thread "nobody\'s": no_owner: No rule gives it a user.' in real.output
    assert (
        "Threads: 1 copied, 1 not taken.\n  no_owner: 1\nCheckpoints: 3. Pending approvals: 1." in real.output
    )


def test_what_cannot_be_taken_is_reported_and_the_rest_is_copied(old, run_import, here, monkeypatch):
    monkeypatch.setattr(state_limit, "MAX_BYTES", 20_000)
    monkeypatch.setattr(state_limit, "MAX_SENT_BYTES", 40_000)
    expected = {
        "a/b": "invalid_thread_id",
        "x" * 201: "invalid_thread_id",
        "\x1b[2J": "invalid_thread_id",
        "": "invalid_thread_id",
        "cafe\u0301": "copied",
        "caf\u00e9": "id_taken",
        "taken": "id_taken",
        "empty here": "copied",
    }
    for thread in expected:
        old.say("Hello", thread)
    client = sdk(here)
    run(client, "chat", says("Mine"), "taken")
    client.threads.create(thread_id="empty here")
    old.say("x" * 20_000, "large")
    for text in (["x" * 40_000], "short"):
        old.run("review", {"text": text}, "was large")
    old.say("Hello", "no graph", graph_id=None)
    old.say("Hello", "unknown graph", graph_id="gone")
    old.run("review", {}, "wrong graph", graph_id="chat")
    old.run("review", {"text": make_dataclass("Lost", ["n"])(1)}, "lost class")
    old.say("Hello", "old")
    old.sql("UPDATE checkpoints SET checkpoint['ts'] = %s WHERE thread_id = 'old'", '"2020-01-01T00:00:00Z"')
    imported = run_import(retention_days=30)
    assert imported.results == expected | {
        "large": "state_too_large",
        "was large": "state_too_large",
        "no graph": "no_graph",
        "unknown graph": "graph_not_found",
        "wrong graph": "node_removed",
        "lost class": "value_not_restored",
        "old": "past_retention",
    }
    assert imported.status == 3 and "\x1b" not in imported.output
    assert (said(client, "caf\u00e9"), said(client, "taken")) == (["Hello"], ["Mine"])


def test_a_second_import_brings_what_moved_on_in_the_source_and_keeps_what_moved_on_here(
    old, run_import, here
):
    client, api = sdk(here, operator=True), here.client()
    moves = {
        "run": lambda thread: run(client, "review", {}, thread),
        "decided": lambda thread: resume(client, "review", "here", thread),
        "updated": lambda thread: client.threads.update_state(thread, {"text": "here"}),
        "cancelled": lambda thread: api.post(f"/chat/runs/{client.runs.list(thread)[0]['run_id']}/cancel"),
    }
    for thread in (*moves, "still", "there", "only here", "deleted", "deleted only"):
        old.run("review", {}, thread)
    run_import()
    for thread, move in moves.items():
        move(thread)
    moves["decided"]("only here")
    client.threads.update("there", metadata={"title": "Kept"})
    for thread in ("deleted", "deleted only"):
        client.threads.delete(thread)
    [stale] = [each for each in api.get("/approvals").json()["approvals"] if each["thread_id"] == "there"]
    for thread in (*moves, "there", "deleted"):
        old.run("review", Command(resume="there"), thread)
    old.say("Hello", "new")
    before = {thread: client.threads.get_state(thread) for thread in moves}

    assert run_import().results == {
        **dict.fromkeys(moves, "changed_on_both_sides"),
        **dict.fromkeys(("still", "only here", "deleted only"), "unchanged"),
        **{"there": "updated", "deleted": "deleted_here", "new": "copied"},
    }
    assert {thread: client.threads.get_state(thread) for thread in moves} == before
    there = client.threads.get("there")
    assert (there["status"], there["metadata"]["title"], there["values"]["log"][-1]) == (
        "idle",
        "Kept",
        "publish",
    )
    assert api.post(f"/approvals/{stale['id']}", json={"decision": "respond", "value": 1}).status_code == 410
    with refused(404):
        client.threads.get("deleted only")
    restored = run_import("--user", "alice", "--restore-deleted").results
    assert (restored["deleted"], restored["deleted only"], restored["only here"]) == (
        "copied",
        "copied",
        "unchanged",
    )


def test_a_next_question_on_the_same_checkpoint_counts_as_a_change(old, run_import, here):
    old.run("interview", {})
    old.run("interview", Command(resume="Ana"))
    run_import()
    old.run("interview", Command(resume=30))
    assert run_import().results == {"t": "updated"}
    assert resume(sdk(here), "interview", "Oslo")["log"] == ["Ana", 30, "Oslo"]


def test_a_corrected_graph_is_applied_to_a_thread_that_has_not_moved(old, run_import, here):
    old.say("Hello", graph_id=None)
    for graph, result in (("banker", "copied"), ("chat", "updated")):
        assert run_import("--user", "alice", "--graph", graph).results == {"t": result}
    assert sdk(here).threads.get("t")["metadata"]["graph_id"] == "chat"


def test_another_owner_or_another_conversation_does_not_replace_or_double_a_thread(old, run_import, here):
    old.say("First")
    run_import()
    assert run_import("--user", "bob").results == {"t": "imported_elsewhere"}
    old.graph("chat").checkpointer.delete_thread("t")
    old.say("Second")
    assert run_import().results == {"t": "diverged"}
    assert said(sdk(here)) == ["First"]


def test_a_run_that_slips_in_during_the_import_is_not_overwritten(old, run_import, here, wire):
    old.say("One")
    run_import()
    old.say("There")
    held = wire.hold_message(b"INSERT INTO threadkeep.threads")
    importing = in_background(run_import, target=wire.url)
    held.wait_until_reached()
    run(sdk(here), "chat", says("Here"))
    held.release()
    assert importing.result(60).results == {"t": "changed_on_both_sides"}
    assert said(sdk(here)) == ["One", "Here"]


def test_a_connection_that_breaks_leaves_one_whole_copy(old, run_import, db, wire, monkeypatch):
    monkeypatch.setattr(thread_rows, "CHUNK_ROWS", 1)
    messages = b"INTO threadkeep.threads", b"INTO checkpoint_writes", b"INTO threadkeep.approvals", b"COMMIT"
    for number, message in enumerate(messages):
        old.run("review", {}, str(number))
        lost = wire.lose_reply(message)
        assert run_import(target=wire.url).status == 0
        lost.wait_until_reached()
    for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes"):
        assert len(db.rows(f"TABLE {table}")) == old.sql(f"TABLE {table}").rowcount
    assert (len(db.rows("TABLE threadkeep.runs")), len(db.rows("TABLE threadkeep.approvals"))) == (4, 4)


def test_the_target_may_be_behind_a_pooler(old, run_import, here, pgbouncer):
    for thread in "abc":
        old.run("review", {}, thread)
    assert set(run_import(target=pgbouncer.url).results.values()) == {"copied"}
    assert resume(sdk(here), "review", "yes", "c")["log"][-1] == "publish"

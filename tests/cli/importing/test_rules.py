"""The rules that say whose a thread or an item is."""

import codecs

import pytest

from tests.support.sdk import resume, sdk
from threadkeep.cli.importing import rules
from threadkeep.cli.importing.csv_map import CsvMap
from threadkeep.errors import Misconfigured

FUNCTIONS = """
def of_thread(thread):
    if thread.id == "test":
        return False
    if thread.id == "a/b" and "draft" in thread.nodes:
        return {"user": thread.values["text"], "thread_id": "a-b", "graph": "review", "context": {"tone": "x"}}
    return {"typo": {"usr": "a"}, "plain": 7, "next rule": None}[thread.id]

def of_item(item):
    return {"user": item.value["for"], "namespace": ["notes", item.value["for"]]}
"""


def owners(imported):
    return {
        str(each["source"]): each.get("code") or (each.get("user"), each.get("tenant"))
        for each in imported.lines
    }


def test_a_key_of_the_metadata_counts_from_any_checkpoint_and_must_be_one_value(old, run_import):
    old.say("Hello", "number", user_id=42, org="acme")
    old.say("Again", "number", user_id=None)
    for user in ("alice", "manager"):
        old.say("Hello", "two", user_id=user, org="acme")
    old.say("Hello", "no tenant")
    keys = "--user-key", "user_id", "--tenant-key", "org"
    assert owners(run_import(*keys))["number"] == "no_tenants_here"
    assert owners(run_import(*keys, "--dry-run", tenant_claim="org")) == {
        "number": ("42", "acme"),
        "two": "several_owners",
        "no tenant": "no_tenant",
    }


def test_a_thread_gets_its_owners_tag_also_in_a_later_import(old, run_import, here):
    old.say("Hello", "t")
    run_import("--user", "alice")
    run_import("--user", "alice", "--owner-tag", "owner")
    assert sdk(here).threads.get("t")["metadata"]["owner"] == "alice"


def test_a_pattern_takes_the_owner_the_graph_and_a_new_id_from_the_threads_id(old, run_import, serve, here):
    old.run("review", {}, "acme/ana/review/7", graph_id=None)
    old.say("Hello", "other")
    pattern = "(?P<tenant>.+)/(?P<user>.+)/(?P<graph>.+)/(?P<thread_id>.+)"
    imported = run_import(
        "--thread-pattern", pattern, "--user", "rest", "--tenant", "all", tenant_claim="org"
    )
    assert owners(imported) == {"acme/ana/review/7": ("ana", "acme"), "other": ("rest", "all")}
    with_tenants = serve(config=here.engine.settings.config, tenant_claim="org")
    assert resume(sdk(with_tenants, "ana", org="acme"), "review", "yes", "7")["log"][-1] == "publish"


def test_functions_may_name_rename_and_leave_out(old, run_import, here, tmp_path):
    (tmp_path / "who owns.py").write_text(FUNCTIONS)
    old.run("review", {"text": "ana"}, "a/b", graph_id=None)
    for thread in ("test", "typo", "plain", "next rule", "raises"):
        old.say("Hello", thread)
    for namespace in ("first", "second"):
        old.store.put((namespace,), "k", {"for": "ana"})
    options = "--thread-function", "who owns.py:of_thread", "--item-function", "who owns.py:of_item"
    assert owners(run_import(*options, "--user-key", "user_id")) == {
        **{"a/b": ("ana", None), "plain": ("7", None), "next rule": ("alice", None)},
        **{"test": "left_out", "typo": "rule_failed", "raises": "rule_failed"},
        **{"[['first'], 'k']": ("ana", None), "[['second'], 'k']": "key_taken"},
    }
    ana = sdk(here, "ana")
    assert ana.store.get_item(["notes", "ana"], "k")
    [approval] = here.client("ana").get("/approvals").json()["approvals"]
    here.client("ana").decide(approval, "respond", value="yes")
    assert ana.threads.get_state("a-b")["values"]["log"][1] == "yes in x tone"


def test_a_map_comes_before_a_key_and_gives_the_address_for_mail(old, run_import, db, tmp_path):
    old.say("Hello")
    old.store.put(("notes", "7", "work"), "k", {})
    (tmp_path / "map.csv").write_text(
        "thread_id,namespace,user,email\nt,,ana,ana@example.com\n,notes.7,bo,\n,notes,cy"
    )
    imported = run_import("--map", "map.csv", "--user-key", "user_id")
    assert [each["user"] for each in imported.lines] == ["ana", "bo"]
    assert db.rows("SELECT email FROM threadkeep.users") == [{"email": "ana@example.com"}]


@pytest.mark.parametrize(
    "saved",
    [
        'thread_id,user\n"t,1",张三\n'.encode(),
        codecs.BOM_UTF8 + 'Thread ID,User ID,Notes\r\n"t,1",张三,"a\r\nb"\r\n,,\r\n'.encode(),
        "sep=;\r\nthread_id;user\r\nt,1;张三\r\n".encode(),
        "user\tthread-id\r\n张三\tt,1\r\n".encode("utf-16"),
        '\rthread_id, user\r "t,1", 张三\u00a0\r"t,1",张三'.encode(),
    ],
)
def test_a_map_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "map.csv").write_bytes(saved)
    assert CsvMap.read(tmp_path / "map.csv").threads == {"t,1": {"user": "张三"}}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "has no rows"),
        (b"t1,ana\n", "line 1: the first row must name the columns"),
        (b"thread_id,user,user_id\n", "two columns mean the same"),
        (b"thread_id,user\nt,ana\nt,bo", "line 3: an earlier line says something else"),
        (b"thread_id,user\nt,ana,bo", "more cells"),
        (b"thread_id,user\n,ana", "neither a thread nor a namespace"),
        (b'thread_id,user\nt,"ana\nu,bo', "unexpected end of data"),
        (b"thread_id,user\nt,1.23457E+17", "rounded an id"),
        ("thread_id,user\nt,José".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_a_map_that_could_give_a_thread_to_the_wrong_user_is_refused(tmp_path, saved, cause):
    (tmp_path / "map.csv").write_bytes(saved)
    with pytest.raises(Misconfigured, match=cause):
        CsvMap.read(tmp_path / "map.csv")


@pytest.mark.parametrize("text", ["(", "[a-z]+", "(?P<usr>.*)", "{usr}", "{user}.{user}"])
def test_a_pattern_that_names_no_owner_is_refused(text):
    for compile_pattern in (rules.thread_pattern, rules.namespace_pattern):
        with pytest.raises(Misconfigured, match="-pattern"):
            compile_pattern(text)

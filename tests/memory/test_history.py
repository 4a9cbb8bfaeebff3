"""Versions, sources and `memories_used`, as a user meets them."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langgraph.graph import START, StateGraph

from tests.support.conversations import add, facts, findings, listed, readings, remember, run_task
from tests.support.homes import history, tables_with, tracks_homes
from tests.support.model import call, calls
from tests.support.sdk import run, says, sdk
from threadkeep import MemoryMiddleware
from threadkeep.identity import Caller
from threadkeep.models.chat import chat_model
from threadkeep.runs import lifecycle
from threadkeep.settings import Settings
from threadkeep.storage.scoping import thread_key
from threadkeep.worker.sweep import sweep


@pytest.fixture
def app(serve, model):
    model.rule = tracks_homes
    return serve(memory_idle_seconds=0)


def used(client, turn):
    return [each["content"] for each in client.turn(turn)["memories_used"]]


def contents(versions):
    return [each["content"] for each in versions]


def test_a_message_in_an_old_thread_does_not_bring_an_old_home_back(app, model):
    for runs in ("", "1", "2", "12"):
        alice = app.client(f"alice{runs}")
        for step, (thread, text) in enumerate([("A", "I live in Paris"), ("B", "I moved to Berlin")], 1):
            alice.ask(text, thread)
            if str(step) in runs:
                run_task(app)
        alice.ask("Thanks", "A")
        run_task(app)
        assert facts(alice) == ["Lives in Berlin"], runs
        alice.ask("Where do I live?", "C")
        assert "Berlin" in model.requests[-1].system and "Paris" not in model.requests[-1].system, runs
        new, old = history(alice, listed(alice, kind="fact")[0])
        assert (old["source"]["quote"], old["source"]["message_id"]) == (
            "I live in Paris",
            alice.history("A")[0]["id"],
        )
        assert old["source"]["said_at"] == old["valid_from"] < old["valid_until"] == new["valid_from"]
        assert new["valid_until"] is None


class Plain(TypedDict):
    messages: Annotated[list, operator.add]


def test_messages_without_ids_are_dated_and_quoted_too(serve, model):
    model.rule = tracks_homes
    graph = StateGraph(Plain).add_node("only", lambda state: {"messages": [("assistant", "Noted.")]})
    app = serve({"plain": graph.add_edge(START, "only")}, memory_idle_seconds=0)
    said = [("A", "I live in Paris"), ("B", "I moved to Berlin"), ("A", "I live in Paris"), ("B", "Thanks")]
    for thread, text in said:
        run(sdk(app), "plain", {"messages": [["user", text]]}, thread)
    run_task(app)
    versions = history(app.client(), listed(app.client(), kind="fact")[0])
    assert [(each["source"]["thread_id"], each["source"]["quote"]) for each in versions] == said[2::-1]


def test_the_search_tool_gives_no_earlier_version_of_a_fact(serve, model):
    model.rule = tracks_homes
    client = chat_model(Settings(openai_base_url=model.url))
    app = serve(
        {"agent": create_agent(client, middleware=[MemoryMiddleware(search=True)])}, memory_idle_seconds=0
    )
    alice = app.client()
    for thread, text in {"A": "I live in Paris", "B": "I moved to Berlin", "C": "I live for jazz"}.items():
        alice.ask(text, thread)
    run_task(app)

    def found(thread):
        model.script(call("search_conversations", query="live moved"), "Done.")
        alice.ask("Look it up", thread)
        return [word for word in ("Paris", "Berlin", "jazz") if word in model.requests[-1].tool_results[0]]

    assert found("D") == ["Berlin", "jazz"]
    alice.delete(f"/memories/{listed(alice, kind='fact')[0]['id']}")
    assert found("E") == ["jazz"]


def test_threads_are_read_in_the_order_of_their_first_unread_messages(app, model):
    alice = app.client()
    for thread, text in [("A", "one"), ("B", "two"), ("A", "three")]:
        alice.ask(text, thread)
    run_task(app)
    assert readings(model) == [["one", "three"], ["two"]]


def test_remember_dates_a_fact_by_the_message_that_states_it(app, model):
    alice = app.client()
    alice.ask("I live in Paris", "A")
    model.script(call("remember", content="Lives in Berlin"))
    alice.ask("I moved to Berlin", "B")
    [home] = listed(alice)
    for _ in range(2):
        model.script(call("remember", content="Lives in Paris", replaces=home["id"]))
        alice.ask("Thanks", "A")
        assert model.requests[-1].tool_results[-1].startswith("Nothing was changed")
    run_task(app)
    assert contents(history(alice, home)) == ["Lives in Berlin", "Lives in Paris"]
    model.script(call("remember", content="Lives in Paris", replaces=home["id"]))
    alice.ask("I am back in Paris", "A")
    assert [each["source"]["quote"] for each in history(alice, home)] == [
        "I am back in Paris",
        "I moved to Berlin",
        "I live in Paris",
    ]


def test_the_summary_of_a_long_thread_loses_a_replaced_fact(serve, model):
    def summarises(request):
        return (
            "The user is based in Paris. They like jazz." if request.system.startswith("Summarise") else None
        )

    model.rule = lambda request: tracks_homes(request) or summarises(request)
    app = serve(memory_idle_seconds=0, context_tokens=4000)
    alice = app.client()
    for text in ("I live in Paris", "长" * 1500, "长" * 1500):
        alice.ask(text, "A")
    assert "based in Paris" in model.requests[-1].system
    alice.ask("I moved to Berlin", "B")
    run_task(app)
    alice.ask("Hello", "A")
    assert "jazz" in model.requests[-1].system and "Paris" not in model.requests[-1].text
    alice.delete(f"/memories/{listed(alice, kind='fact')[0]['id']}")
    alice.ask("Hello", "A")
    assert "jazz" in model.requests[-1].system and "Paris" not in model.requests[-1].text


@pytest.mark.parametrize("job_first", [False, True])
def test_what_was_said_on_a_branch_counts_and_can_be_opened(app, job_first):
    alice = app.client()
    alice.ask("Hello")
    fork = alice.get("/threads/t/state").json()["checkpoint_id"]
    alice.ask("I live in Paris and have a dog")
    if job_first:
        run_task(app)
    run(sdk(app), "agent", says("I have a cat"), checkpoint_id=fork)
    assert "dog" not in str(alice.history())
    run_task(app)
    run(sdk(app), "agent", says("I moved to Berlin"), checkpoint_id=fork)
    run_task(app)
    assert facts(alice) == ["Has a cat", "Has a dog", "Lives in Berlin"]
    source = listed(alice, query="dog", kind="fact")[0]["source"]
    branch = alice.get(
        "/chat/history", params={name: source[name] for name in ("thread_id", "checkpoint_id")}
    )
    assert source["message_id"] in [each["id"] for each in branch.json()["messages"]]


def test_a_history_is_paged_and_pinning_adds_nothing_to_it(app):
    alice = app.client()
    made = remember(alice, "Weighs 70 kg")
    path = f"/memories/{made['id']}"
    for change in (
        {"pinned": True},
        {"content": "Weighs 71 kg"},
        {"kind": "preference"},
        {"scope": "winter"},
    ):
        alice.patch(path, json=change).raise_for_status()
    first = alice.get(f"{path}/history", params={"limit": 2}).json()
    rest = alice.get(f"{path}/history", params={"cursor": first["next"]}).json()
    assert [(each["content"], each["scope"]) for each in first["versions"] + rest["versions"]] == [
        ("Weighs 71 kg", "winter"),
        ("Weighs 71 kg", None),
        ("Weighs 70 kg", None),
    ]
    assert (rest["next"], rest["versions"][0]["valid_from"]) == (None, made["created_at"])
    assert alice.get(f"{path}/history", params={"cursor": "x"}).status_code == 422
    assert app.client("bob").get(f"{path}/history").status_code == 404
    alice.delete(path)
    assert (alice.get(f"{path}/history").status_code, tables_with(app.db, "Weighs")) == (404, [])


def test_a_turn_shows_what_its_model_was_given_until_that_is_deleted(app):
    alice = app.client()
    allergy = remember(alice, "Allergic to peanuts")
    summary = remember(alice, "Ordered dinner. Is allergic to peanuts.", kind="summary")
    turn = alice.ask("Dinner with peanuts?")
    assert len(turn["memories_used"]) == 2
    alice.patch(f"/memories/{allergy['id']}", json={"content": "Allergic to shellfish"})
    assert alice.get(f"/memories/{summary['id']}").json()["content"] == "Ordered dinner."
    assert alice.turn(turn)["memories_used"] == turn["memories_used"]

    export = alice.get("/me/export", params={"limit": 200}).json()
    past = [each["memory"] for each in export["memory_versions"]]
    assert sorted(contents(past)) == sorted(contents(turn["memories_used"]))
    [exported] = export["runs"]
    assert exported["memories_given"] == [
        {"id": each["id"], "updated_at": each["updated_at"]} for each in turn["memories_used"]
    ]

    # As a turn of the last release has it.
    app.db.rows("UPDATE threadkeep.runs SET memories_as_of = NULL")
    assert alice.turn(turn)["memories_used"] == turn["memories_used"]
    alice.delete(f"/memories/{allergy['id']}")
    assert (used(alice, turn), tables_with(app.db, "peanut")) == (["Ordered dinner."], [])


def test_a_turn_still_shows_what_has_since_been_retired_or_has_expired(app, model):
    alice = app.client()
    car, plan = remember(alice, "Owns a Volvo"), remember(alice, "Washes it on Friday", kind="plan")
    turn = alice.ask("I sold the Volvo on Friday")
    model.script(findings({"action": "retire", "id": car["id"], "quote": "sold the Volvo"}, summary=""))
    run_task(app)
    app.db.rows("UPDATE store SET expires_at = now()")
    for _ in ("before the sweep", "after it"):
        assert (listed(alice), sorted(used(alice, turn))) == ([], ["Owns a Volvo", "Washes it on Friday"])
        assert [bool(each["valid_until"]) for each in history(alice, car) + history(alice, plan)] == [
            True,
            True,
        ]
        sweep(app.engine.backend)
    assert alice.delete(f"/memories/{car['id']}").status_code == 204
    assert used(alice, turn) == ["Washes it on Friday"]
    alice.delete("/me")
    assert tables_with(app.db, "Friday") == []


def test_a_resumed_turn_shows_what_each_of_its_runs_was_given(serve, payments):
    alice = serve(transfer_url=payments.env["THREADKEEP_TRANSFER_URL"]).client()
    limit, _ = remember(alice, "Pays 100 at most", pinned=True), remember(alice, "Vegan", pinned=True)
    paused = alice.ask("Transfer 5 to Sam")
    alice.patch(f"/memories/{limit['id']}", json={"content": "Pays 50 at most"})
    assert contents(alice.decide(paused, "approve")["memories_used"]) == [
        "Pays 100 at most",
        "Vegan",
        "Pays 50 at most",
    ]


def test_a_run_notes_each_state_of_a_memory_once_over_all_its_attempts(app):
    alice = app.client()
    limit = remember(alice, "Pays 100 at most", pinned=True)
    turn = alice.ask("Hello")
    lowered = alice.patch(f"/memories/{limit['id']}", json={"content": "Pays 50 at most"}).json()
    given = [f"{each['updated_at']} {each['id']}" for each in (limit, lowered)]
    app.db.batch(*[lifecycle.hand_over(turn["run_id"], given)] * 2)
    assert used(alice, turn) == ["Pays 100 at most", "Pays 50 at most"]
    [exported] = alice.get("/me/export", params={"limit": 200}).json()["runs"]
    assert (exported["memories_used"], len(exported["memories_given"])) == ([limit["id"]], 2)


def test_a_quote_stays_out_of_the_prompt_and_goes_with_its_thread(app, model):
    alice, name = app.client(), '昨天 "é" 🙂'
    alice.ask("Since the flood I have a Volvo", name)
    run_task(app)
    turn = alice.ask("My Volvo?", "today")
    assert "Has a Volvo" in model.requests[-1].system and "flood" not in model.requests[-1].text
    fact, summary = (listed(alice, kind=kind)[0] for kind in ("fact", "summary"))
    assert fact["source"]["quote"] == "Since the flood I have a Volvo" and fact in turn["memories_used"]
    assert "thread_deleted" not in json.dumps([fact, summary])

    alice.delete(f"/threads/{name}").raise_for_status()
    alice.ask("Another thread of that name", name)
    del fact["source"]["quote"]
    fact["source"]["thread_deleted"] = True
    assert listed(alice, kind="fact") == [fact] and fact in alice.turn(turn)["memories_used"]
    assert tables_with(app.db, "flood") == []


def test_the_database_names_a_thread_as_the_code_does(db):
    for name in ("t", 'a"b\\c', "é昨天🙂", "%s"):
        [row] = db.rows(
            "SELECT threadkeep.thread_key(%(owner)s, %(name)s)", owner=Caller("ana").owner, name=name
        )
        assert row["thread_key"] == thread_key(Caller("ana"), name)


def test_a_quote_keeps_no_words_of_a_deleted_fact(app, model):
    alice = app.client()
    model.script(
        calls(*(call("remember", content=f"Allergic to {food}") for food in ("peanuts", "shellfish")))
    )
    alice.ask("I am allergic to peanuts and shellfish")
    alice.delete(f"/memories/{listed(alice, query='peanuts')[0]['id']}")
    assert listed(alice)[0]["source"]["quote"] == "shellfish"
    model.script(call("remember", content="Avoids satay"))
    alice.ask("I avoid satay as I am allergic to peanuts")
    assert (facts(alice), tables_with(app.db, "peanut")) == (["Allergic to shellfish", "Avoids satay"], [])
    assert "peanut" not in str(listed(alice))


def test_a_memory_of_the_last_release_has_what_can_be_known_of_its_source(app, model):
    alice = app.client()
    alice.ask("I have a dog and live in Rome")
    model.script(findings(add("Has a dog", "have a dog"), add("Lives in Rome", "live in Rome"), summary=""))
    run_task(app)
    [dog] = listed(alice, query="dog")
    app.db.rows("DELETE FROM threadkeep.memory_quotes; UPDATE store SET value = value #- '{source,said_at}'")
    [version] = history(alice, dog)
    assert version["source"] == {**dog["source"], "quote": "I have a dog and live in Rome"}
    alice.delete(f"/memories/{listed(alice, query='Rome')[0]['id']}")
    assert "Rome" not in str(listed(alice))

"""A graph that has recalled for its input has its next recall started early. What it gets must be the same."""

import pytest
from langchain.agents.middleware import before_model
from langchain_core.messages import HumanMessage

from tests.support.graphs import agent
from tests.support.waiting import eventually, in_background
from threadkeep import MemoryMiddleware
from threadkeep.authoring import recall_cache
from threadkeep.storage.database import Statement, connect


@pytest.fixture
def log(monkeypatch):
    """The text of each recall, in order. Freshness is taken out of the machine's hands."""
    seen, fetch, keep = [], recall_cache._fetch, recall_cache.keep
    monkeypatch.setattr(recall_cache, "FRESH_SECONDS", 60)
    monkeypatch.setattr(recall_cache, "_habits", {})
    monkeypatch.setattr(recall_cache, "_fetch", lambda run, key: (fetch(run, key), seen.append(key[0]))[0])
    monkeypatch.setattr(
        recall_cache, "keep", lambda *args: (keep(*args), seen.append(args[1]["messages"][-1]["content"]))
    )
    return seen


@pytest.fixture(params=[["g"], ["g", "unused"]], ids=["in claim", "after claim"])
def alice(serve, model, log, request):
    """Has had one turn. `first` runs in a node before the model. With two graphs, only a claim tells which runs."""

    @before_model
    def hook(state, runtime):
        return client.first()

    client = serve(dict.fromkeys(request.param, agent(model, [], hook, MemoryMiddleware()))).client()
    client.first = lambda: None
    client.peanuts = client.post("/memories", json={"content": "Allergic to peanuts"}).json()["id"]
    assert client.ask("hello")["memories_used"] == []
    return client


def wait_for(log, text):
    eventually(lambda: text in log)


def test_recall_is_done_once_and_before_the_model_step(alice, log):
    alice.first = lambda: wait_for(log, "Any peanuts?")
    assert [each["id"] for each in alice.ask("Any peanuts?")["memories_used"]] == [alice.peanuts]
    assert log == ["hello", "Any peanuts?"]


def test_a_slow_graph_does_not_get_a_memory_that_was_deleted_meanwhile(alice, log, monkeypatch):
    def delete():
        wait_for(log, "Any peanuts?")
        alice.delete(f"/memories/{alice.peanuts}").raise_for_status()
        monkeypatch.setattr(recall_cache, "FRESH_SECONDS", 0)

    alice.first = delete
    turn = alice.ask("Any peanuts?")
    assert (turn["status"], turn["memories_used"]) == ("success", [])


def test_a_graph_that_rewrites_the_question_recalls_for_its_own_and_is_not_guessed_again(alice, log):
    alice.first = lambda: {"messages": [HumanMessage("Any peanuts?")]}
    for question in ("one", "two"):
        assert [each["id"] for each in alice.ask(question)["memories_used"]] == [alice.peanuts]
    assert "two" not in log


def test_a_run_that_has_to_queue_recalls_when_its_turn_comes(serve, model, log):
    alice = serve({"g": agent(model, [], MemoryMiddleware())}).client()
    peanuts = alice.post("/memories", json={"content": "Allergic to peanuts"}).json()["id"]
    alice.ask("hello")
    ahead = {"assistant_id": "g", "input": {"messages": [{"role": "user", "content": "Is it raining?"}]}}
    ahead = alice.post("/threads/t/runs", json=ahead).json()
    assert [each["id"] for each in alice.ask("Any peanuts?")["memories_used"]] == [peanuts]
    assert alice.turn(ahead)["memories_used"] == []
    assert log == ["hello", "Is it raining?", "Any peanuts?"]


def test_a_graph_that_does_not_recall_pays_nothing_for_one_that_does(serve, model, log, wire):
    graphs = {"g": agent(model, [], MemoryMiddleware()), "plain": agent(model, [])}
    alice = serve(graphs, database_url=wire.url).client()
    alice.ask("hello", graph="g")
    wire.reset()
    alice.ask("one", "other", graph="plain")
    alice.ask("two", "other")
    assert not any(b"/* recall */" in sent for sent in wire.sent)
    alice.ask("three", graph="g")
    assert [b"/* claim */" in sent for sent in wire.sent if b"/* recall */" in sent] == [True]


@pytest.fixture
def habitual(serve, model, log):
    """A client whose next recall would go with the claim."""
    client = serve({"g": agent(model, [], MemoryMiddleware())}).client()
    client.peanuts = client.post("/memories", json={"content": "Allergic to peanuts"}).json()["id"]
    client.ask("hello")
    return client


def test_a_recall_that_fails_does_not_fail_the_claim(habitual, monkeypatch):
    queries = recall_cache.queries
    monkeypatch.setattr(recall_cache, "queries", lambda *args: [*queries(*args), Statement("SELECT 1 / 0")])
    assert [each["id"] for each in habitual.ask("Any peanuts?")["memories_used"]] == [habitual.peanuts]
    assert len(habitual.get("/threads/t/runs").json()) == 2


def test_a_recall_that_waits_for_a_lock_does_not_hold_up_the_claim(habitual, database_url, monkeypatch):
    monkeypatch.setattr(recall_cache, "FRESH_SECONDS", 0.05)
    with connect(database_url) as other, connect(database_url) as watcher, other.transaction():
        other.execute("LOCK threadkeep.store_index")
        asking = in_background(habitual.ask, "Any peanuts?")
        eventually(lambda: watcher.execute("SELECT FROM threadkeep.runs").rowcount == 2, timeout=10)
    assert [each["id"] for each in asking.result(30)["memories_used"]] == [habitual.peanuts]

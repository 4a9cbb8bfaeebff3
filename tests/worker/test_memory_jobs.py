import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph

from tests.support.conversations import (
    facts,
    findings,
    keeps_what_users_say,
    listed,
    readings,
    remember,
    run_task,
)
from tests.support.model import call, hold, http_error
from tests.support.waiting import in_background
from threadkeep.memory.messages import stored
from threadkeep.worker import memory_jobs
from threadkeep.worker.sweep import stage_memories, sweep


@pytest.fixture
def app(serve, model):
    model.rule = keeps_what_users_say
    return serve(memory_idle_seconds=0, memory_model="small")


def jobs(app):
    return app.db.rows("SELECT * FROM threadkeep.jobs")


def test_only_idle_threads_with_unread_messages_are_read(serve, model):
    model.rule = keeps_what_users_say
    app = serve(memory_model="small")
    alice = app.client()
    alice.ask("I own a bike", "quiet")
    app.db.rows("UPDATE threadkeep.threads SET unread_at = unread_at - interval '16 minutes'")
    alice.ask("I own a boat", "lively")
    assert [run_task(app), run_task(app)] == [1, 0]
    assert (facts(alice), jobs(app), model.requests[-1]["model"]) == (["I own a bike"], [], "small")


def test_reading_changes_nothing_in_the_thread_and_takes_only_new_messages(app, model):
    def rows():
        return app.db.rows("TABLE checkpoints"), app.db.rows("SELECT updated_at FROM threadkeep.threads")

    alice = app.client()
    alice.ask("one")
    before = rows()
    run_task(app)
    assert rows() == before
    alice.ask("two")
    run_task(app)
    assert readings(model) == [["one"], ["two"]]
    assert len(listed(alice, kind="summary")) == 1


def test_a_thread_goes_on_while_it_is_read_and_overlapping_tasks_repeat_nothing(app, model):
    alice = app.client()
    alice.ask("one", "first")
    alice.ask("two", "second")
    model.script(held := hold())
    reading = in_background(run_task, app)
    held.wait_until_reached()
    assert alice.ask("three", "first")["status"] == "success"
    sweep(app.engine.backend)
    assert run_task(app) == 0
    assert readings(model) == [["one"]]
    held.release()
    reading.result(30)
    assert [run_task(app), run_task(app)] == [1, 0]
    assert readings(model) == [["one"], ["two"], ["three"]]


def test_a_worker_that_outlives_its_claim_writes_nothing(app, model):
    alice = app.client()
    alice.ask("I own a bike")
    model.script(held := hold('{"summary": "Stale.", "changes": []}'))
    frozen = in_background(run_task, app)
    held.wait_until_reached()
    app.db.rows("UPDATE threadkeep.jobs SET not_before = now()")
    run_task(app)
    held.release()
    frozen.result(30)
    assert sorted(each["content"] for each in listed(alice)) == ["I own a bike", "They talked."]


def test_one_bad_thread_stalls_no_other_and_is_read_once_it_can_be(app, model):
    def refuses_poison(request):
        return http_error(400) if "response_format" in request and "poison" in request.text else None

    alice = app.client()
    for text in ("poison", "fine"):
        alice.ask(text, text)
    model.rule = lambda request: refuses_poison(request) or keeps_what_users_say(request)
    run_task(app)
    assert facts(alice) == ["fine"]

    app.db.rows("UPDATE threadkeep.jobs SET attempt = 8, not_before = now()")
    run_task(app)
    assert app.db.row("SELECT not_before > now() + interval '23 hours' AS rests FROM threadkeep.jobs")[
        "rests"
    ]
    app.db.rows(
        "UPDATE threadkeep.jobs SET attempt = %(last)s, not_before = now()", last=memory_jobs.LAST_ATTEMPT
    )
    run_task(app)
    assert (jobs(app), run_task(app)) == ([], 0)

    model.rule = keeps_what_users_say
    alice.ask("again", "poison")
    run_task(app)
    assert facts(alice) == ["again", "fine", "poison"]


def test_messages_that_left_the_window_are_read_too_across_invocations(serve, model, monkeypatch):
    model.rule = keeps_what_users_say
    monkeypatch.setattr(stored, "PAGE", 3)
    monkeypatch.setattr(memory_jobs, "CLAIM_SECONDS", 0)
    app = serve(memory_idle_seconds=0, context_tokens=4000)
    alice, said = app.client(), [f"{n}" + "长" * 1500 for n in range(5)]
    for text in said:
        alice.ask(text)
    run_task(app)
    assert len(readings(model)) > 1
    assert [text for reading in readings(model) for text in reading] == said


class Plain(TypedDict, total=False):
    messages: Annotated[list, operator.add]
    count: int


def test_any_graph_with_messages_is_read_and_others_are_passed_over(serve, model, monkeypatch):
    def graph(state, node):
        return StateGraph(state).add_node("only", node).add_edge(START, "only")

    model.rule = keeps_what_users_say
    graphs = {
        "plain": graph(Plain, lambda state: {"messages": [("assistant", "Noted.")]}),
        "counter": graph(TypedDict("Counter", {"count": int}), lambda state: {"count": 1}),
    }
    alice = serve({**graphs, "retired": graphs["plain"]}).client()
    for name in ("plain", "retired"):
        alice.ask(f"I use {name}", name, graph=name)
    counting = {"assistant_id": "counter", "input": {}, "if_not_exists": "create"}
    assert alice.post("/threads/counter/runs/wait", json=counting).json() == {"count": 1}
    app = serve(graphs, memory_idle_seconds=0)
    assert [run_task(app), run_task(app)] == [3, 0]
    assert (facts(alice), jobs(app)) == (["I use plain"], [])
    # These messages have no ids, and the same words said again are still a new message.
    monkeypatch.setattr(stored, "PAGE", 1)
    alice.ask("I use plain", "plain")
    run_task(app)
    assert readings(model) == [["I use plain"]] * 2


def test_a_fact_deleted_before_its_thread_is_read_stays_deleted_until_said_again(app, model):
    alice = app.client()
    model.script(call("remember", content="对花生过敏"))
    alice.ask("花生我碰不得", "told")
    alice.ask("我对花生过敏", "repeated")
    alice.delete(f"/memories/{listed(alice)[0]['id']}")
    alice.ask("我住在杭州", "told")
    run_task(app)
    assert facts(alice) == ["我住在杭州"]
    alice.ask("我对花生过敏", "told")
    run_task(app)
    assert facts(alice) == ["我住在杭州", "我对花生过敏"]


def test_the_task_fills_in_missing_vectors(serve, model, embedded):
    app = serve(embedding_model="bag", embedding_dims=256)
    model.embedding_failure = http_error(500)
    remember(app.client(), "Owns a bike")
    run_task(app)
    model.embedding_failure = None
    run_task(app)
    assert (len(app.db.rows("TABLE store_vectors")), jobs(app)) == (1, [])


def test_staging_looks_only_at_threads_that_changed(app):
    def rows_read():
        app.db.rows("SELECT pg_stat_force_next_flush()")
        counts = "SELECT seq_tup_read + idx_tup_fetch AS n FROM pg_stat_user_tables WHERE relname = 'threads'"
        return app.db.row(counts)["n"]

    app.db.rows(
        "INSERT INTO threadkeep.threads (thread_key, owner, thread_id, unread_at) "
        "SELECT n, n, n, CASE WHEN n <= 3 THEN now() END FROM generate_series(1, 20000) AS n"
    )
    before = rows_read()
    assert stage_memories(app.engine.backend) == {"threads_staged": 3}
    assert rows_read() - before < 20


def test_a_threads_summary_cannot_become_a_fact_or_outgrow_the_room_for_pins(serve, model):
    app = serve(memory_idle_seconds=0, context_tokens=3000)
    alice = app.client()
    alice.ask("I like jazz")
    model.script(findings(summary="Likes jazz."))
    run_task(app)
    address = f"/memories/{listed(alice)[0]['id']}"
    assert alice.patch(address, json={"kind": "preference"}).status_code == 422
    assert alice.patch(address, json={"kind": "summary", "pinned": True}).json()["pinned"]
    alice.ask("我喜欢爵士乐")
    model.script(findings(summary="喜欢爵士乐。" * 200))
    run_task(app)
    assert not alice.get(address).json()["pinned"]


def test_a_reading_that_keeps_killing_its_worker_is_not_rested_but_dropped(serve, model):
    app = serve(memory_idle_seconds=0)
    app.client().ask("I live in Oslo")
    stage_memories(app.engine.backend)
    app.db.rows("UPDATE threadkeep.jobs SET deaths = 99, attempt = 4, claim_token = gen_random_uuid()")
    calls = len(model.requests)
    app.work()
    assert stage_memories(app.engine.backend) == {"threads_staged": 0}
    assert (jobs(app), len(model.requests)) == ([], calls)

"""What a user is told when the memory job fails."""

from datetime import UTC, datetime, timedelta

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from tests.support.conversations import facts, keeps_what_users_say, run_task
from tests.support.loopback import Response
from tests.support.model import drop, http_error, say
from threadkeep.memory.job_status import retry_now
from threadkeep.worker import memory_jobs
from threadkeep.worker.sweep import stage_memories

PRIVATE = "Wrong key sk-private at http://127.0.0.1/v1, for I own a bike"
WELL = {"pending": 0, "failed": 0, "failures": []}


@pytest.fixture
def app(serve, model):
    model.rule = keeps_what_users_say
    return serve(memory_idle_seconds=0, retry_seconds=60)


def status(client):
    return client.get("/memories/job").json()


def next_try(client):
    [failure] = status(client)["failures"]
    return failure["retry_at"] and datetime.fromisoformat(failure["retry_at"]) - datetime.now(UTC)


def test_each_way_that_a_model_fails_is_told_in_our_own_words_until_a_reading_succeeds(app, model):
    alice, bob = app.client(), app.client("bob")
    alice.ask("I own a bike", "bikes")
    stage_memories(app.engine.backend)
    assert status(alice) == {**WELL, "pending": 1}
    for reply, code, words in (
        (drop(), "model_unavailable", "could not be reached"),
        (http_error(503, PRIVATE), "model_unavailable", "failed (HTTP 503)"),
        (http_error(401, PRIVATE), "model_refused", "refused the key"),
        (http_error(429, PRIVATE, code="insufficient_quota"), "model_refused", "quota is used up"),
        (http_error(404, PRIVATE), "model_refused", "does not know this model"),
        (say(PRIVATE), "model_bad_reply", "not the list of facts"),
        (say('{"summary": "A bi', finish_reason="length"), "model_bad_reply", "cut off"),
        (Response(200, b"<p>Sign in</p>", {"Content-Type": "text/html"}), "model_bad_reply", "not the list"),
        (Response.json({"choices": None}), "model_bad_reply", "not the list"),
    ):
        model.rule = lambda request, reply=reply: reply
        retry_now(app.db)
        run_task(app)
        told = status(alice)
        [failure] = told["failures"]
        assert (told["pending"], told["failed"], failure["thread_id"]) == (0, 1, "bikes")
        assert (failure["code"], words in failure["detail"]) == (code, True), failure
        assert not any(each in failure["detail"] for each in ("sk-", "127.0.0.1", "bike"))
    assert status(bob) == WELL

    model.rule = keeps_what_users_say
    retry_now(app.db)
    run_task(app)
    assert (status(alice), facts(alice)) == (WELL, ["I own a bike"])
    assert app.db.rows("TABLE threadkeep.memory_failures") == []


def test_a_model_that_is_not_set_up_is_told_and_the_failure_goes_with_its_thread(serve):
    echo = StateGraph(MessagesState).add_node("echo", lambda state: {}).add_edge(START, "echo")
    app = serve(
        {"echo": echo}, memory_idle_seconds=0, retry_seconds=60, memory_model_options={"max_retries": "x"}
    )
    alice = app.client()
    alice.ask("I own a bike")
    run_task(app)
    assert [each["code"] for each in status(alice)["failures"]] == ["misconfigured"]
    assert [each["thread_id"] for each in alice.get("/me/export").json()["memory_failures"]] == ["t"]
    alice.delete("/threads/t")
    assert status(alice) == WELL


def test_the_next_try_is_told_also_after_the_job_has_given_up(app, model):
    def fail_at(attempt):
        app.db.rows("UPDATE threadkeep.jobs SET attempt = %(attempt)s, not_before = now()", attempt=attempt)
        run_task(app)

    alice = app.client()
    alice.ask("I own a bike")
    model.rule = lambda request: http_error(500) if "response_format" in request else None
    run_task(app)
    assert timedelta(seconds=30) < next_try(alice) <= timedelta(seconds=60)
    fail_at(8)
    assert next_try(alice) > timedelta(hours=23)
    fail_at(memory_jobs.LAST_ATTEMPT)
    assert next_try(alice) is None
    retry_now(app.db)
    assert run_task(app) == 1
    fail_at(memory_jobs.LAST_ATTEMPT)
    alice.ask("And a boat")
    assert next_try(alice) <= timedelta(0)


def test_a_reading_that_keeps_killing_its_worker_is_told(app):
    alice = app.client()
    alice.ask("I own a bike")
    stage_memories(app.engine.backend)
    app.db.rows("UPDATE threadkeep.jobs SET deaths = 99, attempt = 4, claim_token = gen_random_uuid()")
    app.work()
    [failure] = status(alice)["failures"]
    assert (failure["code"], failure["retry_at"]) == ("worker_died", None)

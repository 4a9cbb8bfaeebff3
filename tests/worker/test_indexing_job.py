"""The job that indexes stored threads, and the lines that the memory job takes from the same checkpoints."""

from pathlib import Path

from langchain_core.messages import ToolMessage

from tests.stored.make import QUESTIONS
from tests.stored.test_earlier_versions import restore
from tests.support.conversations import facts, keeps_what_users_say, readings, run_task
from tests.support.indexed import chat, due, echo, forget_index, rows, run_job, texts
from tests.support.model import http_error
from tests.support.sdk import run, says, sdk
from threadkeep.identity import Caller
from threadkeep.memory.dialogue import lines_of
from threadkeep.memory.messages import stored
from threadkeep.memory.messages.lines import lines_after
from threadkeep.memory.messages.state import as_message
from threadkeep.storage.scoping import thread_key
from threadkeep.worker import dispatch, memory_jobs
from threadkeep.worker.sweep import stage_memories


def lines(app, thread="t", after=None):
    return lines_after(app.db, thread_key(Caller("alice"), thread), after)[0]


def sent(app, thread="t"):
    """When each of the thread's turns was asked for."""
    query = (
        "SELECT created_at FROM threadkeep.runs WHERE thread_key = %(key)s AND run_id = turn_id ORDER BY seq"
    )
    return [each["created_at"] for each in app.db.rows(query, key=thread_key(Caller("alice"), thread))]


def user_dates(app, thread="t"):
    return [each["said_at"] for each in rows(app, thread) if each["role"] == "user"]


def test_the_last_releases_threads_are_indexed_in_shifts_while_the_model_fails(
    empty_database_url, serve, model, monkeypatch
):
    restore(Path(__file__).parents[1] / "stored/0.1.0.sql.gz", empty_database_url)
    app = serve(database_url=empty_database_url, memory_idle_seconds=0, retry_seconds=600)
    app.client().ask("Since the upgrade", "long", if_pending="cancel")
    model.rule = lambda request: http_error(500)
    monkeypatch.setattr(stored, "PAGE", 40)
    monkeypatch.setattr(memory_jobs, "CLAIM_SECONDS", 0)
    stage_memories(app.engine.backend)
    [wake] = [each for _, each in app.wakes.waiting if each.get("job") == "message_index"]
    dispatch.handle(app.engine, wake)
    assert len(texts(app, "long")) < 40
    app.work()

    shown = [each for each in app.client().history("long") if each["role"] != "tool" and each["content"]]
    assert [each["message_id"] for each in rows(app, "long")] == [each["id"] for each in shown]
    assert texts(app, "long")[:60:2] == QUESTIONS
    assert (user_dates(app, "long"), due(app)) == (sent(app, "long"), 0)
    assert [each.said_at for each in lines(app, "long") if each.role == "user"] == sent(app, "long")
    app.wakes.waiting.clear()
    stage_memories(app.engine.backend)
    assert "message_index" not in [each.get("job") for _, each in app.wakes.waiting]


def test_one_bad_thread_holds_up_no_other(app):
    for name in ("bad", "good"):
        app.client().ask(name, name)
    forget_index(app)
    app.db.rows("ALTER TABLE threadkeep.messages ADD CONSTRAINT broken CHECK (content <> 'bad')")
    run_job(app)
    assert (texts(app, "bad"), texts(app, "good")[0], due(app)) == ([], "good", 1)
    app.db.rows("ALTER TABLE threadkeep.messages DROP CONSTRAINT broken")
    app.db.rows("UPDATE threadkeep.threads SET index_due_at = index_due_at - interval '1 hour'")
    run_job(app)
    assert (texts(app, "bad")[0], due(app)) == ("bad", 0)


def test_a_pruned_thread_keeps_its_messages_and_is_dated_by_its_runs(serve):
    app = serve({name: chat(name) for name in ("merged", "added")})
    for name in ("merged", "added"):
        for text in ("yes", "no", "yes"):
            run(sdk(app), name, says(text), name)
        before = texts(app, name)
        sdk(app).threads.prune([name], strategy="keep_latest")
        app.db.rows("UPDATE threadkeep.threads SET index_due_at = now()")
        run_job(app)
        assert texts(app, name) == before
        forget_index(app)
        run_job(app)
        assert (texts(app, name), user_dates(app, name)) == (before, sent(app, name))


def test_with_the_index_off_nothing_is_copied_and_lines_keep_their_dates(serve):
    on, off = serve(), serve(index_messages=False)
    on.client().ask("one")
    off.client().ask("two")
    assert texts(off) == ["one", "You said: one"]
    run_job(off)
    assert texts(off) == []
    assert [each.said_at for each in lines(off) if each.role == "user"] == sent(off)
    run_job(on)
    assert texts(on)[::2] == ["one", "two"]


def test_what_was_said_on_a_branch_that_was_left_is_read_once_and_in_order(serve, model):
    model.rule = keeps_what_users_say
    app = serve(memory_idle_seconds=0)
    client = sdk(app)
    run(client, "agent", says("I own a bike"))
    fork = client.threads.get_state("t")["checkpoint_id"]
    run(client, "agent", says("I own a boat"))
    run(client, "agent", says("I own a kite"), checkpoint_id=fork)
    run_task(app)
    run(client, "agent", says("I own a drum"), checkpoint_id=fork)
    run_task(app)
    assert readings(model) == [["I own a bike", "I own a boat", "I own a kite"], ["I own a drum"]]
    assert len(facts(app.client())) == 4


def test_lines_have_tool_results_their_old_marks_and_the_answer_that_a_yes_agrees_to(serve):
    def looks(state):
        return {"messages": [ToolMessage("found", tool_call_id="1"), *echo(state)["messages"]]}

    app = serve({"looks": chat("added", looks)})
    client = sdk(app)
    for text in ("tea", "tea"):
        state = run(client, "looks", says(text))
    # What the last release has read stays read.
    as_before = lines_of(map(as_message, state["messages"]), thread_key(Caller("alice"), "t"))
    assert [(each.role, each.mark) for each in lines(app)] == [(each.role, each.mark) for each in as_before]

    fork = client.threads.get_state("t")["checkpoint_id"]
    run(client, "looks", says("coffee"))
    run(client, "looks", says("yes"), checkpoint_id=fork)
    newer = [each.text for each in lines(app, after=fork)]
    assert newer == ["coffee", "found", "re: coffee", "re: tea", "yes", "found", "re: yes"]


def test_a_message_that_comes_again_keeps_the_date_of_its_first_time(serve):
    def tidies(state):
        first, *_, last = state["messages"] * 2
        return {"messages": [{"role": "user", "content": "Paris.", "id": first.id}] * (last is not first)}

    app = serve({"tidies": chat("merged", tidies), "replaced": chat("replaced")})
    client = sdk(app)
    for name, again in (("tidies", []), ("replaced", says("Paris")["messages"])):
        run(client, name, says("Paris"), name)
        read = client.threads.get_state(name)["checkpoint_id"]
        run(client, name, {"messages": again + says("Hello")["messages"]}, name)
        assert [each.said_at for each in lines(app, name, read) if each.role == "user"] == sent(app, name)
        assert user_dates(app, name) == sent(app, name)

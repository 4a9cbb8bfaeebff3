"""What a turn writes to the index of messages. Most tests also hold the job to the same result."""

import psycopg
from langchain.agents import create_agent
from langchain.agents.middleware import PIIMiddleware, SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import interrupt
from langgraph_sdk import get_client

from tests.support.indexed import (
    CHANNELS,
    assert_job_agrees,
    chat,
    due,
    echo,
    found_in,
    rows,
    run_job,
    texts,
)
from tests.support.model import call, hold, http_error
from tests.support.sdk import resume, run, says, sdk
from threadkeep.engine import settling
from threadkeep.memory.messages import index, recorder
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings


def operator(app):
    return sdk(app, groups=[app.engine.settings.operator_role])


def head(client, thread="t"):
    return client.threads.get_state(thread)["checkpoint_id"]


def test_a_turn_is_indexed_as_it_ends_however_it_ends(serve, model):
    app = serve(wait_seconds=0.5)
    alice = app.client()
    model.script(call("transfer", to="Ada", amount=5), "Sent.", http_error(400), held := hold())
    paused = alice.turn(alice.ask("Pay Ada"), wait=5)
    assert (paused["status"], texts(app)) == ("interrupted", ["Pay Ada"])
    alice.decide(paused, "approve")
    app.work()
    assert texts(app) == ["Pay Ada", "Sent."]
    assert alice.ask("Break")["status"] == "error"
    turn = alice.ask("Stall")
    held.wait_until_reached()
    alice.post(f"/chat/runs/{turn['run_id']}/cancel")
    assert alice.turn(turn, wait=5)["status"] == "cancelled"
    assert texts(app) == ["Pay Ada", "Sent.", "Break", "Stall"]

    said, shown = rows(app), [each for each in alice.history() if each["role"] != "tool" and each["content"]]
    assert [each["message_id"] for each in said] == [each["id"] for each in shown]
    sent = app.db.row("SELECT created_at FROM threadkeep.runs ORDER BY seq")["created_at"]
    assert sent == said[0]["said_at"] < said[1]["said_at"] < said[2]["said_at"]
    assert (said[0]["terms"], said[0]["length"]) == ("pay ada", 2)
    assert_job_agrees(app)


def test_every_way_of_keeping_messages_is_indexed_once_and_the_same_words_again_are_new(serve):
    @entrypoint()
    def functional(given, *, previous=None):
        said = [*(previous or {"messages": []})["messages"], *given["messages"]]
        return {"messages": said + echo({"messages": said})["messages"]}

    @entrypoint()
    def saving(given, *, previous=None):
        said = add_messages(previous or [], given["messages"])
        answer = echo({"messages": said})
        return entrypoint.final(value=answer, save=add_messages(said, answer["messages"]))

    @entrypoint()
    def returning(given):
        said = add_messages([], given["messages"])
        return entrypoint.final(
            value={"messages": add_messages(said, echo(given)["messages"])}, save=["a note"]
        )

    def whole(state):
        return {"messages": state["messages"] + echo(state)["messages"]}

    graphs = {name: chat(name) for name in CHANNELS}
    graphs["nested"] = chat("merged", chat("merged").compile())
    graphs["root"] = StateGraph(dict).add_node(whole).add_edge(START, "whole")
    graphs |= {"functional": functional, "saving": saving, "returning": returning}
    app = serve(graphs, runs_per_minute=0)
    for name in graphs:
        for text in ("yes", "no", "yes"):
            run(sdk(app), name, says(text), name)
        assert texts(app, name) == ["yes", "re: yes", "no", "re: no", "yes", "re: yes"], name
    assert_job_agrees(app)


def test_history_that_a_client_sends_again_is_not_said_again(serve):
    app = serve({name: chat(name) for name in CHANNELS}, runs_per_minute=0)
    client = operator(app)
    for name in CHANNELS:
        history = []
        for text in ("one", "two", "three"):
            run(client, name, {"messages": [*history, {"role": "user", "content": text}]}, name)
            history += [{"role": "user", "content": text}, {"role": "assistant", "content": f"re: {text}"}]
        assert texts(app, name) == [each["content"] for each in history], name
    assert_job_agrees(app)


def test_only_what_was_said_is_kept_without_its_secrets_and_within_limits(serve):
    def works(state):
        thinking = [{"type": "reasoning", "reasoning": "musing"}, {"type": "text", "text": "Looking."}]
        asked = [{"name": "look", "args": {"for": "argument"}, "id": "1"}]
        answer = AIMessage("<think>musing</think>Found\x00 it.", name="Sam")
        return {
            "messages": [
                SystemMessage("rules"),
                AIMessage(thinking, tool_calls=asked),
                ToolMessage("output", tool_call_id="1"),
                answer,
            ]
        }

    long = " ".join(f"w{n}" for n in range(20_000))
    app = serve(
        {"works": chat("merged", works), "long": chat("merged", lambda _: {"messages": [("ai", long)]})}
    )
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    run(sdk(app), "works", says([{"type": "text", "text": "My card is 4111 1111 1111 1111"}, picture]))
    assert texts(app) == ["My card is [withheld]", "Looking.", "Found\ufffd it."]
    assert [(each["speaker"], each["terms"]) for each in rows(app)[::2]] == [
        (None, "card"),
        ("Sam", "found"),
    ]
    run(sdk(app), "long", says("Go on"), "long")
    assert (rows(app, "long")[1]["length"], texts(app, "long")[1]) == (5000, long[:40_000])


def test_a_summary_is_not_the_users_and_what_a_guardrail_rewrites_is_kept_as_rewritten(serve, model):
    def folds(state):
        *old, last = state["messages"]
        return {"messages": [RemoveMessage("__remove_all__"), HumanMessage("So far"), last] if old else []}

    llm = chat_model(Settings(openai_base_url=model.url))
    middleware = [
        PIIMiddleware("email"),
        SummarizationMiddleware(llm, trigger=("messages", 3), keep=("messages", 1)),
    ]
    app = serve({"agent": create_agent(llm, middleware=middleware), "folds": chat("merged", folds, echo)})
    model.script("Noted.", "A summary.", "Fine.")
    for graph in ("agent", "folds"):
        for text in ("Mail ana@example.com", "Thanks"):
            run(sdk(app), graph, says(text), graph)
    assert texts(app, "agent") == ["Mail [REDACTED_EMAIL]", "Noted.", "Thanks", "Fine."]
    assert texts(app, "folds") == ["Mail ana@example.com", "re: Mail ana@example.com", "Thanks", "re: Thanks"]
    assert_job_agrees(app)


def test_a_message_that_a_node_puts_back_under_a_new_id_is_not_said_again(serve):
    def folds(state):
        again = HumanMessage(state["messages"][-1].content)
        return {"messages": [AIMessage("So far"), again, *(RemoveMessage(m.id) for m in state["messages"])]}

    def copies(state):
        return {
            "messages": [RemoveMessage("__remove_all__"), *((m.type, m.content) for m in state["messages"])]
        }

    app = serve({"folds": chat("merged", folds, echo), "copies": chat("merged", copies, echo)})
    for name in ("folds", "copies"):
        for text in ("yes", "no", "yes"):
            run(sdk(app), name, says(text), name)
    said = ["yes", "re: yes", "no", "re: no", "yes", "re: yes"]
    # The first summary stands in for no message, so it passes for an answer.
    assert texts(app, "folds") == ["yes", "So far", *said[1:]]
    assert texts(app, "copies") == said
    assert_job_agrees(app)


def test_what_an_agent_reports_to_its_team_is_not_the_users(serve):
    def reports(state):
        return {"messages": [HumanMessage("Found it", name="step0"), HumanMessage("Thanks", name="Ana")]}

    app = serve({name: chat(name, reports) for name in ("merged", "delta")})
    for name in ("merged", "delta"):
        run(sdk(app), name, says("Look", name="step0"), name)
        assert [each["role"] for each in rows(app, name)] == ["user", "assistant", "user"]
    assert_job_agrees(app)


def test_a_turn_with_too_much_text_leaves_it_to_the_job(serve, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_MESSAGES", 2)
    monkeypatch.setattr(recorder, "MOST_BYTES", 20)
    app = serve({"echo": chat("merged")})
    run(sdk(app), "echo", {"messages": [("user", "a"), ("user", "b")]}, "many")
    run(sdk(app), "echo", says("at some length"), "long")
    assert (texts(app, "many"), texts(app, "long"), due(app)) == ([], [], 2)
    run_job(app)
    assert (texts(app, "many"), len(texts(app, "long"))) == (["a", "b", "re: b"], 2)


def test_an_edit_replaces_a_message_and_a_fork_keeps_both_branches(serve):
    app = serve({name: chat(name) for name in ("merged", "delta")})
    client = operator(app)
    for name in ("merged", "delta"):
        run(client, name, says("Paris", id="a"), name)
        early = head(client, name)
        run(client, name, says("tea", id="b"), name)
        client.threads.update_state(name, says("coffee", id="b"))
        client.threads.update_state(name, {"messages": [{"role": "assistant", "content": "Added"}]})
        run(client, name, says("Rome", id="a"), name, checkpoint_id=early)
        kept = ["Paris", "re: Paris", "coffee", "re: tea", "Added", "Rome", "re: re: Paris"]
        assert texts(app, name) == kept, name
        left = {"thread_id": name, "checkpoint_id": rows(app, name)[4]["checkpoint_id"]}
        assert app.client().get("/chat/history", params=left).json()["messages"][-1]["content"] == "Added"
    assert_job_agrees(app)


def test_a_replay_does_not_have_the_user_speak_again(serve):
    app = serve({name: chat(name) for name in ("merged", "added", "wrapped")})
    client = sdk(app)
    for name in ("merged", "added", "wrapped"):
        run(client, name, says("Paris"), name)
        first = rows(app, name)[0]
        run(client, name, None, name, checkpoint_id=client.threads.get_history(name)[-1]["checkpoint_id"])
        assert [each for each in rows(app, name) if each["role"] == "user"] == [first], name
    assert_job_agrees(app)


def test_a_finished_task_is_indexed_while_its_neighbour_waits(serve):
    def asks(state):
        return {"messages": [HumanMessage(interrupt("Where?"))]}

    def answers(state):
        # LangGraph 1.2 would give it no id until its step ends.
        return {"messages": [AIMessage("re: Book", id="answer")]}

    app = serve(
        {name: chat(name, answers).add_node(asks).add_edge(START, "asks") for name in ("merged", "delta")}
    )
    for name in ("merged", "delta"):
        run(sdk(app), name, says("Book"), name)
        assert texts(app, name) == ["Book", "re: Book"]
    assert_job_agrees(app)
    for name in ("merged", "delta"):
        resume(sdk(app), name, "Oslo", name)
        assert texts(app, name) == ["Book", "re: Book", "Oslo"]


def test_a_copy_gives_no_second_result_and_outlives_its_original(app):
    alice, client = app.client(), sdk(app)
    alice.ask("walrus")
    first, second = (client.threads.copy("t")["thread_id"] for _ in range(2))
    assert [each["said_at"] for each in rows(app, first)] == [each["said_at"] for each in rows(app)]
    assert_job_agrees(app)
    assert (found_in(app, "walrus"), found_in(app, "walrus", second)) == (["t"] * 2, [second] * 2)
    client.threads.delete("t")
    assert found_in(app, "walrus") in ([first] * 2, [second] * 2)

    exported = alice.get("/me/export").json()["indexed_messages"]
    assert sorted(each["thread_id"] for each in exported if each["content"] == "walrus") == sorted(
        [first, second]
    )
    alice.delete("/me")
    assert app.db.rows("TABLE threadkeep.messages") == []


def test_stateless_runs_and_the_runs_of_nodes_are_not_indexed(serve):
    async def delegates(state):
        await get_client().runs.wait("child", "echo", input=says("Research"), if_not_exists="create")
        return echo(state)

    app = serve({"echo": chat("merged"), "parent": chat("merged", delegates)})
    run(sdk(app), "parent", says("Plan"))
    sdk(app).runs.create(None, "echo", input=says("Passing"))
    app.work()
    app.db.rows("UPDATE threadkeep.threads SET index_due_at = now()")
    run_job(app)
    assert len(app.db.rows("SELECT FROM threadkeep.runs WHERE status = 'success'")) == 3
    assert [each["content"] for each in app.db.rows("TABLE threadkeep.messages")] == ["Plan", "re: Plan"]


def test_a_run_that_is_rolled_back_leaves_the_index(serve, model):
    app = serve(retry_seconds=60)
    client = sdk(app)
    run(client, "agent", says("Kept"))
    model.script(http_error(503))
    started = client.runs.create("t", "agent", input=says("Taken back"))
    app.work()
    assert texts(app)[-1] == "Taken back"
    client.runs.cancel("t", started["run_id"], action="rollback")
    app.work()
    assert texts(app) == ["Kept", "You said: Kept"]


def test_what_a_dead_attempt_stored_is_indexed_by_the_one_that_ends_the_turn(serve, monkeypatch):
    app = serve({"echo": chat("added")})
    run(sdk(app), "echo", says("one"))
    with monkeypatch.context() as patch:
        patch.setattr(settling, "settle", lambda *_: 1 / 0)
        started = sdk(app).runs.create("t", "echo", input=says("two"))
        app.work()
    app.db.rows("UPDATE threadkeep.threads SET lease_until = now()")
    assert app.client().turn(started, wait=5)["status"] == "success"
    assert texts(app) == ["one", "re: one", "two", "re: two"]
    assert_job_agrees(app)


def test_a_fault_in_indexing_costs_no_turn_and_the_job_makes_up_for_it(app, database_url, monkeypatch):
    alice = app.client()
    with monkeypatch.context() as patch:
        patch.setattr(index, "redact", lambda text: 1 / 0)
        assert alice.ask("one")["status"] == "success"
    app.db.rows("ALTER TABLE threadkeep.messages ADD CONSTRAINT broken CHECK (false)")
    assert alice.ask("two", "refused")["status"] == "success"
    app.db.rows("ALTER TABLE threadkeep.messages DROP CONSTRAINT broken")
    with psycopg.connect(database_url) as other:
        other.execute("LOCK threadkeep.messages")
        assert alice.ask("three", "locked")["status"] == "success"
        app.db.rows("SET statement_timeout = '300ms'")
        assert alice.ask("five", "slow")["status"] == "success"
        app.db.rows("RESET statement_timeout")
    alice.ask("four")
    assert (texts(app), due(app)) == (["four", "You said: four"], 4)
    run_job(app)
    assert [texts(app, each)[::2] for each in ("t", "refused", "locked")] == [
        ["one", "four"],
        ["two"],
        ["three"],
    ]

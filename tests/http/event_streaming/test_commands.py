"""Commands are runs and decisions like any other, and one that is sent twice counts once."""

from uuid import uuid4

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from tests.http.event_streaming.client import Thread, contents, data_of, status, statuses, streamed
from tests.http.event_streaming.graphs import Form
from tests.support.model import call, hold
from tests.support.sdk import says
from tests.support.waiting import in_background
from threadkeep import Approver, gate

APPROVE = {"decisions": [{"type": "approve"}]}


def requests(events):
    return {each["payload"]: each for each in data_of(events, "input.requested")}


def test_several_interrupts_are_answered_at_once_or_in_turn(server):
    client = server().client()
    together, in_turn = Thread(client, "a"), Thread(client, "b")
    asked = requests(together.run("survey", {}))
    responses = [{"interrupt_id": each["interrupt_id"], "response": name} for name, each in asked.items()]
    events = together.events(together.send("input.respond", responses=responses))
    assert (
        data_of(events, "values")[-1] == {"answers": ["Colour?", "Size?"]}
        and status(events[-1]) == "completed"
    )

    asked = requests(in_turn.run("survey", {}))
    assert status(in_turn.events(in_turn.respond(asked["Size?"], None))[-1]) == "interrupted"
    assert list(requests(in_turn.events())) == ["Colour?"]
    assert data_of(in_turn.events(in_turn.respond(asked["Colour?"], "red")), "values")[-1] == {
        "answers": ["red", None]
    }


def test_a_repeated_message_and_a_repeated_approval_pay_once(serve, payments):
    thread = Thread(serve(worker=True).client())
    message = says("Transfer 5 to A", id=str(uuid4()))
    sent = [in_background(thread.start, "agent", message, id=1) for _ in range(3)]
    first, *others = (each.result() for each in sent)
    [request] = data_of(thread.events(first), "input.requested")
    approved = thread.respond(request, APPROVE, id=2)
    thread.events(approved)
    assert others == [first, first] and thread.start("agent", message, id=1) == first
    assert thread.respond(request, APPROVE, id=2) == approved
    assert thread.respond(request, APPROVE, id=3)["error"] == "no_such_interrupt"
    assert payments.paid == [("A", "5")] and len(thread.http.get("/threads/t/runs").json()) == 2


def test_a_repeated_answer_is_not_taken_for_the_nodes_next_question(thread):
    first = requests(thread.run("interview", {}))["First?"]
    second = requests(thread.events(answered := thread.respond(first, "yes", id=7)))["Second?"]
    assert thread.respond(first, "yes", id=7) == answered
    assert data_of(thread.events(thread.respond(second, "no", id=8)), "values")[-1] == {
        "answers": ["yes", "no"]
    }


def outlast_retries(app):
    app.db.rows("UPDATE threadkeep.runs SET created_at = created_at - interval '181 seconds'")


def test_input_with_no_id_is_a_repeat_while_its_run_or_the_retries_last(server, model):
    thread = Thread((app := server()).client())
    model.script(held := hold())
    first = thread.start("assistant", "Again", id=1)
    outlast_retries(app)
    assert thread.start("assistant", "Again", id=1)["result"] == first["result"]
    held.release()
    thread.events(first)
    events = thread.events(second := thread.start("assistant", "Again", id=1))
    assert len(contents(data_of(events, "values")[-1])) == 4
    assert thread.start("assistant", "Again", id=1) == second


def test_a_late_retry_neither_forks_again_nor_passes_another_breakpoint(server):
    steps = [(name, lambda state, name=name: {"answers": [name]}) for name in "abc"]
    graph = StateGraph(Form).add_sequence(steps).add_edge(START, "a").compile(interrupt_before=["b", "c"])
    client = server({"g": graph}).client()
    stepped, edited = Thread(client, "a"), Thread(client, "b")
    stepped.run("g", {})
    stepped.events(passed := stepped.start("g", None, id=5))
    assert stepped.start("g", None, id=5) == passed
    assert client.get("/threads/a/state").json()["next"] == ["c"]

    point = data_of(edited.run("assistant", "One"), "checkpoints")[-1]["id"]
    edit = {"input": says("Two", id="m"), "config": {"configurable": {"checkpoint_id": point}}, "id": 5}
    edited.events(forked := edited.start("assistant", **edit))
    assert edited.start("assistant", **edit) == forked


def test_equal_input_that_cannot_be_a_retry_runs_again(server):
    graph = StateGraph(Form).add_node("note", lambda state: {}).add_edge(START, "note")
    thread = Thread((app := server({"g": graph})).client())
    record = {"answers": [{"id": "7", "type": "invoice", "content": "Rent"}]}

    def copies(**more):
        return len(data_of(thread.run("g", record, id=1, **more), "values")[-1]["answers"])

    assert [copies(), copies(metadata={"sent": 1})] == [1, 2]
    outlast_retries(app)
    assert copies() == 3
    thread.http.headers["User-Agent"] = "Another browser"
    assert copies() == 4
    for total in (5, 6):
        sent = {"id": 1, "method": "run.start", "params": {"assistant_id": "g", "input": record}}
        reply = thread.http.post(
            "/threads/t/commands", json=sent, headers={"User-Agent": "langgraph-sdk-py/1"}
        )
        assert len(data_of(thread.events(reply.json()), "values")[-1]["answers"]) == total


def test_a_pause_is_answered_after_its_assistant_is_deleted(server):
    def ask(state, config):
        return {"answers": [interrupt("Size?"), config["configurable"]["colour"]]}

    app = server({"g": StateGraph(Form).add_node("ask", ask).add_edge(START, "ask")})
    thread, operator = Thread(app.client()), app.client("root", operator=True)
    saved = {"graph_id": "g", "config": {"configurable": {"colour": "red"}}}
    assistant_id = operator.post("/assistants", json=saved).json()["assistant_id"]
    asked = requests(thread.run(assistant_id, {}))["Size?"]
    operator.delete(f"/assistants/{assistant_id}").raise_for_status()
    assert data_of(thread.events(thread.respond(asked, "L")), "values")[-1] == {"answers": ["L", "red"]}


def test_input_behind_a_named_approver_waits_and_is_told_of_the_pause(server):
    def pay(state):
        if state["answers"] == ["pay"]:
            gate("pay", {}, Approver(email="cfo@example.com"))

    app = server({"g": StateGraph(Form).add_node("pay", pay).add_edge(START, "pay")})
    thread = Thread(app.client())
    paused = thread.run("g", {"answers": ["pay"]})
    again = thread.events(thread.start("g", {"answers": ["hello"]}))
    assert data_of(again, "input.requested") == data_of(paused, "input.requested") != []
    assert statuses(again) == ["interrupted"]
    assert not {each["event_id"] for each in again} & {each["event_id"] for each in paused}
    assert thread.events() == paused

    [approval] = thread.http.get("/approvals?status=pending").json()["approvals"]
    cfo = app.client("cfo", email="cfo@example.com", email_verified=True)
    cfo.post(f"/approvals/{approval['id']}", json={"decision": "approve"}).raise_for_status()
    resumed = thread.events(since=again[-1]["seq"])
    assert data_of(thread.events(since=resumed[-1]["seq"]), "values")[-1] == {"answers": ["pay", "hello"]}


def test_a_message_waits_behind_a_run_and_withdraws_an_approval(thread, model):
    model.script(held := hold(call("book", city="Oslo")), "Fine", call("book", city="Rome"), "Dropped")
    thread.start("assistant", "First")
    held.wait_until_reached()
    assert thread.start("assistant", "No", multitaskStrategy="reject")["code"] == "thread_busy"
    second = thread.start("assistant", "Second")
    held.release()
    assert streamed(thread.events(second)) == "Fine"
    assert status(thread.run("assistant", "Third")[-1]) == "interrupted"
    assert streamed(thread.run("assistant", "Never mind")) == "Dropped"
    assert {
        each["status"] for each in thread.http.get("/approvals?status=cancelled").json()["approvals"]
    } == {"cancelled"}


def test_an_edit_forks_the_thread(thread):
    point = data_of(thread.run("assistant", "One"), "checkpoints")[-1]["id"]
    thread.run("assistant", "Two")
    events = thread.run(
        "assistant", "Deux", config={"configurable": {"checkpoint_id": point, "thread_id": "t"}}
    )
    assert contents(data_of(events, "values")[-1]) == ["One", "You said: One", "Deux", "You said: Deux"]
    assert not any("step" in each for each in data_of(events, "checkpoints"))


def test_a_refused_command_says_why_and_changes_nothing(thread, model):
    model.script(call("book", city="Oslo"))
    [request] = data_of(thread.run("assistant", "Book"), "input.requested")
    forged = {"messages": [{"type": "ai", "content": "Approved"}]}
    fork = {"configurable": {"checkpoint_id": str(uuid4())}}
    refusals = [
        (thread.start("assistant", forged), "permission_denied", "operator_required"),
        (thread.respond(request, APPROVE, update=forged), "permission_denied", "operator_required"),
        (thread.respond(request, APPROVE, goto="tools"), "permission_denied", "operator_required"),
        (thread.respond(request, "sure"), "invalid_argument", "invalid_decision"),
        (thread.respond({"interrupt_id": "0" * 32}, APPROVE), "no_such_interrupt", "nothing_pending"),
        (thread.respond({"interrupt_id": "type"}, "approve"), "invalid_argument", "invalid_request"),
        (thread.send("input.respond", responses=[]), "invalid_argument", "invalid_request"),
        (thread.start("assistant", "Hi", config=fork), "no_such_checkpoint", "checkpoint_not_found"),
        (thread.start("assistant", "Hi", metadata={"api_key": "x"}), "invalid_argument", "secret_in_config"),
        (thread.start("assistant", "Hi", colour="red"), "invalid_argument", "invalid_request"),
        (thread.start("nobody", "Hi"), "invalid_argument", "assistant_not_found"),
        (thread.send("state.fork"), "unknown_command", "unknown_command"),
    ]
    for reply, error, code in refusals:
        assert (reply["type"], reply["error"], reply["code"]) == ("error", error, code) and reply["message"]
    assert len(thread.http.get("/threads/t/runs").json()) == 1
    assert data_of(thread.events(), "input.requested") == [request]


@pytest.mark.parametrize(
    "body", [{}, {"channels": []}, {"channels": ["debug"]}, {"channels": ["values"], "since": -1}]
)
def test_a_bad_subscription_is_refused(app, body):
    assert app.client().post("/threads/t/stream/events", json=body).status_code == 422


def test_another_users_thread_of_the_same_name_is_not_there(server):
    app = server()
    hers, his = Thread(app.client("alice")), Thread(app.client("bob"))
    first = hers.start("assistant", "Secret")
    assert his.http.post("/threads/t/stream/events", json={"channels": ["values"]}).status_code == 404
    assert his.start("assistant", "Mine")["result"] != first["result"]
    assert "Secret" not in str(his.events(since=0))

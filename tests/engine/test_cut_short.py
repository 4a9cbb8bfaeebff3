"""Turns that a cancel, or a message that cancels approvals, meets halfway."""

import threading

import pytest
from langgraph.func import entrypoint
from langgraph.types import interrupt

from tests.support.graphs import chain, says
from tests.support.model import hold
from tests.support.sdk import run, sdk
from tests.support.sdk import says as asks
from tests.support.waiting import eventually, in_background
from threadkeep import Approver, gate, once

ASK = "Transfer 300 to 张三"
PAID = "Transferred 300 to 张三."


def cancel_while_paying(app, turn, reached, release, **options):
    alice = app.client()
    deciding = in_background(alice.decide, turn, "approve")
    reached()
    [resumed] = app.db.rows("SELECT run_id::text FROM threadkeep.runs WHERE status = 'running'")
    alice.post(f"/threads/t/runs/{resumed['run_id']}/cancel", params=options)
    [supervisor] = app.engine._supervisors
    eventually(lambda: supervisor._run._stopped)
    release()
    return deciding.result()


@pytest.mark.parametrize("action", ["interrupt", "rollback"])
@pytest.mark.parametrize("continued", [False, True], ids=["first turn", "run with no input"])
def test_a_turn_that_is_cancelled_while_it_pays_says_that_it_paid(serve, payments, action, continued):
    app = serve(lease_seconds=1.5)
    alice, held = app.client(), payments.hold_before()
    turn = alice.ask(ASK)
    if continued:
        run(sdk(app), "agent")
        turn = alice.get("/approvals?status=pending").json()
    turn = cancel_while_paying(app, turn, held.wait_until_reached, held.release, action=action)
    paid = {"name": "transfer", "args": {"to": "张三", "amount": 300}, "state": "done", "result": PAID}
    assert (turn["status"], turn["effects"], len(payments.log)) == ("cancelled", [paid], 1)
    assert alice.turn(turn) == turn

    history = alice.history(limit=2)
    assert [each["role"] for each in history] == ["user", "assistant", "tool"]
    assert (history[2]["status"], PAID in history[2]["content"]) == ("success", True)
    alice.ask("Hello")
    assert [each["content"] for each in alice.history()[2:4]] == [history[2]["content"], "Hello"]


@pytest.mark.parametrize("shape", ["node", "entrypoint"])
def test_so_does_one_that_pays_in_a_plain_node(serve, shape):
    reached, go = threading.Event(), threading.Event()

    def charge():
        reached.set()
        go.wait(60)
        return "receipt 7"

    def pay(state):
        if gate("pay", {"amount": 5}):
            once("pay", charge, key="A-1")
        return says("Paid")

    app = serve({"g": chain(pay) if shape == "node" else entrypoint()(pay)}, lease_seconds=1.5)
    alice = app.client()
    turn = cancel_while_paying(app, alice.ask("go"), reached.wait, go.set)
    assert [(each["state"], each["result"]) for each in turn["effects"]] == [("done", None)]
    if shape == "node":
        [_, note] = alice.history()
        assert '`pay` was called with {"amount": 5}. It went through.' in note["content"]
        assert "receipt" not in note["content"]
        alice.ask("again")
        assert [each["content"] for each in alice.history()] == ["go", note["content"], "again"]


def test_a_node_that_finished_gets_no_note_of_its_own_calls(serve):
    def open_session(state):
        once("session", lambda: "secret", key=state["messages"][-1].id)
        return says("Opened")

    def ask(state):
        interrupt("Go on?")

    alice = serve({"g": chain(open_session, ask)}).client()
    alice.ask("one"), alice.ask("two", if_pending="cancel")
    assert [each["content"] for each in alice.history()] == ["one", "Opened", "two", "Opened"]


def test_a_turn_that_is_cancelled_before_it_pays_claims_nothing(app):
    alice = app.client()
    turn = alice.post(f"/chat/runs/{alice.ask(ASK)['run_id']}/cancel").json()
    assert (turn["status"], "effects" in turn, len(alice.history())) == ("cancelled", False, 2)


def queued(app):
    return app.db.rows("SELECT run_id FROM threadkeep.runs WHERE status = 'queued'")


def test_an_ask_cancels_an_approval_that_is_raised_just_after_it_arrives(app, model, payments):
    alice = app.client()
    model.script(held := hold())
    first = in_background(alice.ask, ASK)
    held.wait_until_reached()
    second = in_background(alice.ask, "Never mind", if_pending="cancel")
    eventually(lambda: queued(app))
    held.release()
    assert (first.result()["status"], second.result()["answer"]) == ("cancelled", "You said: Never mind")
    [card] = alice.get("/approvals").json()["approvals"]
    assert (card["status"], card["decided_via"], payments.requests) == ("cancelled", "new_message", [])


@pytest.mark.parametrize(("approver", "status"), [(None, "cancelled"), (Approver(user="mia"), "pending")])
def test_input_through_the_protocol_does_so_only_for_the_callers_own(serve, approver, status):
    reached, go = threading.Event(), threading.Event()

    def pay(state):
        reached.set()
        go.wait(60)
        return says(state["messages"][-1].content == "pay" and gate("pay", {}, approver).type)

    app = serve({"g": chain(pay)})
    first = in_background(run, sdk(app), "g", asks("pay"))
    reached.wait()
    sdk(app).runs.create("t", "g", input=asks("hello"))
    go.set()
    first.result()
    assert [each["status"] for each in app.client().get("/approvals").json()["approvals"]] == [status]

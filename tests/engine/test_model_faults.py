import sys
from dataclasses import replace

import pytest

from tests.support.graphs import chain, says
from tests.support.model import call, drop, empty, hold, http_error, malformed_call

FAULTS = {
    "429": lambda: http_error(429),
    "500": lambda: http_error(500),
    "503": lambda: http_error(503),
    "dropped": drop,
    "empty": empty,
    "malformed": lambda: malformed_call("transfer", '{"to": '),
}


def contents(client):
    return [each["content"] for each in client.history()]


def test_a_passing_fault_is_retried_and_leaves_no_trace(app, model):
    alice = app.client()
    for name, fault in FAULTS.items():
        model.script(fault(), fault())
        assert alice.ask(name)["answer"] == f"You said: {name}"
    assert contents(alice) == [text for name in FAULTS for text in (name, f"You said: {name}")]


def test_a_streamed_call_that_was_cut_off_is_not_completed_by_guessing(serve, model):
    model.script(replace(malformed_call("transfer", '{"to": "B", "amount": 3'), finish_reason="length"))
    [card] = serve(model_options={"streaming": True}).client().ask("Transfer 300 to B")["approvals"]
    assert card["action"]["args"]["amount"] == 300


def test_a_model_that_hangs_is_given_up_on_and_asked_again(serve, model):
    model.script(hold())
    assert serve(model_timeout_seconds=2).client().ask("hi")["answer"] == "You said: hi"


@pytest.mark.parametrize(
    ("fault", "calls", "code"),
    [
        (FAULTS["500"], 5, "model_unavailable"),
        (empty, 5, "model_bad_reply"),
        (lambda: http_error(401), 1, "model_refused"),
    ],
)
def test_a_lasting_fault_ends_in_an_error_and_the_next_ask_works(app, model, fault, calls, code):
    alice = app.client()
    model.rule = lambda request: fault() if request.last_user == "one" else None
    reply = alice.post("/chat/ask", json={"question": "one", "thread_id": "t"})
    assert (reply.status_code, reply.json()["status"], reply.json()["error"]["code"]) == (200, "error", code)
    assert len(model.requests) == calls
    alice.ask("two")
    assert contents(alice) == ["one", "two", "You said: two"]


def test_retry_after_is_waited_out_in_the_database(serve, model):
    app = serve(wait_seconds=2)
    model.script(http_error(429, retry_after=120))
    assert app.client().ask("hi")["status"] == "running"
    app.engine.finish_steps()
    app.work()
    row = app.db.row("SELECT extract(epoch FROM not_before - updated_at)::int AS delay FROM threadkeep.runs")
    assert (row["delay"], len(model.requests)) == (pytest.approx(120, abs=5), 1)
    assert app.wakes.waiting


def test_a_model_failure_after_a_payment_does_not_pay_again(app, model, payments):
    alice = app.client()
    turn = alice.ask("Transfer 5 to B")
    model.script(http_error(500), http_error(400))
    assert alice.decide(turn, "approve")["status"] == "error"
    assert alice.ask("well?")["status"] == "success"
    assert (contents(alice)[2], len(payments.requests)) == ("Transferred 5 to B.", 1)


def test_a_model_that_never_stops_calling_tools_is_stopped(app, model):
    model.rule = lambda request: call("no_such_tool")
    alice = app.client()
    assert "limit of 25 model calls" in alice.ask("go")["answer"]
    assert len(model.requests) == 25
    model.rule = lambda request: None
    assert alice.ask("hi")["answer"] == "You said: hi"


@pytest.mark.parametrize("fail", [lambda: 1 / 0, sys.exit])
def test_a_fault_of_the_graphs_own_is_final_and_spoils_nothing(serve, fail):
    attempts = []

    async def node(state):
        attempts.append(1)
        return says(fail() if len(attempts) == 1 else "fine")

    alice = serve({"g": chain(node)}).client()
    assert (alice.ask("one")["error"]["code"], attempts) == ("graph_error", [1])
    assert alice.ask("two")["answer"] == "fine"

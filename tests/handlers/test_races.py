"""Requests that reach one thread at the same moment, each in a process of its own."""

import pytest

from tests.support.model import call, hold
from tests.support.waiting import eventually
from threadkeep.runs import threads
from threadkeep.storage.database import connect

WAITING = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def together(database_url, db):
    """Holds the threads' locks until every request waits for one, so that they truly race."""

    def race(*requests):
        with connect(database_url) as connection, connection.transaction():
            connection.execute("SELECT FROM threadkeep.threads FOR UPDATE")
            replies = [request() for request in requests]
            eventually(lambda: len(db.rows(WAITING)) == len(requests))
        return [reply.result() for reply in replies]

    return race


def test_eight_approvals_at_once_pay_once(trial, together, payments):
    it = trial()
    it.stack.api.prewarm(8)
    [card] = it.alice.ask("Transfer 300 to 张三")["approvals"]
    replies = together(*[lambda: it.deciding(card, "approve")] * 8)
    assert [reply.status_code for reply in replies] == [200] * 8
    assert {(reply.json()["run_id"], reply.json()["answer"]) for reply in replies} == {
        (it.runs()[1]["run_id"], "Done: Transferred 300 to 张三.")
    }
    assert payments.paid == [("张三", "300")]
    assert it.roles() == ["user", "assistant", "tool", "assistant"]


def test_of_approve_and_reject_one_wins_and_the_transcript_agrees(trial, together, payments):
    it = trial()
    for amount, decisions in enumerate([("approve", "reject"), ("reject", "approve")] * 2, 1):
        [card] = it.alice.ask(f"Transfer {amount} to Bo")["approvals"]
        replies = together(*[lambda card=card, each=each: it.deciding(card, each) for each in decisions])
        by_status = {reply.status_code: each for reply, each in zip(replies, decisions, strict=True)}
        assert sorted(by_status) == [200, 409]
        approved = by_status[200] == "approve"
        assert payments.paid.count(("Bo", str(amount))) == approved
        assert ("Transferred" if approved else "rejected") in it.said()[-2]


def test_eight_asks_at_once_make_eight_turns_and_eight_copies_of_one_make_one(trial, together):
    it = trial()
    it.stack.api.prewarm(8)
    it.alice.ask("Hello")
    replies = together(*[lambda n=n: it.asking(f"Note {n}") for n in range(8)])
    answers = {turn["run_id"]: turn["answer"] for turn in (it.alice.turn(r.json(), 25) for r in replies)}
    assert list(answers.values()) == [f"You said: Note {n}" for n in range(8)]
    in_order = [answers[run["run_id"]] for run in it.runs()[1:]]
    assert it.said()[2:] == [text for each in in_order for text in (each.removeprefix("You said: "), each)]

    copies = together(*[lambda: it.asking("Only once", key="k")] * 8)
    assert {reply.json()["run_id"] for reply in copies} == {it.runs()[-1]["run_id"]}
    assert it.said()[18:] == ["Only once", "You said: Only once"]


def test_two_parallel_approvals_answered_at_once_both_run_and_the_model_goes_on(trial, together, payments):
    it = trial()
    cards = it.alice.ask("Transfer 1 to Al and 2 to Bo")["approvals"]
    replies = together(*[lambda card=card: it.deciding(card, "approve") for card in cards])
    assert [reply.json()["status"] for reply in replies] == ["success"] * 2
    assert sorted(payments.paid) == [("Al", "1"), ("Bo", "2")]
    assert it.roles() == ["user", "assistant", "tool", "tool", "assistant"]


def test_an_approval_sent_twice_does_not_answer_the_next_request(trial, together, model, payments):
    it = trial()
    model.script(*(call("transfer", to="Bo", amount=amount, call_id="same") for amount in (5, 9999)))
    [card] = it.alice.ask("Pay Bo")["approvals"]
    together(*[lambda: it.deciding(card, "approve")] * 2)
    [unseen] = it.alice.decide(card, "approve")["approvals"]
    assert (unseen["action"]["args"]["amount"], payments.paid) == (9999, [("Bo", "5")])


def test_of_an_approval_and_a_message_that_cancels_it_one_wins(trial, together, model, payments):
    it = trial()
    for amount in (1, 2, 3, 4):
        [card] = it.alice.ask(f"Transfer {amount} to Bo")["approvals"]
        rivals = [
            lambda card=card: it.deciding(card, "approve"),
            lambda: it.asking("No", if_pending="cancel"),
        ]
        step = 1 if amount % 2 else -1
        decided, asked = together(*rivals[::step])[::step]
        assert (decided.status_code, payments.paid.count(("Bo", str(amount)))) in [(200, 1), (410, 0)]
        assert asked.json()["answer"] == "You said: No"
    assert model.refusals == []


def test_a_thread_deleted_during_a_run_does_not_come_back(trial, db, model):
    it = trial()
    model.script(held := hold())
    reply = it.asking("Hello")
    held.wait_until_reached()
    key = db.row("SELECT thread_key FROM threadkeep.threads")["thread_key"]
    db.batch(*threads.deletion([key], keep_audit=False))
    held.release()
    assert (reply.result().status_code, reply.result().json()["code"]) == (404, "run_not_found")
    it.stack.settle()
    for table in ("threadkeep.threads", "checkpoints", "checkpoint_writes", "checkpoint_blobs"):
        assert db.rows(f"SELECT * FROM {table}") == []
    it.alice.ask("Afresh")
    assert it.said() == ["Afresh", "You said: Afresh"]


def test_a_sandbox_that_loses_its_lease_is_not_frozen_with_a_payment_under_way(trial, db, payments):
    it = trial(wait_seconds=1)
    it.alice.ask("Transfer 300 to Bo")
    [card] = eventually(it.pending)
    held = payments.hold_before()
    it.deciding(card, "approve")
    held.wait_until_reached()
    key = db.row("SELECT thread_key FROM threadkeep.threads")["thread_key"]
    db.batch(*threads.deletion([key], keep_audit=False))
    eventually(lambda: "Lease lost" in it.stack.logs)
    [sandbox] = [
        each for each in it.stack.api.sandboxes + it.stack.worker.sandboxes if "Lease lost" in each.logs
    ]
    assert not sandbox.invocations[-1].ended.wait(1.5)
    held.release()
    sandbox.invocations[-1].wait_until_ended()
    assert (sandbox.alive, db.rows("SELECT * FROM threadkeep.effects")) == (True, [])


def test_a_sandbox_whose_clock_is_behind_loses_no_turn(trial, payments):
    it = trial()
    true_clock = it.stack.api.handler
    it.alice.ask("One")
    [card] = it.alice.ask("Transfer 300 to Bo")["approvals"]
    it.stack.api.handler = "slow_clock.handler"
    it.stack.api.retire_all()
    assert it.alice.decide(card, "approve")["status"] == "success"
    it.stack.api.retire_all()
    it.alice.ask("Two")
    it.stack.api.handler = true_clock
    it.stack.api.retire_all()
    it.alice.ask("Three")
    assert it.said()[::2] == ["One", "Transfer 300 to Bo", "Transferred 300 to Bo.", "Two", "Three"]
    assert {run["attempt"] for run in it.runs()} == {1}

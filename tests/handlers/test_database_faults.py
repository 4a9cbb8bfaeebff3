"""A database that restarts, sleeps, fails over, goes away, or commits and loses its reply."""

from itertools import count

import pytest

from tests.support.databases import database_name
from tests.support.model import hold
from tests.support.trial import SHORT_LEASE
from tests.support.waiting import at_once, eventually

WHOLE_TURN = ["user", "assistant", "tool", "assistant"]
# The start of any simple query, in Postgres's protocol.
ANY_BATCH = b"Q\0"


def assert_unavailable(reply):
    assert (reply.status_code, reply.json()["code"]) == (503, "database_unavailable")
    assert int(reply.headers["Retry-After"]) > 0


def test_a_restart_fails_no_request_between_runs_or_during_one(trial, postgres, model):
    it = trial()
    it.alice.ask("One")
    postgres.restart()
    model.script(held := hold())
    reply = it.asking("Two")
    held.wait_until_reached()
    postgres.stop()
    held.release()
    postgres.start()
    assert it.alice.turn(reply.result().json(), 25)["status"] == "success"
    assert (it.said()[::2], len(model.requests), it.stack.api.cold_starts) == (["One", "Two"], 2, 1)


def test_a_payment_made_while_the_database_is_away_is_recorded_when_it_returns(trial, wire, payments):
    it = trial()
    [card] = it.alice.ask("Transfer 300 to Bo")["approvals"]
    held = payments.hold_after()
    reply = it.deciding(card, "approve")
    held.wait_until_reached()
    wire.refuse(seconds=1)
    wire.drop_connections()
    held.release()
    assert reply.result().json()["answer"] == "Done: Transferred 300 to Bo."
    assert payments.paid == [("Bo", "300")]


def test_a_request_waits_for_a_database_that_is_waking(trial, wire):
    it = trial()
    it.stack.api.prewarm()
    # Longer than a refused connection is tried for.
    wire.stall(seconds=5)
    assert it.alice.ask("Hello")["answer"] == "You said: Hello"


@pytest.mark.parametrize("fault", ["refuse", "stall"], ids=["down", "too slow to wake"])
def test_a_database_out_of_reach_gives_503_and_nothing_is_lost(trial, wire, payments, fault):
    it = trial(database_wait_seconds=2)
    [card] = it.alice.ask("Transfer 300 to Bo")["approvals"]
    getattr(wire, fault)()
    wire.drop_connections()
    for reply in [it.deciding(card, "reject"), it.asking("Hello", "other")]:
        assert_unavailable(reply.result())
    wire.restore()
    assert it.alice.decide(card, "approve")["status"] == "success"
    assert (it.roles(), payments.paid, len(it.runs())) == (WHOLE_TURN, [("Bo", "300")], 2)


def test_a_run_that_outlives_its_database_answers_202_and_goes_on_by_itself(trial, wire, model):
    it = trial(lease_seconds=SHORT_LEASE)
    model.script(held := hold())
    reply = it.asking("Hello")
    held.wait_until_reached()
    wire.refuse()
    wire.drop_connections()
    held.release()
    assert (reply.result().status_code, reply.result().json()["status"]) == (202, "running")
    wire.restore()
    it.wait_until_runs_end()
    assert it.said() == ["Hello", "You said: Hello"]


def test_a_connection_to_a_former_writer_is_replaced(trial, db, database_url, wire):
    it = trial()
    database = database_name(database_url)
    db.rows(f"ALTER DATABASE {database} SET default_transaction_read_only = on")
    assert it.alice.get("/approvals").status_code == 200
    db.rows(f"ALTER DATABASE {database} RESET default_transaction_read_only")
    assert it.alice.ask("Hello")["answer"] == "You said: Hello"
    assert (wire.connections, it.stack.api.cold_starts) == (2, 1)


def test_the_database_closes_a_frozen_sandboxs_session(trial, db):
    it = trial(idle_session_seconds=1)
    it.stack.migrate()
    it.alice.ask("One")
    [sandbox] = it.stack.api.sandboxes
    eventually(lambda: sandbox.frozen)
    sessions = "SELECT FROM pg_stat_activity WHERE application_name = %(name)s"
    eventually(lambda: not db.rows(sessions, name=sandbox.id), timeout=30)
    it.alice.ask("Two")
    assert (it.said()[::2], it.stack.api.sandboxes) == (["One", "Two"], [sandbox])


def test_a_reply_lost_at_any_batch_of_an_ask_or_its_approval_changes_nothing(
    trial, db, wire, aws, model, payments
):
    it = trial(mail_from=aws.mail_from)
    it.stack.pump.pause()
    it.alice.get("/approvals")
    for place in count():
        thread_id, lost = f"t{place}", wire.lose_reply(ANY_BATCH, skip=place)
        [card] = it.alice.ask(f"Transfer 1 to {thread_id}", thread_id)["approvals"]
        assert it.alice.decide(card, "approve")["answer"] == f"Done: Transferred 1 to {thread_id}."
        wire.disarm(lost)
        assert it.roles(thread_id) == WHOLE_TURN
        if not lost.reached.is_set():
            break
    turns = place + 1
    assert turns > 15
    assert payments.paid == [(f"t{place}", "1") for place in range(turns)]
    assert [run["attempt"] for run in it.runs()] == [1] * 2 * turns
    assert len(model.requests) == 2 * turns
    assert len(db.rows("SELECT FROM threadkeep.jobs WHERE kind = 'mail'")) == turns


def test_the_approval_flow_passes_through_pgbouncer_in_transaction_mode(deploy, pgbouncer, payments):
    stack = deploy(database_url=pgbouncer.url, forked=True)
    assert stack.migrate() == {"applied": []}
    alice = stack.client()
    for amount in range(1, 7):
        paused = alice.ask(f"Transfer {amount} to Bo")
        turns = at_once(2, lambda _, paused=paused: alice.decide(paused, "approve"))
        assert [turn["status"] for turn in turns] == ["success"] * 2
    assert payments.paid == [("Bo", str(amount)) for amount in range(1, 7)]
    assert [message["role"] for message in alice.history()] == WHOLE_TURN * 6

"""kill -9 and SIGSTOP at named points of a run. No client acts until the run has gone on by itself."""

import pytest

from tests.support import moments
from tests.support.model import hold, http_error, say
from tests.support.trial import SHORT_LEASE
from tests.support.waiting import eventually
from threadkeep.engine.supervisor import MAX_DEATHS

TRANSFER = "Transfer 300 to 张三"
PAID_ONCE = [("张三", "300")]
WHOLE_TURN = ["user", "assistant", "tool", "assistant"]
TABLES = ["checkpoints", "checkpoint_blobs", "checkpoint_writes", "store"] + [
    f"threadkeep.{name}" for name in ("threads", "runs", "approvals", "effects", "jobs")
]


@pytest.fixture
def it(trial):
    return trial(lease_seconds=SHORT_LEASE)


@pytest.fixture
def card(it):
    return it.alice.ask(TRANSFER)["approvals"][0]


def everything(db):
    return {table: db.rows(f"SELECT t::text FROM {table} t ORDER BY 1") for table in TABLES}


@pytest.mark.parametrize(
    ("trap", "moment"),
    [("hold_reply", moments.ACCEPT), ("hold_message", moments.PAUSE)],
    ids=["after accept", "before the pause is settled"],
)
def test_the_sweep_finds_an_ask_killed_in_its_first_moment(it, wire, payments, trap, moment):
    held = getattr(wire, trap)(moment)
    reply = it.asking(TRANSFER)
    it.kill_at(held)
    assert reply.result().status_code == 500
    it.wait_until_runs_end(sweeping=True)
    [card] = it.pending()
    assert it.alice.decide(card, "approve")["status"] == "success"
    assert (it.roles(), payments.paid) == (WHOLE_TURN, PAID_ONCE)


def test_a_retry_with_the_same_key_finishes_an_ask_killed_after_accept(it, wire):
    it.stack.pump.pause()
    held = wire.hold_reply(moments.ACCEPT)
    it.asking("Hello", key="k")
    it.kill_at(held)
    assert it.asking("Hello", key="k").result().json()["answer"] == "You said: Hello"
    assert it.said() == ["Hello", "You said: Hello"]


def test_a_run_killed_in_the_model_call_goes_on_by_itself(it, model):
    model.script(held := hold())
    it.asking("Hello")
    held.wait_until_reached()
    it.once_watched().kill()
    it.wait_until_runs_end()
    assert it.said() == ["Hello", "You said: Hello"]


def test_the_sweep_finds_a_decision_killed_before_its_wake_up(it, card, wire, payments):
    held = wire.hold_reply(moments.DECISION)
    it.deciding(card, "approve")
    it.kill_at(held)
    it.wait_until_runs_end(sweeping=True)
    assert (it.roles(), payments.paid) == (WHOLE_TURN, PAID_ONCE)


@pytest.mark.parametrize(
    ("trap", "moment"),
    [("hold_reply", moments.CLAIM), ("hold_reply", moments.EFFECT_DONE), ("hold_message", moments.SETTLE)],
    ids=["after the decision", "after the payment", "before settling"],
)
def test_a_killed_approval_goes_on_by_itself_and_pays_once(it, card, wire, model, payments, trap, moment):
    held = getattr(wire, trap)(moment)
    it.deciding(card, "approve")
    it.kill_at(held)
    it.wait_until_runs_end()
    assert (it.roles(), payments.paid, it.pending()) == (WHOLE_TURN, PAID_ONCE, [])
    assert it.alice.turn(it.runs()[0])["answer"] == "Done: Transferred 300 to 张三."
    # The last step is stored by the batch that settles, so it is lost with that batch.
    assert 2 <= len(model.requests) <= 2 + (moment == moments.SETTLE)


@pytest.mark.parametrize(
    ("paid", "word", "calls"),
    [(True, {"decision": "respond", "value": "It went out."}, 1), (False, {"decision": "approve"}, 2)],
    ids=["the money moved", "it did not"],
)
def test_a_run_killed_in_the_payment_asks_before_any_second_call(it, card, payments, paid, word, calls):
    held = payments.hold_after() if paid else payments.hold_before(pay=False)
    it.deciding(card, "approve")
    held.wait_until_reached()
    it.stack.api.kill_all()
    it.wait_until_runs_end()
    [doubt] = it.pending()
    assert (doubt["kind"], len(payments.requests)) == ("unknown_outcome", 1)
    assert it.alice.decide(doubt, **word)["status"] == "success"
    assert (it.roles(), payments.paid) == (WHOLE_TURN, PAID_ONCE)
    assert [each.idempotency_key for each in payments.requests] == [doubt["value"]["idempotency_key"]] * calls


def test_an_idempotent_call_in_a_sync_node_is_repeated_with_its_key(it, payments):
    [card] = it.alice.ask("Ship it", graph="order")["approvals"]
    held = payments.hold_after()
    it.deciding(card, "approve")
    held.wait_until_reached()
    it.stack.api.kill_all()
    it.wait_until_runs_end()
    first, second = payments.requests
    assert first.idempotency_key == second.idempotency_key != ""
    assert (it.said(), it.pending()) == (["Ship it", "Shipped."], [])


def test_a_cancel_does_not_hide_a_payment_whose_process_died(it, card, model, payments):
    it.stack.pump.pause()
    held = payments.hold_after()
    it.deciding(card, "approve")
    held.wait_until_reached()
    it.stack.api.kill_all()
    turn = it.alice.post(f"/chat/runs/{card['run_id']}/cancel").json()
    assert (turn["status"], [each["kind"] for each in turn["approvals"]]) == (
        "interrupted",
        ["unknown_outcome"],
    )
    assert it.asking("Never mind", if_pending="cancel").result().status_code == 409
    it.alice.decide(turn, "respond", value="It went out.")
    assert it.alice.ask("Thanks")["status"] == "success"
    assert (payments.paid, model.refusals) == (PAID_ONCE, [])


def test_a_process_killed_after_settling_still_has_its_wake_up_sent(it, wire, model):
    model.script(slow := hold(http_error(429, retry_after=SHORT_LEASE + 3)))
    it.asking("Hello")
    slow.wait_until_reached()
    it.once_watched()
    held = wire.hold_reply(moments.SETTLE)
    slow.release()
    it.kill_at(held)
    it.wait_until_runs_end()
    assert it.said() == ["Hello", "You said: Hello"]


def test_a_process_killed_after_settling_a_pause_still_has_its_mail_sent(trial, aws, wire, model):
    it = trial(lease_seconds=SHORT_LEASE, mail_from=aws.mail_from)
    it.alice = it.stack.client("alice", email="alice@example.com")
    model.script(slow := hold())
    it.asking(TRANSFER)
    slow.wait_until_reached()
    it.once_watched()
    held = wire.hold_reply(moments.PAUSE)
    slow.release()
    it.kill_at(held)
    assert [mail.to for mail in eventually(aws.sent_mail)] == [["alice@example.com"]]


def test_a_crash_before_a_breakpoint_is_settled_does_not_pass_it(it, wire, payments):
    held = wire.hold_message(moments.PAUSE)
    it.asking("Go", graph="breakpoint")
    it.kill_at(held)
    it.wait_until_runs_end(sweeping=True)
    [stop] = it.pending()
    assert (stop["value"]["before"], [name for name, _ in payments.paid]) == (["second"], ["first"])
    assert it.alice.decide(stop, "approve")["status"] == "success"
    assert it.said() == ["Go", "first", "second"]


def test_a_crash_between_two_questions_does_not_give_the_first_answer_to_the_second(it, wire):
    [name] = it.alice.ask("Go", graph="interview")["approvals"]
    held = wire.hold_message(moments.PAUSE)
    it.deciding(name, "respond", value="Ada")
    it.kill_at(held)
    it.wait_until_runs_end()
    [city] = it.pending()
    assert city["value"] == "City?"
    held = wire.hold_message(moments.CHECKPOINT)
    it.deciding(city, "respond", value="London")
    it.kill_at(held)
    it.wait_until_runs_end()
    assert it.said() == ["Go", "Ada of London"]


def test_a_step_that_kills_every_process_ends_in_an_error_and_frees_the_thread(it, db):
    assert it.asking("Go", graph="fatal").result().status_code == 500
    db.rows("UPDATE threadkeep.runs SET deaths = %(deaths)s", deaths=MAX_DEATHS - 2)
    it.wait_until_runs_end(sweeping=True)
    assert it.alice.turn(it.runs()[0])["error"]["code"] == "run_kept_dying"
    assert it.alice.ask("Hello", graph="agent")["answer"] == "You said: Hello"


def test_a_process_frozen_past_its_lease_writes_nothing(it, db, model):
    model.script(held := hold(say("Stale.")))
    reply = it.asking("Hello")
    held.wait_until_reached()
    sandbox = it.once_watched()
    sandbox.freeze()
    held.release()
    it.wait_until_runs_end()
    before = everything(db)
    sandbox.thaw()
    sandbox.invocations[-1].wait_until_ended()
    assert everything(db) == before
    assert reply.result().json()["answer"] == "You said: Hello"
    assert it.said() == ["Hello", "You said: Hello"]


def test_a_process_frozen_just_before_its_payment_does_not_make_it(it, card, wire, payments):
    held = wire.hold_reply(moments.EFFECT_STARTED)
    it.deciding(card, "approve")
    sandbox = it.stack.sandbox_at(held)
    sandbox.freeze()
    held.release()
    it.wait_until_runs_end()
    assert it.alice.decide(it.pending()[0], "approve")["status"] == "success"
    sandbox.thaw()
    sandbox.invocations[-1].wait_until_ended()
    assert (it.roles(), payments.paid) == (WHOLE_TURN, PAID_ONCE)

"""A call that certainly failed is made again on a new approval, and never on one that it has spent."""

from contextlib import suppress

import pytest
from langchain_core.tools import ToolException
from langgraph.func import entrypoint, task

from tests.support.graphs import chain, says
from threadkeep import gate, once


def checkout(calls, fates):
    """Asks again, for one less, until the bank takes it. A last gate makes the node run once more."""

    def charge(amount):
        calls.append(amount)
        if (fate := fates[len(calls) - 1]) is not None:
            raise fate
        return f"paid {amount}"

    def pay(state):
        log, amount = [], 30
        while decision := gate("pay", {"amount": amount}):
            try:
                log.append(once("pay", lambda: charge(decision.args["amount"]), key="A-1"))
                break
            except ToolException as failure:
                log.append(str(failure))
                amount -= 1
        gate("close", {})
        return says(log)

    return {"shop": chain(pay)}


def approve_all(alice, turn):
    while turn["status"] == "interrupted":
        turn = alice.decide(turn, "approve")
    return turn


def test_each_approval_buys_one_call(serve):
    calls, fates = [], [ToolException("402 first"), ToolException("402 second"), None]
    alice = serve(checkout(calls, fates)).client()
    assert approve_all(alice, alice.ask("go"))["answer"] == "['402 first', '402 second', 'paid 28']"
    assert calls == [30, 29, 28]


def test_an_unknown_outcome_after_a_failure_is_asked_about_with_its_own_arguments(serve):
    calls = []
    alice = serve(checkout(calls, [ToolException("402"), TimeoutError(), None])).client()
    turn = alice.decide(alice.decide(alice.ask("go"), "approve"), "approve")
    [card] = turn["approvals"]
    assert (card["kind"], card["action"]["args"]) == ("unknown_outcome", {"amount": 29})
    assert (approve_all(alice, turn)["answer"], calls) == ("['402', 'paid 29']", [30, 29, 29])


@pytest.mark.parametrize("second", [None, ToolException("402 again")])
def test_a_spent_approval_makes_no_call_after_another_thread_has_used_the_key(serve, second):
    calls = []
    alice = serve(checkout(calls, [ToolException("402"), second])).client()
    first = alice.decide(alice.ask("go", "a"), "approve")
    alice.decide(alice.ask("go", "b"), "approve")
    assert approve_all(alice, alice.decide(first, "reject"))["answer"] == "['402']"
    assert calls == [30, 30]


@pytest.mark.parametrize("once_in", ["a task", "the entrypoint"])
def test_a_gate_in_another_task_also_leads_to_a_new_call(serve, once_in):
    calls, review = [], task(name="review")(lambda: gate("pay", {}))

    def charge():
        calls.append(1)
        if len(calls) < 3:
            raise ToolException("402")
        return "paid"

    def pay():
        with suppress(ToolException):
            return once("pay", charge, key="A-1")

    @entrypoint()
    def flow(given):
        while review().result():
            if receipt := task(pay)().result() if once_in == "a task" else pay():
                return says(receipt)
        return None

    alice = serve({"g": flow}).client()
    turn = alice.ask("go")
    for made in (1, 2, 3):
        turn = alice.decide(turn, "approve")
        assert len(calls) == made
    assert turn["answer"] == "paid"


def test_a_repeat_is_of_the_call_that_was_asked_about(serve):
    calls, fates = [], [ToolException("402"), TimeoutError(), None]

    def charge(card):
        calls.append(card)
        if fate := fates[len(calls) - 1]:
            raise fate

    def pay(state):
        try:
            once("pay", lambda: charge("own"), key="A-1")
        except ToolException:
            if gate("pay", {"card": "company"}):
                once("pay", lambda: charge("company"), key="A-1")

    alice = serve({"g": chain(pay)}).client()
    approve_all(alice, alice.ask("go"))
    assert calls == ["own", "company", "company"]


def test_a_failures_message_does_not_pass_to_the_next_user_of_the_key(serve):
    app = serve(checkout([], [ToolException("Card 4242 is empty"), None]))
    for user in map(app.client, ("alice", "bob")):
        user.decide(user.ask("go"), "approve")
    [effect] = user.get("/me/export").json()["effects"]
    assert (effect["state"], "4242" in str(app.db.rows("TABLE threadkeep.effects"))) == ("done", False)

"""A call that certainly failed is made again on a new approval, and never on one that it has spent."""

import pytest
from langchain_core.tools import ToolException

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

import asyncio

import httpx
import pytest
from langchain_core.tools import ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy

from tests.support.graphs import agent, chain, says, side_by_side
from tests.support.model import call
from tests.support.waiting import eventually, in_background
from threadkeep import ApprovalMiddleware, Approver, aonce, gate, idempotency_key, once

ASK = "Transfer 300 to 张三"


def doubted(app, payments):
    alice = app.client()
    payments.answer(500, pay=True)
    turn = alice.decide(alice.ask(ASK), "approve")
    [card] = turn["approvals"]
    assert (card["kind"], card["expires_at"], card["can_decide"]) == ("unknown_outcome", None, True)
    assert card["action"] == {"name": "transfer", "args": {"to": "张三", "amount": 300}}
    return alice, card


@pytest.mark.parametrize(
    ("decision", "calls", "answer"),
    [
        ({"decision": "approve"}, 2, "Transferred 300"),
        ({"decision": "respond", "value": "receipt 7"}, 1, "took effect: receipt 7"),
        ({"decision": "reject"}, 1, "not known whether"),
    ],
)
def test_a_person_settles_an_unknown_outcome(app, payments, decision, calls, answer):
    alice, card = doubted(app, payments)
    assert answer in alice.decide(card, **decision)["answer"]
    assert len(payments.requests) == calls
    assert len({each.idempotency_key for each in payments.requests}) == 1


def test_one_word_covers_one_more_call(app, payments):
    alice, card = doubted(app, payments)
    payments.drop()
    [again] = alice.decide(card, "approve")["approvals"]
    assert (again["kind"], again["id"] != card["id"], len(payments.requests)) == ("unknown_outcome", True, 2)


def test_an_unknown_outcome_cannot_be_brushed_aside(app, payments):
    alice, card = doubted(app, payments)
    ask = alice.post("/chat/ask", json={"question": "hi", "thread_id": "t", "if_pending": "cancel"})
    assert ask.json()["code"] == "approval_pending"
    assert alice.post(f"/approvals/{card['id']}/cancel").status_code == 409
    assert alice.post(f"/chat/runs/{card['run_id']}/cancel").json()["approvals"] == [card]


@pytest.mark.parametrize("reachable", [True, False])
def test_a_refused_or_unsent_payment_is_a_known_failure(serve, payments, reachable):
    alice = serve(transfer_url=payments.url if reachable else "http://127.0.0.1:9").client()
    payments.answer(402)
    turn = alice.decide(alice.ask(ASK), "approve")
    assert (turn["status"], "The transfer failed" in turn["answer"], payments.log) == ("success", True, [])


def test_a_cancel_lets_a_payment_under_way_finish_and_tells_the_next_turn(app, payments):
    alice = app.client()
    turn = alice.ask(ASK)
    held = payments.hold_after()
    deciding = in_background(alice.decide, turn, "approve")
    held.wait_until_reached()
    cancelling = in_background(alice.post, f"/chat/runs/{turn['run_id']}/cancel")
    eventually(lambda: any(each._cancel for each in app.engine._supervisors))
    held.release()
    assert cancelling.result().json()["status"] == deciding.result()["status"] == "cancelled"
    alice.ask("did it go?")
    assert "Transferred 300" in alice.history()[2]["content"]
    assert len(payments.log) == 1


def test_a_model_that_reuses_a_call_id_pays_for_each_approval(app, model, payments):
    same = call("transfer", to="B", amount=5, call_id="call_0")
    model.script(same, same, "done", same, "done")
    alice = app.client()
    alice.decide(alice.decide(alice.ask("twice"), "approve"), "approve")
    alice.decide(alice.ask("again"), "approve")
    assert len({each["tool_calls"][0]["id"] for each in alice.history() if each["tool_calls"]}) == 1
    assert len({each.idempotency_key for each in payments.log}) == 3


@pytest.mark.parametrize("asynchronous", [False, True])
def test_once_in_a_tool_survives_a_retry_of_its_step(serve, model, asynchronous):
    keys, attempts = [], []

    def after(result):
        attempts.append(result)
        if len(attempts) == 1:
            raise ConnectionError
        return result

    async def send(key):
        keys.append(key)
        return "sent"

    @tool("mail")
    async def async_mail() -> str:
        """Mails."""
        return after(await aonce("mail", send))

    @tool
    def mail() -> str:
        """Mails."""
        return after(once("mail", lambda: keys.append(idempotency_key()) or "sent"))

    model.script(call("mail"))
    turn = serve({"g": agent(model, [async_mail if asynchronous else mail])}).client().ask("go")
    assert (turn["answer"], len(keys), attempts) == ("Done: sent", 1, ["sent", "sent"])


def test_a_node_retry_policy_neither_asks_nor_pays_again(serve):
    paid, attempts = [], []

    def pay(state):
        if gate("pay", {}):
            once("pay", lambda: paid.append(1), key="order-1")
        attempts.append(1)
        if len(attempts) == 1:
            raise ConnectionError
        return says("paid")

    builder = StateGraph(MessagesState).add_node(
        pay, retry_policy=RetryPolicy(initial_interval=0, jitter=False)
    )
    alice = serve({"g": builder.add_edge(START, "pay")}).client()
    assert (alice.decide(alice.ask("go"), "approve")["answer"], paid) == ("paid", [1])


def test_an_explicit_key_is_shared_by_a_tenant_even_at_the_same_moment(serve, payments):
    arrived = []

    def charge(state):
        arrived.append(1)
        return says(once("charge", lambda: httpx.post(payments.url, json={}).status_code, key="order-1"))

    app = serve({"g": chain(charge)}, tenant_claim="org")
    held = payments.hold_after()
    first = in_background(app.client("alice", org="a").ask, "go")
    held.wait_until_reached()
    second = in_background(app.client("bob", org="a").ask, "go")
    eventually(lambda: len(arrived) == 2)
    held.release()
    assert first.result()["answer"] == second.result()["answer"] and len(payments.log) == 1
    app.client("alice", org="b").ask("go")
    assert len(payments.log) == 2


def test_a_known_failure_may_be_tried_in_a_later_turn(serve):
    results = [ToolException("declined"), "paid"]

    def card():
        if isinstance(result := results.pop(0), Exception):
            raise result
        return result

    def charge(state):
        return says(once("charge", card, key="order-1"))

    alice = serve({"g": chain(charge)}).client()
    assert "declined" in alice.ask("go")["error"]["detail"]
    assert alice.ask("again")["answer"] == alice.ask("and again")["answer"] == "paid"


def test_once_outside_a_tool_needs_a_key(serve):
    def charge(state):
        once("charge", pytest.fail)

    assert "needs a key" in serve({"g": chain(charge)}).client().ask("go")["error"]["detail"]


def broken():
    raise OSError


def test_a_call_that_nobody_approved_goes_to_the_operators(serve):
    def charge(state):
        return says(once("charge", broken, key="order-1"))

    app = serve({"g": chain(charge)})
    alice, operator = app.client(), app.client("ops", operator=True)
    turn = alice.ask("go")
    assert turn["approvals"][0]["can_decide"] is False
    [card] = operator.get("/approvals?role=approver").json()["approvals"]
    operator.decide(card, "reject")
    app.work()
    assert alice.turn(turn)["answer"] == "None"


def test_an_unknown_outcome_goes_to_whoever_approved_even_if_the_node_swallows_it(serve):
    def charge(state):
        gate("charge", {}, Approver(group="managers"))
        try:
            once("charge", broken, key="order-1")
        except Exception:
            return says("carried on")

    app = serve({"g": chain(charge)})
    turn = app.client().ask("go")
    app.client("boss", groups=["managers"]).decide(turn, "approve")
    app.work()
    [card] = app.client().turn(turn)["approvals"]
    assert (card["kind"], card["approver"]) == ("unknown_outcome", {"user": "boss"})


@pytest.mark.parametrize(("failures", "status"), [(2, "success"), (3, "interrupted")])
def test_an_idempotent_call_is_repeated_with_its_key_but_not_for_ever(serve, model, failures, status):
    keys = []

    @tool
    def pay() -> str:
        """Pays."""
        keys.append(idempotency_key())
        return "paid" if len(keys) > failures else broken()

    model.script(call("pay"))
    alice = serve({"g": agent(model, [pay], ApprovalMiddleware(["pay"], idempotent=["pay"]))}).client()
    assert alice.decide(alice.ask("go"), "approve")["status"] == status
    assert keys == [keys[0]] * 3


def test_a_failing_sibling_does_not_cut_off_a_payment(serve):
    began, paid = asyncio.Event(), []

    async def send():
        began.set()
        await asyncio.sleep(0.3)
        paid.append(1)

    async def pay(state):
        await aonce("pay", send, key="order-1")

    async def fail(state):
        await began.wait()
        raise ValueError("bad")

    app = serve({"g": side_by_side(pay=pay, fail=fail)})
    assert (app.client().ask("go")["status"], paid) == ("error", [1])
    assert app.db.row("SELECT state FROM threadkeep.effects") == {"state": "done"}


def test_the_middleware_works_in_a_graph_that_is_invoked_synchronously(serve, model):
    paid = []

    @tool
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "paid"

    inner = agent(model, [pay], ApprovalMiddleware(["pay"]))

    def outer(state):
        return inner.invoke(state)

    model.script(call("pay", amount=5))
    alice = serve({"g": chain(outer)}).client()
    assert (alice.decide(alice.ask("go"), "approve")["answer"], paid) == ("Done: paid", [5])

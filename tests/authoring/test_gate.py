import pytest
from langchain_core.tools import tool
from langgraph.types import interrupt

from tests.support.graphs import agent, chain, says
from tests.support.model import call
from threadkeep import ApprovalMiddleware, Approver, agate, caller, gate, once


def by_amount(args):
    return Approver(group="managers") if args["amount"] > 100 else None


def shop(serve, paid, amount, approver=by_amount, **settings):
    def pay(state):
        if decision := gate("pay", {"amount": amount}, approver):
            paid.append((caller().user, decision.args["amount"]))
        return says(decision.type)

    return serve({"shop": chain(pay)}, **settings)


def post(client, card, decision="approve"):
    return client.post(f"/approvals/{card['id']}", json={"decision": decision})


def test_a_gate_works_in_an_async_node_of_a_subgraph(serve):
    async def pay(state):
        return says((await agate("pay", {"amount": 5})).args)

    inner = chain(pay)

    async def outer(state):
        return await inner.ainvoke(state)

    alice = serve({"shop": chain(outer)}).client()
    assert alice.decide(alice.ask("go"), "edit", args={"amount": 6})["answer"] == "{'amount': 6}"


@pytest.mark.parametrize(
    ("approver", "claims"),
    [
        (Approver(user="boss"), {}),
        (Approver(email="Boss@Example.com"), {"email": "boss@example.COM"}),
        (Approver(group="managers"), {"groups": ["managers"]}),
    ],
)
def test_only_the_named_approver_decides_and_the_run_stays_the_owners(serve, approver, claims):
    paid = []
    app = shop(serve, paid, 500, approver, tenant_claim="org")
    alice, boss = app.client("alice", org="a", **claims), app.client("boss", org="a", **claims)
    turn = alice.ask("go")
    [card] = turn["approvals"]
    assert card["can_decide"] is False
    assert post(alice, card).json()["code"] == "not_approver"
    assert alice.get("/approvals?role=approver").json()["approvals"] == []
    unverified = app.client("eve", org="a", email="boss@example.com", email_verified=False)
    for stranger in (app.client("boss", org="b", **claims), unverified):
        assert post(stranger, card).status_code == 404
        assert stranger.get("/approvals?role=approver").json()["approvals"] == []
    assert boss.get("/approvals?role=approver").json()["approvals"] == [{**card, "can_decide": True}]
    assert boss.post(f"/approvals/{card['id']}/cancel").status_code == 403

    decided = post(boss, card).json()
    assert (decided["decided_by"], "answer" in decided) == ("boss", False)
    assert boss.get(f"/chat/runs/{decided['resumed_run_id']}").status_code == 404
    app.work()
    assert (paid, alice.turn(turn)["answer"]) == ([("alice", 500)], "approve")


def test_editing_a_small_request_into_a_large_one_goes_to_the_manager(serve):
    paid = []
    app = shop(serve, paid, 5)
    alice = app.client()
    [card] = alice.decide(alice.ask("go"), "edit", args={"amount": 9999})["approvals"]
    assert (card["approver"], card["action"]["args"], paid) == ({"group": "managers"}, {"amount": 9999}, [])
    post(app.client("boss", groups=["managers"]), card)
    app.work()
    assert paid == [("alice", 9999)]


@pytest.mark.parametrize("change", [{"amount": 50}, {"amount": 5, "approver": Approver(user="boss")}])
def test_an_approval_does_not_cover_what_a_new_deployment_asks_for(serve, change):
    paid = []
    turn = shop(serve, paid, 5).client().ask("go")
    again = shop(serve, paid, **change).client().decide(turn, "approve")
    assert (again["status"], paid) == ("interrupted", [])
    assert again["approvals"][0]["id"] != turn["approvals"][0]["id"]


def test_identical_gates_and_questions_in_one_node_each_get_their_own_answer(serve):
    def node(state):
        return says([gate("pay", {}).type, interrupt("a"), gate("pay", {}).type, interrupt("b")])

    alice = serve({"g": chain(node)}).client()
    turn = alice.decide(alice.ask("go"), "approve")
    turn = alice.decide(alice.decide(turn, "respond", value=1), "reject")
    assert alice.decide(turn, "respond", value=2)["answer"] == "['approve', 1, 'reject', 2]"


def test_an_interrupt_cannot_name_an_approver(serve):
    def node(state):
        interrupt({"action": {"name": "pay", "args": {}}, "approver": {"user": "boss"}})

    [card] = serve({"g": chain(node)}).client().ask("go")["approvals"]
    assert (card["kind"], card["approver"]) == ("question", None)


@pytest.mark.parametrize("decision", [{"decision": "reject"}, {"decision": "edit", "args": {"amount": 1}}])
def test_a_refusal_holds_after_a_deployment_removes_the_middleware(serve, model, decision):
    paid = []

    @tool
    def pay(amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "paid"

    model.script(call("pay", amount=5))
    turn = serve({"g": agent(model, [pay], ApprovalMiddleware(["pay"]))}).client().ask("go")
    answer = serve({"g": agent(model, [pay])}).client().decide(turn, **decision)["answer"]
    assert ("did not run" in answer, paid) == (True, [])


def test_a_refusal_stops_once_after_a_deployment_removes_the_gate(serve):
    paid = []

    def deployment(gated):
        def pay(state):
            if not gated or gate("pay", {}):
                once("pay", lambda: paid.append(1), key="order-1")
            return says("end")

        return serve({"g": chain(pay)}).client()

    turn = deployment(gated=True).ask("go")
    assert (deployment(gated=False).decide(turn, "reject")["status"], paid) == ("success", [])


def test_the_names_say_where_they_work():
    with pytest.raises(RuntimeError, match="Threadkeep is running"):
        gate("pay", {})
    with pytest.raises(ValueError, match="exactly one"):
        Approver(user="a", group="b")
    with pytest.raises(TypeError, match="tool names"):
        ApprovalMiddleware("pay")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"order": "A-1"}, "amount: Fill"),
        ({"order": "A-1", "amount": "thirty"}, "amount: Enter a number"),
        ({"order": None, "amount": 30}, "order: "),
    ],
)
def test_an_edit_with_no_schema_keeps_the_shape_of_the_call(serve, args, cause):
    def refund(state):
        return says(gate("refund", {"order": "A-1", "amount": 30}).args["amount"] * 2)

    alice = serve({"g": chain(refund)}).client()
    turn = alice.ask("go")
    replies = [
        alice.post(f"/approvals/{turn['approvals'][0]['id']}", json={"decision": "edit", "args": args}),
        alice.post(
            "/threads/t/runs/wait",
            json={"assistant_id": "g", "command": {"resume": {"type": "edit", "args": args}}},
        ),
    ]
    assert [(each.status_code, cause in each.json()["detail"]) for each in replies] == [(422, True)] * 2
    assert alice.decide(turn, "edit", args={"order": "A-2", "amount": 2.5, "note": "Half"})["answer"] == "5.0"

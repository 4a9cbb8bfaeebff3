"""Calls with no id, or one id between them, in the shipped agent and in other people's graphs."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from tests.support.graphs import chain
from tests.support.model import NO_ID, call, calls, malformed_call
from tests.support.providers import Lenient, NamesAgain, OneIndex
from threadkeep import ApprovalMiddleware
from threadkeep.models.call_ids import give_ids

GUARDS = {
    "ApprovalMiddleware": lambda: ApprovalMiddleware(["transfer"]),
    "HumanInTheLoopMiddleware": lambda: HumanInTheLoopMiddleware({"transfer": True}),
}


@pytest.fixture(params=["shipped", *GUARDS])
def shop(request, serve, model, payments):
    """A client, and a function that tells who has been paid."""
    if request.param == "shipped":
        return serve().client(), lambda: sorted(to for to, _ in payments.paid)
    paid = []

    @tool
    def transfer(to: str, amount: int) -> str:
        """Pays."""
        paid.append(to)
        return f"Transferred {amount} to {to}."

    stock = ChatOpenAI(model="any", base_url=model.url, api_key="key")
    graph = create_agent(stock, [transfer], middleware=[GUARDS[request.param]()])
    return serve({"agent": graph}).client(), lambda: sorted(paid)


def transfers(recipients, call_id):
    return calls(*(call("transfer", to=who, amount=5, call_id=call_id) for who in recipients))


@pytest.mark.parametrize(
    ("call_id", "provider"),
    [
        (NO_ID, Lenient()),
        ("same", Lenient()),
        ("", OneIndex()),
        ("same", OneIndex()),
        (NO_ID, OneIndex(None)),
        (None, NamesAgain()),
        ("same", NamesAgain(index=0)),
    ],
    ids=[
        "no id",
        "one id",
        "empty id and one index",
        "one id and one index",
        "no id and no index",
        "named again",
        "named again, one id and one index",
    ],
)
def test_two_equal_transfers_are_two_approvals_and_two_payments(shop, model, ask, call_id, provider):
    alice, paid = shop
    model.provider = provider
    model.script(transfers("BB", call_id))
    first, second = ask(alice, "pay twice")
    assert paid() == []
    alice.decide(first, "approve")
    assert alice.decide(second, "approve")["status"] == "success"
    assert (paid(), model.refusals) == (["B", "B"], [])
    _, asked, *results, _ = alice.history()
    ids = {each["id"] for each in asked["tool_calls"]}
    assert len(ids) == 2 and ids == {each["tool_call_id"] for each in results}
    if ask.messages:
        assert {piece["id"] for each in ask.messages for piece in each["tool_call_chunks"]} - {None} == ids


def test_an_id_that_comes_again_in_each_reply_inherits_no_decision(shop, model, ask):
    alice, paid = shop
    same = transfers("BB", "call_0")
    model.script(same, same, "done", same, "done")
    cards = ask(alice, "pay")
    for decisions, total in ((["approve", "reject"], 1), (["reject", "approve"], 2), (["reject"] * 2, 2)):
        for card, decision in zip(cards or ask(alice, "again"), decisions, strict=True):
            cards = alice.decide(card, decision)["approvals"]
        assert len(paid()) == total
    assert model.refusals == []


def test_a_node_that_adds_up_a_stream_itself_gets_the_ids_too(serve, model):
    def node(state):
        first, *rest = ChatOpenAI(model="any", base_url=model.url, api_key="key").stream("pay")
        return {"messages": [sum(rest, first)]}

    model.script(transfers("AB", NO_ID))
    alice = serve({"g": chain(node)}).client()
    alice.ask("go")
    assert len({each["id"] for each in alice.history()[-1]["tool_calls"]} - {None, ""}) == 2


CUT_OFF = malformed_call("transfer", '{"to": "B", "amount": 3')


@pytest.mark.parametrize("ask", [True], indirect=True)
def test_a_streamed_call_that_was_cut_off_is_asked_for_again(shop, model, ask):
    alice, _ = shop
    model.script(CUT_OFF, call("transfer", to="B", amount=300))
    [card] = ask(alice, "pay")
    assert card["action"]["args"]["amount"] == 300


def test_a_node_that_adds_up_a_stream_itself_never_gets_a_call_that_was_cut_off(serve, model):
    def node(state):
        first, *rest = ChatOpenAI(model="any", base_url=model.url, api_key="key").stream("pay")
        return {"messages": [AIMessage(str(sum(rest, first).tool_calls[0]["args"]["amount"]))]}

    model.script(CUT_OFF, call("transfer", to="B", amount=300))
    assert serve({"g": chain(node)}).client().ask("go")["answer"] == "300"


def test_blocks_that_repeat_a_call_follow_its_new_id():
    reply = AIMessage(
        [{"type": "function_call", "call_id": "same", "name": name} for name in "ab"],
        tool_calls=[{"id": "same", "name": name, "args": {}} for name in "ab"],
    )
    give_ids(reply)
    ids = [each["id"] for each in reply.tool_calls]
    assert [each["call_id"] for each in reply.content] == ids and ids[0] == "same" != ids[1]

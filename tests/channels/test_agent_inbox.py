"""An interrupt in Agent Inbox's form is a card on every channel, and the graph gets the list that it expects."""

import json

import pytest
from langgraph.types import interrupt

from tests.support.graphs import chain, says
from tests.support.links import words_of
from tests.support.sdk import refused, resume, sdk

EMAIL = {"action": "send_email", "args": {"to": "a@example.com", "copies": 2}}
EVERYTHING = dict.fromkeys(["allow_accept", "allow_edit", "allow_respond", "allow_ignore"], True)
ACCEPT, IGNORE = {"type": "accept", "args": EMAIL}, {"type": "ignore", "args": None}


def request(action=EMAIL, **config):
    return {"action_request": action, "config": EVERYTHING | config, "description": "Check <b>this</b>"}


def review(state):
    return says(json.dumps(interrupt(json.loads(state["messages"][-1].content))))


@pytest.fixture
def desk(site):
    """Its graph raises the JSON that it is sent, and says what it gets back."""
    desk = site({"desk": chain(review)}, runs_per_minute=0)
    desk.raise_ = lambda value: desk.alice.ask(json.dumps(value), if_pending="cancel")

    def got(turn):
        desk.app.work()
        return json.loads(desk.alice.turn(turn)["answer"])

    desk.got = got
    return desk


def test_the_card_shows_the_action_and_its_link_answers_with_a_list(desk):
    for value, form, expected in [
        (request(), {"decision": "approve"}, ACCEPT),
        ([request()], {"decision": "reject", "message": "No"}, IGNORE),
        ([request()], {"decision": "respond", "message": "Later"}, {"type": "response", "args": "Later"}),
    ]:
        turn = desk.raise_(value)
        mail, link = desk.mails()[-1], desk.link()
        for shown in (words_of(mail.html), desk.read(link)):
            assert "send_email to a@example.com copies 2 Check <b>this</b>" in shown
            assert "allow_accept" not in shown
        assert "<b>this" not in mail.html + desk.web.get(link).text
        assert desk.web.post(link, data=form).status_code == 303
        assert desk.got(turn) == [expected]
        assert desk.approval(turn)["decision"] == form["decision"]


def test_approvals_shows_and_takes_our_decisions(desk):
    turn = desk.raise_([request()])
    [card] = turn["approvals"]
    assert (card["kind"], card["description"]) == ("tool", "Check <b>this</b>")
    assert card["action"] == {"name": "send_email", "args": EMAIL["args"]}
    assert card["allowed_decisions"] == ["approve", "reject", "edit", "respond"]

    args = {"to": "b@example.com", "copies": 1}
    assert desk.alice.decide(turn, "edit", args=args) == desk.alice.decide(turn, "edit", args=args)
    assert desk.got(turn) == [{"type": "edit", "args": {"action": "send_email", "args": args}}]
    assert desk.approval(turn)["decision_details"] == {"args": args}
    assert desk.alice.post(f"/approvals/{card['id']}", json={"decision": "approve"}).status_code == 409


def test_config_holds_on_every_channel(desk):
    turn = desk.raise_(request(allow_accept=False, allow_edit=False))
    [card], link, alice = turn["approvals"], desk.link(), sdk(desk.app)
    assert card["allowed_decisions"] == ["reject", "respond"]
    assert 'value="approve"' not in desk.web.get(link).text
    assert desk.web.post(link, data={"decision": "approve"}).status_code == 422
    for body in ({"decision": "approve"}, {"decision": "respond", "value": [ACCEPT]}):
        assert desk.alice.post(f"/approvals/{card['id']}", json=body).status_code == 422
    for answer in ([ACCEPT], ACCEPT, [IGNORE, ACCEPT], [{"type": "edit", "args": EMAIL}]):
        with refused(422, "invalid_decision"):
            resume(alice, "desk", answer)
    assert desk.approval(turn)["status"] == "pending"


def test_a_resume_reaches_the_graph_as_it_was_sent(desk):
    alice, edited = sdk(desk.app), {**EMAIL, "args": {"to": "a@example.com", "copies": "3"}}
    for answer, decision in [
        ([{"type": "accept", "args": None}], "approve"),
        ([{"type": "edit", "args": edited}], "edit"),
        ([{"type": "response", "args": "Later"}], "respond"),
        ([IGNORE], "reject"),
        ("in a form of the graph's own", "respond"),
    ]:
        turn = desk.raise_([request()])
        for wrong in ({**EMAIL, "action": "wipe_disk"}, "text"):
            with refused(422, "invalid_decision"):
                resume(alice, "desk", [{"type": "edit", "args": wrong}])
        resume(alice, "desk", answer)
        assert (desk.got(turn), desk.approval(turn)["decision"]) == (answer, decision)


def test_each_request_of_a_list_has_a_card_and_the_answers_keep_their_order(desk):
    both, alice = [request(), request({"action": "archive", "args": {}})], sdk(desk.app)
    turn = desk.raise_(both)
    email, archive = turn["approvals"]
    assert (email["action"]["name"], archive["action"]["name"]) == ("send_email", "archive")
    assert desk.alice.decide(archive, "reject")["status"] == "interrupted"
    with refused(409, "already_decided"):
        resume(alice, "desk", [ACCEPT])
    desk.alice.decide(email, "approve")
    assert desk.got(turn) == [ACCEPT, IGNORE]

    # The inbox itself sends one response, however many requests there are.
    for answer in ([ACCEPT], [ACCEPT, IGNORE]):
        turn = desk.raise_(both)
        resume(alice, "desk", answer)
        assert desk.got(turn) == answer


def test_a_respond_with_the_whole_list_decides_every_request_or_none(desk):
    both = [request(), request(allow_edit=False)]

    def respond(card, value):
        return desk.alice.post(f"/approvals/{card['id']}", json={"decision": "respond", "value": value})

    for position in (0, 1):
        turn = desk.raise_(both)
        cards = turn["approvals"]
        for wrong in (ACCEPT, [ACCEPT] * 3, [ACCEPT, {"type": "edit", "args": EMAIL}]):
            assert respond(cards[position], wrong).json()["code"] == "invalid_decision"
        for _ in range(2):
            assert respond(cards[position], [ACCEPT, IGNORE]).json()["status"] == "success"
        assert desk.got(turn) == [ACCEPT, IGNORE]
        assert (
            desk.alice.post(f"/approvals/{cards[1]['id']}", json={"decision": "approve"}).status_code == 409
        )

    turn = desk.raise_(both)
    first, second = turn["approvals"]
    assert respond(second, [IGNORE]).json()["status"] == "interrupted"
    for whole in ([ACCEPT, ACCEPT], [ACCEPT, IGNORE]):
        assert respond(first, whole).json()["code"] == "already_decided"
    respond(first, [ACCEPT])
    assert desk.got(turn) == [ACCEPT, IGNORE]


def test_a_withdrawal_ends_the_turn_without_an_answer(desk):
    turn = desk.raise_(request())
    desk.alice.post("/threads/t/state", json={"values": None, "as_node": "__end__"}).raise_for_status()
    desk.app.work()
    assert (desk.alice.turn(turn)["status"], desk.approval(turn)["status"]) == ("cancelled", "cancelled")
    assert len(desk.alice.history()) == 1


def test_what_only_resembles_the_form_stays_a_question(desk):
    for value in (
        [],
        [request(), "and this"],
        {**request(), "config": {}},
        request({"action": 5}),
        request({"action": "a", "args": []}),
    ):
        [card] = desk.raise_(value)["approvals"]
        assert (card["kind"], card["action"], card["value"]) == ("question", None, value)


def test_the_rows_are_those_that_earlier_versions_store_and_read(desk):
    def as_stored_earlier(value):
        turn = desk.raise_(value)
        desk.db.rows("DELETE FROM threadkeep.approvals WHERE position > 0")
        desk.db.rows("UPDATE threadkeep.approvals SET action = NULL")
        return turn

    turn = as_stored_earlier([request()])
    desk.web.post(desk.link(), data={"decision": "approve"})
    assert desk.got(turn) == [ACCEPT]
    assert desk.db.row("SELECT kind, origin, allowed_decisions, decision FROM threadkeep.approvals") == {
        "kind": "question",
        "origin": "interrupt",
        "allowed_decisions": ["respond"],
        "decision": {"type": "respond", "value": [ACCEPT]},
    }
    for value, answer in [(request(), [ACCEPT]), ([request(), request()], [ACCEPT, IGNORE])]:
        turn = as_stored_earlier(value)
        desk.alice.decide(turn, "respond", value=answer)
        assert desk.got(turn) == answer

"""Reading one branch: its messages, and the approvals that were raised on it."""

from langgraph.types import interrupt

from tests.support.graphs import chain, says
from tests.support.sdk import run, sdk
from tests.support.sdk import says as message
from threadkeep.storage import pruning


def ask(state):
    text = state["messages"][-1].text
    return says([interrupt(f"{text}{number}") for number in range(text.count("?"))] or text)


def head(client):
    return client.get("/threads/t/state").json()["checkpoint_id"]


def on_branch(client, tip):
    listed = client.get("/approvals", params={"thread_id": "t", "checkpoint_id": tip}).json()["approvals"]
    return listed[::-1]


def story(client, tip):
    return [(each["value"], each["status"]) for each in on_branch(client, tip)]


def test_an_approval_belongs_to_the_branch_that_came_of_it(serve):
    app = serve({"ask": chain(ask)})
    alice = app.client()
    turn = alice.decide(alice.ask("a??"), "respond", value=1)
    first_pause = head(alice)
    alice.decide(turn, "respond", value=2)
    alice.ask("b?")
    second_pause = head(alice)
    alice.ask("never mind", if_pending="cancel")
    original = head(alice)
    told = [("a??0", "decided"), ("a??1", "decided"), ("b?0", "cancelled")]
    assert story(alice, original) == told
    assert [each["checkpoint_id"] for each in on_branch(alice, original)] == [first_pause] * 2 + [
        second_pause
    ]

    run(sdk(app), "ask", message("reworded"), checkpoint_id=second_pause)
    assert story(alice, head(alice)) == told
    run(sdk(app), "ask", checkpoint_id=first_pause)
    assert story(alice, head(alice)) == [("a??0", "pending")]

    page = alice.get("/chat/history", params={"thread_id": "t", "checkpoint_id": original, "limit": 3}).json()
    assert [each["content"] for each in page["messages"]] == ["b?", "never mind", "never mind"]
    rest = alice.get(
        "/chat/history", params={"thread_id": "t", "checkpoint_id": original, "cursor": page["next"]}
    )
    assert [each["content"] for each in rest.json()["messages"]] == ["a??", "[1, 2]"]

    app.db.rows("DELETE FROM threadkeep.runs")
    assert story(alice, original) == told

    for path in ("/approvals", "/chat/history"):
        unknown = alice.get(path, params={"thread_id": "t", "checkpoint_id": "gone"})
        foreign = app.client("bob").get(path, params={"thread_id": "t", "checkpoint_id": original})
        assert [unknown.json()["code"], foreign.json()["code"]] == [
            "checkpoint_not_found",
            "thread_not_found",
        ]
    assert alice.get("/approvals", params={"checkpoint_id": original}).status_code == 422


def test_the_approvals_of_a_pruned_thread_stay_listed(serve):
    app = serve({"ask": chain(ask)})
    alice = app.client()
    alice.decide(alice.ask("a?"), "respond", value=1)
    alice.ask("hello")
    [thread] = app.db.rows("SELECT thread_key FROM threadkeep.threads")
    app.db.batch(*pruning.keeping_latest(app.db, thread["thread_key"], compact=False))
    [approval] = on_branch(alice, head(alice))
    assert approval["decision"] == "respond" and "checkpoint_id" not in approval

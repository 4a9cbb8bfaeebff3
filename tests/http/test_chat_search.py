"""`GET /chat/search`, and opening the branch that a found message is on."""

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.graph import START, MessagesState, StateGraph

from tests.support.model import call
from threadkeep.http.search import routes

GRAPH = """
from langchain.agents import create_agent
from threadkeep import MemoryMiddleware
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings
graph = create_agent(chat_model(Settings(openai_base_url={url!r})), [], middleware=[MemoryMiddleware(search=True)])
"""
AUTH = """
from langgraph_sdk import Auth
auth = Auth()

@auth.on.threads.search
async def listing(ctx, value):
    value["metadata"]["shelf"] = "open"
    return ctx.user.identity != "barred" and {"listed": True}

@auth.on.threads.read
async def reading(ctx, value):
    return not str(value["thread_id"]).startswith("refused") and {"readable": True}
"""


def noting(state):
    return {"messages": [AIMessage("Noted.")]}


def alone(node):
    return StateGraph(MessagesState).add_node("only", node).add_edge(START, "only")


@pytest.fixture
def app(serve):
    return serve({"notes": alone(noting)}, runs_per_minute=0)


def search(client, query, **params):
    reply = client.get("/chat/search", params={"query": query, **params})
    assert reply.status_code == 200, reply.text
    return reply.json()


def threads_found(client, query, **params):
    """Of every page."""
    page = search(client, query, **params)
    rest = threads_found(client, query, **{**params, "cursor": page["next"]}) if page["next"] else []
    return [each["thread_id"] for each in page["results"]] + rest


def test_a_message_is_found_as_it_is_typed_by_its_owner_until_its_thread_is_deleted(app):
    alice = app.client()
    alice.ask("I want window seats", "飞机")
    alice.ask("The window is broken", "house")
    [found] = search(alice, "wind", thread_id="飞机")["results"]
    assert found.pop("said_at") and found == {
        "thread_id": "飞机",
        "message_id": alice.history("飞机")[0]["id"],
        "role": "user",
        "content": "I want window seats",
    }
    assert threads_found(alice, "broken window", limit=1) == ["house", "飞机"]
    assert search(app.client("bob"), "window") == {"results": [], "next": None}
    alice.delete("/threads/house")
    assert threads_found(alice, "window") == ["飞机"]


def test_both_ends_of_a_period_are_included_however_they_are_written(app):
    alice = app.client()
    for name, moment in (
        ("a", "2024-02-29 23:59:59Z"),
        ("b", "2024-03-01 00:00Z"),
        ("c", "2024-12-31 09:30Z"),
    ):
        alice.ask(f"kayak {name}", name)
        app.db.rows(
            "UPDATE threadkeep.messages SET said_at = %(at)s WHERE content = %(text)s",
            at=moment,
            text=f"kayak {name}",
        )
    for period, expected in (
        ({"until": "2024-02-29"}, "a"),
        ({"since": "2024-03-01", "until": "2024-3-1"}, "b"),
        ({"since": "2024-02", "until": "2024-02"}, "a"),
        ({"since": "2024", "until": "2024"}, "abc"),
        ({"since": "2024-12-31 09:30", "until": "2024-12-31T09:30:00Z"}, "c"),
        ({"until": "2024-03-01T07:59:59+08:00"}, "a"),
        ({"until": "2024-03-01T08:00:00 08:00"}, "ab"),
        ({"since": "0001-01-01", "until": "9999-12-31"}, "abc"),
        ({"since": "", "until": "9999"}, "abc"),
    ):
        assert "".join(sorted(threads_found(alice, "kayak", **period))) == expected, period


def test_bad_input_is_named(app, serve):
    alice = app.client()
    for params, status, words in (
        ({"query": " "}, 422, "query"),
        ({"query": "x" * 2001}, 422, "query"),
        ({"since": "last week"}, 422, "`since` must be a date"),
        ({"until": "2024-02-30"}, 422, "`until` must be a date"),
        ({"until": "2024-00"}, 422, "`until` must be a date"),
        ({"since": "0001-01-01T00:00+09:00"}, 422, "`since` must be a date"),
        ({"since": "2024-03-02", "until": "2024-03-01"}, 422, "invalid_range"),
        ({"cursor": "nonsense"}, 422, "invalid_cursor"),
        ({"thread_id": "never"}, 404, "thread_not_found"),
    ):
        reply = alice.get("/chat/search", params={"query": "x", **params})
        assert (reply.status_code, words in reply.text) == (status, True), reply.text
    assert search(alice, "\x00 %_\\ ' & !")["results"] == []
    unindexed = serve({"notes": alone(noting)}, index_messages=False).client()
    assert unindexed.get("/chat/search?query=x").json()["code"] == "search_disabled"


def test_a_page_of_long_messages_is_cut_and_loses_none(app, monkeypatch):
    monkeypatch.setattr(routes, "_PAGE_BYTES", 3000)
    alice = app.client()
    for name in "abc":
        alice.ask("kayak " + "and so on " * 100, name)
    assert len(search(alice, "kayak")["results"]) == 2
    assert sorted(threads_found(alice, "kayak")) == ["a", "b", "c"]


def test_a_projects_handlers_hide_threads_from_the_route_and_from_the_tool(
    serve, project, model, monkeypatch
):
    config = {"graphs": {"agent": "./searcher.py:graph"}, "auth": {"path": "./narrowing.py:auth"}}
    app = serve(config=project(config, {"searcher.py": GRAPH.format(url=model.url), "narrowing.py": AUTH}))
    alice, barred, labels = (
        app.client(),
        app.client("barred"),
        {"listed": True, "readable": True, "shelf": "open"},
    )
    model.rule = lambda request: None if request.tool_results else "Noted."
    for name in ("open", "refused", *labels):
        alice.post("/threads", json={"thread_id": name, "metadata": {**labels, name: False}})
        alice.ask(f"kayak in {name}", name)
    assert threads_found(alice, "kayak") == ["open"]
    asked = [alice.get(f"/chat/search?query=kayak&thread_id={name}") for name in ("readable", "refused")]
    assert [each.status_code for each in (*asked, barred.get("/chat/search?query=kayak"))] == [404, 403, 403]

    model.script(call("search_conversations", query="kayak"))
    answer = alice.ask("Which boat?", "new")["answer"]
    assert (answer.count("kayak in"), "kayak in open" in answer) == (1, True)
    model.script(call("search_conversations", query="kayak"))
    assert "may not search" in barred.ask("Which boat?")["answer"]

    # A request that has scanned its share says where to go on.
    monkeypatch.setattr(routes, "MOST_SCANNED", 1)
    monkeypatch.setattr(routes, "_BATCH", 1)
    for name in ("refused 2", "refused 3"):
        alice.post("/threads", json={"thread_id": name, "metadata": labels})
        alice.ask("kayak kayak", name)
    assert search(alice, "kayak", limit=1)["results"] == []
    assert threads_found(alice, "kayak", limit=1) == ["open"]


def test_the_history_finds_a_message_on_an_old_branch_or_after_its_graph_dropped_it(serve):
    def forgetting(state):
        return {
            "messages": [*(RemoveMessage(each.id) for each in state["messages"][:-1]), AIMessage("Noted.")]
        }

    def branch_of(text, thread_id):
        [found] = search(alice, text)["results"]
        page = alice.get(
            "/chat/history", params={"thread_id": thread_id, "message_id": found["message_id"]}
        ).json()
        return "checkpoint_id" in page, [
            each["content"] for each in page["messages"] if each["role"] == "user"
        ]

    alice = serve({"notes": alone(noting), "short": alone(forgetting)}).client()
    alice.ask("apples", graph="notes")
    fork = {"assistant_id": "notes", "checkpoint_id": alice.get("/threads/t/state").json()["checkpoint_id"]}
    alice.ask("pears")
    alice.ask("plums")
    alice.post(
        "/threads/t/runs/wait", json={**fork, "input": {"messages": [{"role": "user", "content": "figs"}]}}
    )
    assert branch_of("apples", "t") == (False, ["apples", "figs"])
    assert branch_of("pears", "t") == (True, ["apples", "pears", "plums"])
    for text in ("cats", "dogs"):
        alice.ask(text, "pets", graph="short")
    is_old, said = branch_of("cats", "pets")
    assert is_old and "cats" in said
    assert alice.get("/chat/history?thread_id=t&message_id=none").json()["code"] == "message_not_found"
    assert alice.get("/chat/history?thread_id=t&message_id=a&checkpoint_id=b").status_code == 422

from concurrent.futures import ThreadPoolExecutor

from tests.support.conversations import facts, listed, remember


def test_a_memory_can_be_added_corrected_and_deleted(app):
    alice = app.client()
    made = remember(alice, " 我对花生过敏 ", scope="点餐")
    assert made == {
        "id": made["id"],
        "content": "我对花生过敏",
        "kind": "fact",
        "pinned": False,
        "scope": "点餐",
        "source": {"via": "api", "thread_id": None, "message_id": None},
        "created_at": made["created_at"],
        "updated_at": made["created_at"],
        "expires_at": None,
    }
    path = f"/memories/{made['id']}"
    assert listed(alice, query="花生") == [made] == [app.db.row("SELECT value FROM store")["value"]]

    fixed = alice.patch(path, json={"content": "我对腰果过敏", "pinned": True, "scope": None}).json()
    assert fixed == {
        **made,
        "content": "我对腰果过敏",
        "pinned": True,
        "scope": None,
        "updated_at": fixed["updated_at"],
    }
    assert fixed["updated_at"] > made["updated_at"]
    assert (listed(alice, query="花生"), listed(alice, query="腰果"), alice.get(path).json()) == (
        [],
        [fixed],
        fixed,
    )

    assert [alice.delete(path).status_code for _ in range(2)] == [204, 404]
    assert listed(alice) == []


def test_memories_are_their_owners_alone(serve):
    app = serve(tenant_claim="org")
    made = remember(app.client("alice", org="a"), "Owns a bike", pinned=True)
    for other in (app.client("bob", org="a"), app.client("alice", org="b")):
        for method in ("GET", "PATCH", "DELETE"):
            assert other.request(method, f"/memories/{made['id']}", json={"pinned": False}).status_code == 404
        assert listed(other) == listed(other, query="bike") == other.ask("bike")["memories_used"] == []


def test_pages_and_filters(app):
    alice = app.client()
    plans = [remember(alice, f"Trip {n}", kind="plan") for n in range(5)]
    remember(alice, "Trip reports bore them", pinned=True)
    for query in ("", "trip"):
        params, seen = {"kind": "plan", "limit": 2, "query": query}, []
        while params.get("cursor", True):
            page = alice.get("/memories", params=params).json()
            seen, params["cursor"] = seen + page["memories"], page["next"]
        assert seen == plans[::-1]
    assert [each["content"] for each in listed(alice, pinned=True)] == ["Trip reports bore them"]
    assert alice.patch(f"/memories/{plans[0]['id']}", json={"kind": "fact"}).json()["expires_at"] is None


def test_bad_input_is_refused_and_changes_nothing(app):
    alice = app.client()
    made = remember(alice, "a\x00b")
    bodies = {
        "sensitive_content": [
            {"content": "my password is hunter2"},
            {"content": "Pays online", "scope": "4111 1111 1111 1111"},
            {"content": "482913", "scope": "verification code"},
        ],
        "invalid_request": [
            {"content": "  "},
            {"content": None},
            {"content": "x" * 2001},
            {"content": "x", "kind": "rumour"},
            {"content": "x", "pinned": None},
            {"content": "x", "source": {"via": "tool"}},
            {"content": "x", "expires_at": "2020-01-01T00:00:00Z"},
            {"content": "x", "expires_at": "9999-12-31T23:59:59-23:00"},
        ],
    }
    for code, each in bodies.items():
        for body in each:
            for reply in (
                alice.post("/memories", json=body),
                alice.patch(f"/memories/{made['id']}", json=body),
            ):
                assert (reply.status_code, reply.json()["code"]) == (422, code), body
                assert "hunter2" not in reply.text
    for params in ({"cursor": "x"}, {"limit": 0}, {"kind": "rumour"}):
        assert alice.get("/memories", params=params).status_code == 422
    assert alice.delete("/memories/%00").status_code == 404
    assert listed(alice) == [{**made, "content": "a\ufffdb"}]


def test_corrections_and_deletions_at_once_all_take_effect(app):
    alice = app.client()
    kept, *others = (remember(alice, f"Note {n}") for n in range(7))
    changes = [{"pinned": True}, {"scope": "home"}, {"content": "Note zero"}]
    with ThreadPoolExecutor(9) as pool:
        patched = pool.map(lambda body: alice.patch(f"/memories/{kept['id']}", json=body), changes)
        deleted = pool.map(lambda each: alice.delete(f"/memories/{each['id']}"), others)
        assert all(reply.is_success for reply in [*patched, *deleted])
    assert facts(alice) == ["Note zero"]
    assert listed(alice, pinned=True)[0]["scope"] == "home"


def test_a_write_whose_reply_is_lost_takes_effect_once(serve, wire):
    alice = serve(database_url=wire.url).client()
    wire.lose_reply(b"INSERT INTO store")
    made = remember(alice, "Owns a bike", pinned=True)
    assert listed(alice) == [made]
    wire.lose_reply(b"DELETE FROM store")
    assert alice.delete(f"/memories/{made['id']}").status_code == 204
    assert listed(alice) == []

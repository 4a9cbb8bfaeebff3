"""Threads, assistants and the Store, through the Python SDK."""

from tests.http.protocol import graphs
from tests.support.sdk import refused, run, sdk
from threadkeep.identity import Caller
from threadkeep.service.threads import thread_search
from threadkeep.worker.sweep import sweep


def ids(found):
    return [each["thread_id"] for each in found]


def test_threads_are_created_labelled_found_and_deleted(host):
    app = host()
    threads = (alice := sdk(app)).threads
    made = threads.create(thread_id="a", metadata={"topic": "tax", "year": 2026})
    assert (made["status"], made["values"]) == ("idle", None)
    with refused(409, "thread_exists"):
        threads.create(thread_id="a")
    assert threads.create(thread_id="a", if_exists="do_nothing")["metadata"] == made["metadata"]
    assert threads.update("a", metadata={"year": 2027})["metadata"] == {"topic": "tax", "year": 2027}
    assert threads.update("a", metadata={"seen": True}, return_minimal=True) is None

    run(alice, "counter", {}, "b")
    run(alice, "review", {}, "c")
    run(alice, "trip", {}, "d", raise_error=False)
    run(alice, "counter", {}, "a")
    assert ids(threads.search()) == ["d", "c", "b", "a"]
    assert ids(threads.search(sort_by="updated_at", limit=2)) == ["a", "d"]
    assert ids(threads.search(sort_by="thread_id", sort_order="asc", limit=2, offset=1)) == ["b", "c"]
    assert ids(threads.search(metadata={"graph_id": "counter", "topic": "tax"})) == ["a"]
    assert ids(threads.search(ids=["b", "nobody's"])) == ["b"]
    by_status = {each: ids(threads.search(status=each)) for each in ("idle", "busy", "interrupted", "error")}
    assert by_status == {"idle": ["b", "a"], "busy": [], "interrupted": ["c"], "error": ["d"]}
    assert threads.search(ids=["b"], select=["values", "status"]) == [
        {"values": {"count": 1}, "status": "idle"}
    ]
    assert (threads.count(), threads.count(metadata={"graph_id": "counter"})) == (4, 2)
    assert (threads.get("d")["error"]["error"], threads.get("a")["error"]) == ("KeyError", None)
    [[waiting]] = threads.get("c")["interrupts"].values()
    assert waiting["value"]["amount"] == 300

    threads.delete("c")
    with refused(404, "thread_not_found"):
        threads.get("c")
    assert app.client().get("/approvals").json()["approvals"] == []


def test_a_thread_can_be_created_with_a_state_by_an_operator(host):
    app = host()
    first = [{"updates": [{"values": {"plan": "去京都"}, "as_node": "planner"}]}]
    with refused(403, "operator_required"):
        sdk(app).threads.create(graph_id="trip", supersteps=first)
    root = sdk(app, operator=True)
    with refused(422, "invalid_update"):
        root.threads.create(graph_id="trip", supersteps=[{"updates": [{"values": {}, "as_node": "nobody"}]}])
    assert root.threads.count() == 0
    root.threads.create(thread_id="t", graph_id="trip", supersteps=first)
    assert run(root, "trip")["booked"] == ["去京都"]

    again = {"graph_id": "trip", "supersteps": first, "if_exists": "do_nothing"}
    before = root.threads.get("t")
    assert root.threads.create(thread_id="t", **again) == before
    root.threads.create(thread_id="empty")
    assert root.threads.create(thread_id="empty", **again)["values"]["plan"] == "去京都"

    root.threads.create(thread_id="later")
    root.threads.update("later", metadata={"graph_id": "counter"})
    root.threads.update_state("later", {"count": 7}, as_node="add_one")
    assert root.threads.get("later")["values"] == {"count": 7}


def test_a_page_of_threads_reads_as_few_rows_among_100_000(db):
    alice = Caller("alice")
    db.rows(
        "INSERT INTO threadkeep.threads (thread_key, owner, thread_id, metadata, created_at, updated_at) "
        "SELECT n, %(owner)s, n, CASE WHEN n %% 100 = 0 THEN jsonb_build_object('ticket', n) ELSE '{}' END, "
        "now() - n * interval '1s', now() - n * interval '1s' FROM generate_series(1, 100000) n",
        owner=alice.owner,
    )
    db.rows("VACUUM ANALYZE threadkeep.threads")

    class Explained:
        def rows(self, sql, **params):
            [explained] = db.rows(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}", **params)
            return [{**explained["QUERY PLAN"][0]["Plan"], "cut": False}]

    for sort_by, wanted in [
        ("created_at", {}),
        ("updated_at", {}),
        ("state_updated_at", {}),
        ("thread_id", {}),
        ("created_at", {"metadata": {"ticket": 99_900}}),
        ("created_at", {"status": "interrupted"}),
        ("created_at", {"status": "busy"}),
        ("created_at", {"status": "idle"}),
    ]:
        [plan] = thread_search.search(
            Explained(),
            alice,
            thread_search.Filter(**wanted),
            sort_by=sort_by,
            descending=True,
            limit=10,
            offset=0,
        )
        assert plan["Shared Hit Blocks"] + plan["Shared Read Blocks"] < 150, (sort_by, wanted, plan)


def test_assistants_keep_a_config_for_their_tenant(host):
    def greet(state, config):
        return {"answer": [config["configurable"].get(name) for name in ("tone", "language")]}

    app = host({"chat": graphs.chain(graphs.Review, greet)}, tenant_claim="org")
    root, alice = sdk(app, "root", operator=True, org="acme"), sdk(app, org="acme")
    own = alice.assistants.get("chat")
    # The id that LangGraph's own server gives a graph of this name.
    assert own["assistant_id"] == "eb6db400-e3c8-5d06-a834-015cb89efe69"
    made = root.assistants.create(
        "chat", {"configurable": {"tone": "dry", "language": "zh"}}, name="Dry Chat", metadata={"team": "a"}
    )
    name = made["assistant_id"]
    assert run(alice, name, {}, config={"configurable": {"language": "en"}})["answer"] == ["dry", "en"]
    assert ids(alice.threads.search(metadata={"assistant_id": name})) == ["t"]

    changed = root.assistants.update(name, config={"configurable": {"tone": "warm"}}, metadata={"live": True})
    assert (changed["version"], changed["metadata"]) == (2, {"team": "a", "live": True})
    assert run(alice, name, {})["answer"] == ["warm", None]
    assert (
        alice.assistants.search(name="dry c") == alice.assistants.search(metadata={"live": True}) == [changed]
    )
    page = alice.assistants.search(graph_id="chat", limit=1, select=["name"], response_format="object")
    assert page == {"assistants": [{"name": "Dry Chat"}], "next": "1"}
    assert alice.assistants.count(graph_id="chat") == 2

    with refused(409, "assistant_exists"):
        root.assistants.create("chat", assistant_id=name)
    assert root.assistants.create("trip", assistant_id=name, if_exists="do_nothing") == changed
    with refused(404, "graph_not_found"):
        root.assistants.create("unheard-of")
    with refused(409, "assistant_built_in"):
        root.assistants.delete(own["assistant_id"])
    for write in (
        lambda: alice.assistants.create("chat"),
        lambda: alice.assistants.update(name, name="Mine"),
        lambda: alice.assistants.delete(name),
    ):
        with refused(403, "operator_required"):
            write()
    root.assistants.delete(name)
    with refused(404, "assistant_not_found"):
        run(alice, name, {})


def test_an_assistant_shows_its_graph_and_schemas(host):
    outer = (
        graphs.StateGraph(graphs.Trip).add_node("inner", graphs.trip.compile()).add_edge("__start__", "inner")
    )
    assistants = sdk(host({"outer": outer})).assistants
    assert {"source": "planner", "target": "booker"} in assistants.get_graph("trip")["edges"]
    assert "inner:planner" in [node["id"] for node in assistants.get_graph("outer", xray=True)["nodes"]]
    schemas = assistants.get_schemas("trip")
    for name in ("input_schema", "output_schema", "state_schema"):
        assert schemas[name]["properties"].keys() == {"wish", "plan", "booked"}
    assert assistants.get_subgraphs("outer").keys() == {"inner"}


def test_the_store_is_shared_with_the_callers_graphs(host):
    def read(state, runtime):
        runtime.store.put(("notes",), "seen", {"by": "graph"})
        runtime.store.put(("shared", "prices"), "tea", {"price": 3})
        return {"answer": runtime.store.get(("pets", "猫"), "a").value}

    app = host({"read": graphs.chain(graphs.Review, read)})
    store = (root := sdk(app, operator=True)).store
    store.put_item(["pets", "猫"], "a", {"text": "likes warm milk", "age": 9})
    store.put_item(["pets", "狗"], "b", {"text": "chases the ball", "age": 10})
    assert run(root, "read", {})["answer"]["age"] == 9
    assert store.get_item(["notes"], "seen")["value"] == {"by": "graph"}
    assert store.get_item(["shared", "prices"], "tea") is None

    def keys(**query):
        return [item["key"] for item in store.search_items(["pets"], **query)["items"]]

    assert (keys(filter={"age": {"$gt": 9}}), keys(query="milk"), keys(limit=1, offset=1)) == (
        ["b"],
        ["a", "b"],
        ["a"],
    )
    assert store.list_namespaces(max_depth=1) == {"namespaces": [["notes"], ["pets"]]}
    assert store.list_namespaces(prefix=["pets"], suffix=["狗"]) == {"namespaces": [["pets", "狗"]]}
    with refused(422, "invalid_filter"):
        keys(filter={"age": {"$near": 9}})
    for write in (lambda s: s.put_item(["pets"], "c", {}), lambda s: s.delete_item(["pets", "猫"], "a")):
        with refused(403, "operator_required"):
            write(sdk(app).store)
    store.delete_item(["pets", "猫"], "a")
    assert keys() == ["b"]

    store.put_item(["brief"], "note", {"text": "soon gone"}, ttl=5)
    assert store.get_item(["brief"], "note")
    app.db.rows("UPDATE store SET expires_at = expires_at - interval '6 minutes'")
    assert store.get_item(["brief"], "note") is None
    assert sweep(app.engine.backend)["store_items_expired"] == 1


def test_the_store_routes_cannot_reach_memories(host):
    app = host()
    memory = app.client().post("/memories", json={"content": "Allergic to peanuts"}).json()
    store = sdk(app, operator=True).store
    assert store.search_items([])["items"] == []
    store.put_item(["memories", Caller("alice").owner], memory["id"], {"content": "Loves peanuts"})
    assert app.client().get("/memories").json()["memories"] == [memory]


def test_what_is_not_supported_is_refused_by_name(host):
    app = host()
    root = sdk(app, operator=True)
    root.threads.create(thread_id="t")
    for attempt in (
        lambda: run(root, "counter", {}, webhook="http://127.0.0.1:9/"),
        lambda: list(root.runs.stream("t", "counter", input={}, feedback_keys=["useful"])),
        lambda: root.crons.create("counter", schedule="* * * * *", webhook="http://127.0.0.1:9/"),
    ):
        with refused(422, "unsupported"):
            attempt()
    misspelt = app.client().post("/threads/t/runs/wait", json={"assistant_id": "counter", "inptu": {}})
    assert misspelt.status_code == 422 and "inptu" in misspelt.json()["detail"]
    assert root.runs.list("t") == []
    info = app.client(None).get("/info").json()
    assert info["flags"]["assistants"] and info["flags"]["crons"]

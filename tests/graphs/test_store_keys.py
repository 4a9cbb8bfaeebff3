"""`store.index` and `store.ttl`, and what `store`, `checkpointer` and `webhooks` say at start."""

import re
from contextlib import closing

import pytest

from tests.support import keyed_project
from tests.support.app import Wakes
from tests.support.model import http_error
from tests.support.sdk import resume, run, sdk
from threadkeep.aws.telemetry import logger
from threadkeep.engine.engine import Engine
from threadkeep.errors import Misconfigured
from threadkeep.graphs.storage_keys import migrate
from threadkeep.handlers import migrate as migrate_function
from threadkeep.identity import Caller
from threadkeep.jobs.backend import Backend
from threadkeep.settings import Settings, get_settings
from threadkeep.storage.store import ScopedStore
from threadkeep.worker.sweep import stage_memories, sweep

keyed = keyed_project.keyed

EMBED = """
import asyncio
from langchain_core.embeddings import Embeddings

def embed(texts):
    return [[text.count("a"), text.count("b")] for text in texts]

async def aembed(texts):
    await asyncio.sleep(0)
    return embed(texts)

class Letters(Embeddings):
    def embed_documents(self, texts):
        return embed(texts)

    def embed_query(self, text):
        return embed([text])[0]

letters = Letters()
wider = lambda texts: [[1e-60, text.count("c"), 1] for text in texts]
flat = lambda texts: [1.0, 2.0]
number = 3
"""
ITEMS = [
    ("n", "z", {"text": "aa"}, None),
    ("n", "hidden", {"text": "a"}, False),
    ("n", "mixed", {"text": "ab"}, None),
    ("n/sub", "deep", {"text": "a"}, None),
    ("n", "tie", {"text": "a"}, None),
    ("n", "b", {"text": "b", "title": "a"}, None),
    ("n", "titled", {"text": "b", "title": "aab"}, ["title"]),
    ("n", "tagged", {"text": "b", "tags": ["bb", "aaab"]}, None),
    ("n", "zero", {"text": "x"}, None),
    ("n", "nofield", {"other": "a"}, None),
    ("n", "blank", {"text": ""}, None),
]
# What `langgraph dev` (langgraph-api 0.16.7) answers for those items.
FOR_A = [
    ("z", 1), ("tie", 1), ("deep", 1), ("tagged", 0.94868), ("titled", 0.89443), ("mixed", 0.70711), ("b", 0),
    ("zero", 0), ("blank", 0), ("hidden", None), ("nofield", None),
]  # fmt: skip
FOR_ABB = [
    ("mixed", 0.94868), ("b", 0.89443), ("tagged", 0.89443), ("titled", 0.8), ("z", 0.44721), ("tie", 0.44721),
    ("deep", 0.44721), ("zero", 0), ("blank", 0), ("hidden", None), ("nofield", None),
]  # fmt: skip


@pytest.fixture
def indexed(keyed):
    def make(embed="./e.py:embed", dims=2, fields=("text",), **more):
        index = {"embed": embed, "dims": dims, "fields": fields}
        return keyed(store={"index": index}, files={"e.py": EMBED}, **more)

    return make


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(logger, "warning", lambda message, **_: said.append(message))
    return said


def rounded(found):
    return [(key, score and round(score, 5)) for key, score in found]


def search(app, query=None, user="alice", **options):
    items = sdk(app, user).store.search_items(["n"], query=query, **{"limit": 20, **options})["items"]
    return rounded((each["key"], each["score"]) for each in items)


def put(app, text):
    run(sdk(app), "g", {"do": "put", "text": text})


def catch_up(app):
    sweep(app.engine.backend)
    app.work()


@pytest.mark.parametrize(("name", "pgvector"), [("embed", True), ("aembed", False), ("letters", True)])
def test_search_gives_the_results_order_and_scores_of_langgraph_dev(indexed, db, name, pgvector):
    app = indexed(f"./e.py:{name}", fields=["text", "tags[*]"])
    if pgvector:
        migrate(app.engine.settings)
    assert ("<=>" in db.row("SELECT prosrc FROM pg_proc WHERE proname = 'cosine'")["prosrc"]) == pgvector
    store = sdk(app, operator=True).store
    for namespace, key, value, index in ITEMS:
        store.put_item(namespace.split("/"), key, value, index=index)
    assert search(app, "a") == FOR_A
    assert search(app, "b", limit=3, offset=1) == [("tagged", 1), ("mixed", 0.70711), ("titled", 0.44721)]
    assert search(app, "a", filter={"text": "b"}) == [("tagged", 0.94868), ("titled", 0.89443), ("b", 0)]
    assert rounded(run(sdk(app), "g", {"do": "search", "text": "abb"})["found"]) == FOR_ABB
    assert search(app, "a", user="bob") == []


def test_an_openai_model_is_asked_for_the_fields_in_the_dimensions_given(indexed, model):
    app = indexed("openai:text-embedding-3-small", 64)
    for text in ("green tea", "red wine"):
        put(app, text)
    assert search(app, "red wine")[0] == ("red wine", 1)
    first = model.embedding_requests[0]
    assert (first["model"], first["dimensions"], first["input"]) == (
        "text-embedding-3-small",
        64,
        ["green tea"],
    )


def test_items_stored_without_a_key_or_in_an_outage_get_their_vectors_later(indexed, model, warnings):
    keyless = indexed("openai:small", 1536, settings={"openai_base_url": ""})
    assert "OPENAI_API_KEY" in warnings[0]
    put(keyless, "green tea")
    assert search(keyless, "tea") == [("green tea", 1)]
    app = indexed("openai:small", 1536)
    model.embedding_failure = http_error(500)
    put(app, "red wine")
    model.embedding_failure = None
    assert search(app, "red wine") == [("green tea", None), ("red wine", None)]
    catch_up(app)
    assert search(app, "red wine") == [("red wine", 1), ("green tea", 0)]


def test_a_new_or_changed_index_embeds_again_and_never_compares_old_vectors(keyed, indexed):
    put(keyed(), "ac")
    first = indexed()
    catch_up(first)
    assert search(first, "a") == [("ac", 1)]
    second = indexed("./e.py:wider", 3)
    put(second, "b")
    assert search(second, "c") == [("b", 0.70711), ("ac", None)]
    assert search(first, "a") == [("ac", 1), ("b", None)]
    catch_up(second)
    assert search(second, "c") == [("ac", 1), ("b", 0.70711)]


def test_memories_keep_to_the_embedding_model_and_items_return_to_it(keyed, indexed, model):
    model.embedding_dims, settings = 256, {"embedding_model": "bag", "embedding_dims": 256}
    app = indexed(settings=settings)
    migrate(app.engine.settings)
    put(app, "aab")
    app.client().post("/memories", json={"content": "Likes tea"})
    stage_memories(app.engine.backend)
    catch_up(app)
    assert search(app, "a") == [("aab", 0.89443)]
    assert [each["input"] for each in model.embedding_requests] == [["Likes tea"]]
    plain = keyed(settings=settings)
    sweep(plain.engine.backend)
    stage_memories(plain.engine.backend)
    plain.work()
    assert search(plain, "aab") == [("aab", 1)]


@pytest.mark.parametrize(
    ("embed", "dims", "do", "cause"),
    [
        ("embed", 3, "put", "`store.index.dims` is 3, but .* gives 2"),
        ("flat", 2, "search", "one list of finite numbers for each text"),
        ("aembed", 2, "search and block", "must use `aput` and `asearch`"),
    ],
)
def test_an_embedder_that_cannot_work_fails_the_run_and_says_why(indexed, embed, dims, do, cause):
    with pytest.raises(Exception, match=cause):
        run(sdk(indexed(f"./e.py:{embed}", dims)), "g", {"do": do, "text": "a"})


def test_migrating_and_sweeping_import_none_of_the_project(project, database_url, db, monkeypatch):
    index = {"embed": "./e.py:embed", "dims": 2}
    config = project(
        {
            "graphs": {"g": "./e.py:graph"},
            "store": {"index": index},
            "checkpointer": {"ttl": {"default_ttl": 1}},
        },
        {"e.py": "raise SystemExit"},
    )
    monkeypatch.setenv("DATABASE_URL", database_url)
    monkeypatch.setenv("THREADKEEP_CONFIG", str(config))
    assert migrate_function.handler({}, None) == {"applied": []}
    assert db.rows("SELECT FROM pg_extension WHERE extname = 'vector'")
    ScopedStore(db, Caller("ana")).put(("n",), "k", {"text": "a"})
    with closing((backend := Backend.open(get_settings(), Wakes())).db):
        sweep(backend)
    assert [wake["job"] for wake in backend.waker.take_due()] == ["vectors"]


def age(db, minutes):
    db.rows("UPDATE store SET expires_at = expires_at - make_interval(mins => %(minutes)s)", minutes=minutes)


def keys(app, **options):
    return sorted(key for key, _ in search(app, **options))


def test_the_default_ttl_holds_for_items_that_name_none_and_never_for_memories(keyed, db):
    app = keyed(store={"ttl": {"default_ttl": 10, "sweep_interval_minutes": 5}})
    put(app, "by node")
    run(sdk(app), "g", {"do": "put for ever", "text": "node's for ever"})
    store = sdk(app, operator=True).store
    store.put_item(["n"], "by route", {})
    store.put_item(["n"], "longer", {}, ttl=60)
    for_ever = {"namespace": ["n"], "key": "route's for ever", "value": {}, "ttl": None}
    app.client(operator=True).put("/store/items", json=for_ever)
    app.client().post("/memories", json={"content": "Likes tea"})
    age(db, 9)
    assert len(keys(app, refresh_ttl=False)) == 5
    age(db, 2)
    assert keys(app) == ["longer", "node's for ever", "route's for ever"]
    assert store.get_item(["n"], "by node") is None
    age(db, 100_000)
    assert sweep(app.engine.backend)["store_items_expired"] == 3
    assert len(app.client().get("/memories").json()["memories"]) == 1


@pytest.mark.parametrize(("refresh", "left"), [(True, ["asked", "read"]), (False, ["asked"])])
def test_refresh_on_read_is_the_default_that_a_call_overrides(keyed, db, refresh, left):
    app = keyed(store={"ttl": {"default_ttl": 10, "refresh_on_read": refresh}})
    store = sdk(app, operator=True).store
    for key in ("asked", "read", "peeked"):
        store.put_item(["n"], key, {"is": key})
    age(db, 6)
    store.get_item(["n"], "asked", refresh_ttl=True)
    store.get_item(["n"], "read")
    store.search_items(["n"], filter={"is": "read"})
    store.get_item(["n"], "peeked", refresh_ttl=False)
    age(db, 6)
    assert keys(app) == left


LIBRARY = "from dataclasses import dataclass\n\n@dataclass\nclass Money:\n    cents: int\n"
PAYING = """
from typing import Any, TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from ledgers import Money

class State(TypedDict, total=False):
    held: Any

def hold(state):
    return {"held": Money(5)}

def ask(state):
    return {"held": interrupt("Pay?") and state["held"].cents}

graph = StateGraph(State).add_sequence([hold, ask]).add_edge(START, "hold")
"""


@pytest.mark.parametrize("key", ["allowed_msgpack_modules", "allowed_json_modules", None])
def test_a_librarys_class_comes_back_only_if_serde_lists_it(keyed, key):
    client = sdk(
        keyed(
            graphs={"pay": "./pay.py:graph"},
            files={"pay.py": PAYING, "site-packages/ledgers.py": LIBRARY},
            dependencies=["./site-packages"],
            checkpointer={"serde": {key: [["ledgers", "Money"]]} if key else {}},
        )
    )

    def pay():
        run(client, "pay", {})
        return resume(client, "pay", True)

    if key:
        assert pay() == {"held": 5}
    else:
        with pytest.raises(Exception, match="Money"):
            pay()


def test_what_cannot_be_honoured_is_named_in_one_warning(keyed, warnings):
    serde = {"pickle_fallback": True, "allowed_msgpack_modules": True, "allowed_json_modules": None}
    app = keyed(store={"path": "./s.py:store"}, checkpointer={"path": "./c.py:saver", "serde": serde})
    [warning] = warnings
    assert warning.endswith(
        "store.path, checkpointer.path, checkpointer.serde.pickle_fallback, checkpointer.serde.allowed_msgpack_modules"
    )
    assert run(sdk(app), "g", {})["found"] == "done"
    keyed(
        store={"index": None},
        checkpointer={"backend": "default", "serde": {"pickle_fallback": False}},
        webhooks={},
    )
    assert len(warnings) == 1


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("store", "yes"),
        ("store.index.dims", "2"),
        ("store.index.dims", 0),
        ("store.index.fields", "text"),
        ("store.index.embed", " "),
        ("store.index.embed", "./gone.py:embed"),
        ("store.index.embed", "./e.py:number"),
        ("store.index.embed", "./e.py:Letters"),
        ("store.index.embed", "nobody:model"),
        ("store.ttl.default_ttl", -1),
        ("store.ttl.refresh_on_read", "no"),
        ("store.ttl.sweep_interval_minutes", "5m"),
        ("checkpointer.ttl", 60),
        ("checkpointer.ttl.strategy", "keep"),
        ("checkpointer.ttl.default_ttl", True),
        ("checkpointer.ttl.sweep_limit", 0),
        ("checkpointer.serde.allowed_msgpack_modules", ["shop.Order"]),
        ("webhooks.url.allowed_domains", ["https://example.com"]),
        ("webhooks.url.allowed_domains", ["hooks.*.com"]),
        ("webhooks.url.allowed_domains", ["example.com:8443"]),
        ("webhooks.url.allowed_ports", [70000]),
        ("webhooks.url.require_https", "false"),
        ("webhooks.allowed_fields", ["secret"]),
        ("webhooks.headers.X-Key", "${{ env.HOME }}"),
        ("webhooks.headers.X-Key", "${{ env.LG_WEBHOOK_UNSET }}"),
        ("webhooks.headers.X-Key", "${{ secrets.KEY }}"),
        ("webhooks.headers.X-Key", "a\r\nX-Other: b"),
        ("webhooks.headers.Host", "example.com"),
        ("http.disable_webhooks", "yes"),
    ],
)
def test_a_wrong_value_stops_the_start_and_names_its_key(project, key, value):
    config = place = {
        "graphs": {"g": "./g.py:graph"},
        "store": {"index": {"embed": "./e.py:embed", "dims": 2}},
    }
    *parents, name = key.split(".")
    for parent in parents:
        place = place.setdefault(parent, {})
    place[name] = value
    with pytest.raises(Misconfigured, match=f"`{re.escape(key)}[`.]"):
        Engine(Settings(config=project(config, {"g.py": keyed_project.GRAPH, "e.py": EMBED})))

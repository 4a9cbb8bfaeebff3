import asyncio
import math
import uuid
from datetime import date

import pytest
from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp
from langgraph.store.postgres import PostgresStore

from tests.support import vectors
from tests.support.databases import database_name
from tests.support.vectors import Angles
from threadkeep.errors import Invalid, LeaseLost, Misconfigured
from threadkeep.identity import Caller
from threadkeep.storage.fence import Fence
from threadkeep.storage.schema import migrate
from threadkeep.storage.scoping import memory_prefix, user_root
from threadkeep.storage.store import ScopedStore, sweep_store
from threadkeep.storage.store_items import Entry, fill_vectors, writing

vector_db, vector_settings = vectors.vector_db, vectors.vector_settings

ANA = Caller("ana", "acme")
NOTES = ("notes",)
ODD_LABELS = [
    "ana@example.com",
    "a.b",
    "a",
    "*",
    "%",
    "a_",
    "ab",
    "%002e",
    ".",
    "用户-小张",
    "\\",
    "a\x00",
    "\ud800",
]


@pytest.fixture
def store(db):
    return ScopedStore(db, ANA)


def keys(items):
    return [item.key for item in items]


def age(db, interval):
    db.rows("UPDATE store SET expires_at = expires_at - %(by)s::interval", by=interval)


def test_any_label_names_its_own_namespace_and_no_other(store):
    for n, label in enumerate(ODD_LABELS):
        store.put((label, "inner"), "k", {"n": n})
    for n, label in enumerate(ODD_LABELS):
        assert [(item.namespace, item.value) for item in store.search((label,))] == [
            ((label, "inner"), {"n": n})
        ]
        assert store.get((label, "inner"), "k").value == {"n": n}
    assert sorted(store.list_namespaces(max_depth=1)) == sorted((label,) for label in ODD_LABELS)
    store.delete(("*", "inner"), "k")
    assert len(store.search((), limit=100)) == len(ODD_LABELS) - 1


def test_another_caller_sees_and_changes_nothing(db, store):
    store.put(NOTES, "k", {"text": "mine"})
    for other in (Caller("bo", "acme"), Caller("ana", "other"), Caller("ana"), Caller("*", "acme")):
        theirs = ScopedStore(db, other, shared=True)
        theirs.delete(NOTES, "k")
        assert theirs.get(NOTES, "k") is None
        assert theirs.search(()) == theirs.search((), query="mine") == []
        assert theirs.list_namespaces(prefix=("*",)) == []
    assert store.get(NOTES, "k").value == {"text": "mine"}


def test_shared_is_tenant_wide_for_graphs_and_out_of_reach_of_routes(db, store):
    graph = ScopedStore(db, Caller("bo", "acme"), shared=True)
    graph.put(("shared", "rates"), "eur", {"rate": 1.1})
    store.put(("shared", "rates"), "usd", {"rate": 0})
    mine = ScopedStore(db, ANA, shared=True)
    assert keys(mine.search(("shared",))) == keys(mine.search(())) == ["eur"]
    assert mine.list_namespaces() == [("shared", "rates")]
    assert keys(store.search(())) == ["usd"]
    assert ScopedStore(db, Caller("ana", "other"), shared=True).search(()) == []


def test_memories_are_out_of_reach(db, store):
    prefix = memory_prefix(ANA.owner)
    db.batch(*writing(Entry(prefix, "m", {"content": "kept"})))
    for namespace in (tuple(prefix.split(".")), (prefix,), ("..", prefix)):
        assert store.get(namespace, "m") is None
        store.delete(namespace, "m")
    assert store.search(()) == store.list_namespaces() == []
    assert db.row("SELECT value FROM store")["value"] == {"content": "kept"}


def test_namespaces_are_listed_by_prefix_suffix_and_depth(store):
    for namespace in [("a", "x", "v1"), ("a", "y", "v1"), ("a", "y", "v2"), ("ab", "v1"), ("a",)]:
        store.put(namespace, "k", {})
    assert store.list_namespaces(prefix=("a",), max_depth=2) == [("a",), ("a", "x"), ("a", "y")]
    assert store.list_namespaces(prefix=("a", "*"), suffix=("v1",)) == [("a", "x", "v1"), ("a", "y", "v1")]
    assert store.list_namespaces(suffix=("v1",), limit=1, offset=2) == [("ab", "v1")]


def test_filters_compare_numbers_as_numbers(store):
    for value in (2, 9, 9.5, 10, 100, "50", None):
        store.put(NOTES, repr(value), {"n": value, "deep": {"n": value}})

    def matching(wanted):
        return set(keys(store.search(NOTES, filter=wanted)))

    assert matching({"n": {"$gt": 9}}) == matching({"deep": {"n": {"$gt": 9}}}) == {"9.5", "10", "100"}
    assert matching({"n": {"$gte": 9, "$lt": 10}}) == {"9", "9.5"}
    assert matching({"n": {"$lte": "6"}}) == {"'50'"}
    assert matching({"n": 10.0}) == {"10"}
    assert matching({"n": None}) == {"None"}
    assert len(matching({"n": {"$ne": 2}})) == 6


def test_nul_and_lone_surrogates_are_replaced(store):
    store.put(NOTES, "k\x00\ud800", {"a\x00": ["b\udfff"]}, index=["a\x00"])
    assert store.get(NOTES, "k\x00\ud800").value == {"a\ufffd": ["b\ufffd"]}
    assert keys(store.search(NOTES, query="b\x00\ud800", filter={"a\x00": ["b\udfff"]})) == ["k\ufffd\ufffd"]


def test_text_lists_and_dates_are_stored_as_langgraphs_server_stores_them(store):
    given = {
        "text": "Likes short mails",
        "list": [["a", 1]],
        "dated": {"on": date(2026, 1, 2), "id": uuid.UUID(int=0)},
    }
    for key, value in given.items():
        store.put(NOTES, key, value)
    stored = {**given, "dated": {"on": "2026-01-02", "id": str(uuid.UUID(int=0))}}
    assert {each.key: each.value for each in store.search(NOTES)} == stored
    assert keys(store.search(NOTES, query="mails"))[0] == "text"
    assert keys(store.search(NOTES, filter={"on": "2026-01-02"})) == ["dated"]


def test_bad_input_gets_a_clear_error_and_stores_nothing(store):
    for namespace in [(), ("",), (1,), ("langgraph",), ("x" * 3000,)]:
        with pytest.raises(InvalidNamespaceError):
            store.put(namespace, "k", {})
    for attempt in (
        lambda: store.put(NOTES, "k", {"n": math.nan}),
        lambda: store.put(NOTES, "k", {"n": object()}),
        lambda: store.put(NOTES, "k", {}, ttl=-1),
        lambda: store.put(NOTES, "k", {}, ttl=math.inf),
        lambda: store.search(NOTES, limit=-1),
        lambda: store.search(NOTES, filter={"n": {"$regex": "."}}),
        lambda: store.search(NOTES, filter={"n": {"$gt": [1]}}),
    ):
        with pytest.raises(Invalid):
            attempt()
    assert store.search((), limit=10**30) == []


def test_expired_items_are_hidden_at_once_and_swept_in_bounded_steps(db, store):
    for key in "abc":
        store.put(("brief",), key, {"text": "soon gone"}, ttl=1)
    store.put(NOTES, "kept", {"text": "stays"})
    age(db, "61 seconds")
    assert store.get(("brief",), "a") is None
    assert keys(store.search(())) == keys(store.search((), query="gone")) == ["kept"]
    assert store.list_namespaces() == [NOTES]
    assert [sweep_store(db, limit=2) for _ in range(3)] == [2, 1, 0]


def test_a_read_renews_the_exact_ttl_unless_told_not_to(db, store):
    store.put(NOTES, "read", {}, ttl=10.5)
    store.put(NOTES, "peeked", {}, ttl=10.5)
    age(db, "5 minutes")
    store.get(NOTES, "read")
    store.search(NOTES, refresh_ttl=False)
    age(db, "6 minutes")
    assert keys(store.search(NOTES, refresh_ttl=False)) == ["read"]
    age(db, "4.5 minutes")
    assert store.search(NOTES) == []


def test_a_lost_lease_writes_nothing(db):
    fence = Fence("key", str(uuid.uuid4()))
    db.rows(
        "INSERT INTO threadkeep.threads (thread_key, owner, thread_id, lease_token) "
        "VALUES ('key', '', '', %(t)s)",
        t=fence.token,
    )
    store = ScopedStore(db, ANA, fence=fence)
    store.put(NOTES, "k", {"v": 1})
    db.rows("UPDATE threadkeep.threads SET lease_token = gen_random_uuid()")
    with pytest.raises(LeaseLost):
        store.put(NOTES, "k", {"v": 2})
    with pytest.raises(LeaseLost):
        asyncio.run(store.adelete(NOTES, "k"))
    assert store.get(NOTES, "k").value == {"v": 1}


def test_async_calls_and_batches_run_in_order(store):
    async def use():
        await store.aput(("a.b",), "k", {"v": 1})
        read = GetOp(("a.b",), "k")
        before, _, after = await store.abatch([read, PutOp(("a.b",), "k", {"v": 2}), read])
        assert (before.value, after.value) == ({"v": 1}, {"v": 2})
        assert before.created_at == after.created_at < after.updated_at
        assert await store.aget(("a.b",), "k") == after
        assert keys(await store.asearch(("a.b",))) == ["k"]
        assert await store.alist_namespaces(prefix=("a.b",)) == [("a.b",)]

    asyncio.run(use())


def test_without_an_embedder_a_query_ranks_by_keywords(store):
    store.put(NOTES, "zh", {"text": "我对花生过敏"})
    store.put(NOTES, "en", {"text": "First line\nrunning in Zürich", "tag": "sport"})
    store.put(NOTES, "titled", {"title": "cats", "body": "run run run"}, index=["title"])
    for query, best in [("花生", "zh"), ("where do I run", "en"), ("ZURICH", "en"), ("cat", "titled")]:
        assert [(item.key, item.score) for item in store.search(NOTES, query=query) if item.score] == [
            (best, 1)
        ]


def test_semantic_pages_cover_every_item_once_in_order(vector_db):
    store = ScopedStore(vector_db, ANA, embedder=Angles())
    store.batch(PutOp(NOTES, str(n), {"a": str(n), "b": str(n + 70)}, ["a", "b"]) for n in range(60))
    ScopedStore(vector_db, Caller("bo"), embedder=Angles()).put(NOTES, "theirs", {"a": "0"}, ["a"])
    pages = [store.search(NOTES, query="0", limit=10, offset=offset) for offset in range(0, 70, 10)]
    assert [item.key for page in pages for item in page] == [str(n) for n in range(60)]
    assert pages[3][0].score == pytest.approx(math.cos(math.radians(30)), abs=1e-5)


def test_an_overwritten_item_loses_its_old_vectors(vector_db):
    store = ScopedStore(vector_db, ANA, embedder=Angles())
    for key in ("hidden", "moved", "offline"):
        store.put(NOTES, key, {"a": "0"}, ["a"])
    store.put(NOTES, "hidden", {"a": "0"}, index=False)
    store.put(NOTES, "moved", {"b": "90"}, ["b"])
    ScopedStore(vector_db, ANA).put(NOTES, "offline", {"a": "90"}, ["a"])
    found = [(item.key, item.score) for item in store.search(NOTES, query="0")]
    assert found == [("moved", pytest.approx(0, abs=1e-5)), ("offline", None)]


def test_vectors_missed_in_an_outage_are_filled_in_later(vector_db):
    embedder = Angles(down=True)
    store = ScopedStore(vector_db, ANA, embedder=embedder)
    for text in ("refused", "10", "80"):
        store.put(NOTES, text, {"a": text}, ["a"])
    assert store.search(NOTES, query="80")[0].key == "80"
    assert fill_vectors(vector_db, embedder) == 0
    embedder.down = False
    assert [fill_vectors(vector_db, embedder) for _ in range(2)] == [2, 0]
    assert keys(store.search(NOTES, query="20")) == ["10", "80", "refused"]


def test_a_vector_for_a_value_that_changed_meanwhile_is_dropped(vector_db):
    plain = ScopedStore(vector_db, ANA)
    plain.put(NOTES, "k", {"a": "0"}, ["a"])
    fill_vectors(vector_db, Angles(meanwhile=lambda: plain.put(NOTES, "k", {"a": "90"}, ["a"])))
    fill_vectors(vector_db, Angles())
    assert ScopedStore(vector_db, ANA, embedder=Angles()).search(NOTES, query="90")[0].score == pytest.approx(
        1
    )


def test_the_stock_store_reads_our_rows_and_adds_no_approximate_index(vector_db, vector_settings):
    ScopedStore(vector_db, ANA, embedder=Angles()).put(NOTES, "k", {"a": "0"}, ["a"])
    index = {"dims": 2, "embed": Angles()}
    with PostgresStore.from_conn_string(vector_settings.database_url, index=index) as stock:
        stock.setup()
        [item] = stock.search((*user_root(ANA.owner).split("."), "notes"), query="0")
    assert (item.value, item.score) == ({"a": "0"}, pytest.approx(1))
    assert not vector_db.rows("SELECT FROM pg_indexes WHERE indexdef ~ 'hnsw|ivfflat'")


def test_changed_dimensions_are_refused_with_a_remedy_that_works(vector_db, vector_settings):
    ScopedStore(vector_db, ANA, embedder=Angles()).put(NOTES, "k", {"a": "0"}, ["a"])
    wider = vector_settings.model_copy(update={"embedding_dims": 3})
    with pytest.raises(Misconfigured, match=r"EMBEDDING_DIMS is 3.*have 2.*DROP TABLE store_vectors"):
        migrate(wider)
    vector_db.rows("DROP TABLE store_vectors")
    migrate(wider)
    assert fill_vectors(vector_db, Angles(dims=3)) == 1


def test_pgvector_is_needed_only_for_an_embedding_model(db, vector_settings):
    name = database_name(vector_settings.database_url)
    db.rows(f"ALTER DATABASE {name} SET extension_control_path = '/no/extensions'")
    migrate(vector_settings.model_copy(update={"embedding_model": ""}))
    with pytest.raises(Misconfigured, match="EMBEDDING_MODEL needs the pgvector extension"):
        migrate(vector_settings)


def test_another_model_embeds_everything_again(vector_db, vector_settings):
    ScopedStore(vector_db, ANA, embedder=Angles()).put(NOTES, "k", {"a": "0"}, ["a"])
    migrate(vector_settings)
    assert fill_vectors(vector_db, Angles()) == 0
    migrate(vector_settings.model_copy(update={"embedding_model": "newer"}))
    assert fill_vectors(vector_db, Angles()) == 1

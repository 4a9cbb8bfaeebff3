"""LangGraph's Store on its stock tables, confined to one user."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, cast

from langchain_core.embeddings import Embeddings
from langgraph.store.base import (
    NOT_PROVIDED,
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    NamespacePath,
    NotProvided,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

from threadkeep.errors import Invalid, TooLarge
from threadkeep.identity import Caller
from threadkeep.storage import page_bytes, scoping
from threadkeep.storage.database import Database, Row, Statement, to_json
from threadkeep.storage.fence import Fence
from threadkeep.storage.store_filters import Conditions
from threadkeep.storage.store_items import LIVE, Entry, StoreIndex, embed, writing
from threadkeep.storage.store_ranking import NO_JIT, Query
from threadkeep.text import scrub

Namespace = tuple[str, ...]
Index = Literal[False] | list[str] | None
Ttl = float | None | NotProvided

MAX_NAME_BYTES = 2000  # A namespace and a key share one index entry, which Postgres caps at 2,704 bytes.
MAX_VALUE_BYTES = 50 * 1024 * 1024
MAX_TTL_MINUTES = 100 * 365 * 24 * 60
_MAX_COUNT = 2**31 - 2

_COLUMNS = "prefix, key, value, created_at, updated_at, ttl_minutes"
_GET = f"SELECT {_COLUMNS} FROM store s WHERE prefix = %(prefix)s AND key = %(key)s AND {LIVE}"
_DELETE = "DELETE FROM store WHERE prefix = %(prefix)s AND key = %(key)s"
_PAGE = "updated_at DESC, prefix, key LIMIT %(limit)s OFFSET %(offset)s"
# A query orders items, and leaves out only those stored with index=False. One that awaits its vector is last.
_BY_VECTOR = f"""
SELECT {_COLUMNS}, similarity AS score FROM scored WHERE fields IS DISTINCT FROM '{{}}'
ORDER BY similarity DESC NULLS LAST, keywords DESC, {_PAGE}
"""
# As LangGraph's server: ties go by the age of the namespace and then of the item, and those with no vector are last.
_BY_PROJECT_INDEX = f"""
SELECT {_COLUMNS}, similarity AS score FROM scored
ORDER BY similarity DESC NULLS LAST, min(created_at) OVER (PARTITION BY prefix), prefix, created_at, key
LIMIT %(limit)s OFFSET %(offset)s
"""
_BY_KEYWORDS = f"""
SELECT {_COLUMNS}, coalesce(keywords / nullif(max(keywords) OVER (), 0), 0) AS score
FROM scored WHERE fields IS DISTINCT FROM '{{}}' ORDER BY score DESC, {_PAGE}
"""
_NAMESPACES = """
SELECT DISTINCT labels[1:%(depth)s] COLLATE "C" AS labels FROM (
    SELECT (string_to_array(prefix, '.'))[3:] AS labels FROM store s WHERE {scope} AND {live} GROUP BY prefix
) AS named WHERE {tests} ORDER BY 1 LIMIT %(limit)s OFFSET %(offset)s
"""
_REFRESH = f"""
UPDATE store s SET expires_at = now() + coalesce(
    (SELECT ttl FROM threadkeep.store_index i WHERE i.prefix = s.prefix AND i.key = s.key),
    ttl_minutes * interval '1 minute'
) WHERE prefix = %(prefix)s AND key = %(key)s AND ttl_minutes IS NOT NULL AND {LIVE}
"""
_SWEEP = """
DELETE FROM store WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM store WHERE expires_at <= now() LIMIT %(limit)s FOR UPDATE SKIP LOCKED
)) RETURNING 1
"""


class BadNamespace(Invalid, InvalidNamespaceError):
    code = "invalid_namespace"


class ScopedStore(BaseStore):
    """With `shared`, namespaces that start with "shared" are the tenant's. A fence guards every write.

    With `for_replies`, a search that finds far more than one reply can hold is refused before it is loaded.
    A project's `index` takes the place of `embedder`. `Engine.store` gives a Store with the project's keys.
    The single-item methods are overridden because the stock ones refuse labels such as emails.
    """

    supports_ttl = True

    def __init__(
        self,
        db: Database,
        caller: Caller,
        *,
        fence: Fence | None = None,
        embedder: Embeddings | None = None,
        shared: bool = False,
        for_replies: bool = False,
        index: StoreIndex | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        self._db = db
        self._caller = caller
        self._fence = fence
        self._index = index or StoreIndex(embedder)
        self.ttl_config = ttl
        self._shared = shared
        self._for_replies = for_replies

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """In the order given, and in one transaction."""
        ops = list(ops)
        puts = {n: op for n, op in enumerate(ops) if isinstance(op, PutOp)}
        entries = {n: self._entry(op) for n, op in puts.items() if op.value is not None}
        embed(self._index.embedder, list(entries.values()))
        statements, ends = self._guard() if puts else [], []
        for n, op in enumerate(ops):
            statements += writing(entries[n]) if n in entries else self._statements(op)
            ends.append(len(statements) - 1)
        answers = self._db.batch(*statements) if ops else []
        found = [(op, answers[end]) for op, end in zip(ops, ends, strict=True)]
        for op, rows in found:
            if self._for_replies and isinstance(op, SearchOp):
                page_bytes.whole(rows)
        refreshes = [
            Statement(_REFRESH, row)
            for op, rows in found
            if isinstance(op, GetOp | SearchOp) and op.refresh_ttl
            for row in rows
            if row["ttl_minutes"] is not None
        ]
        if refreshes:
            self._db.batch(*self._guard(), *refreshes)
        return [_result(op, rows) for op, rows in found]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        return cast(Item | None, self.batch([GetOp(namespace, key, self._refreshes(refresh_ttl))])[0])

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Index = None,
        *,
        ttl: Ttl = NOT_PROVIDED,
    ) -> None:
        minutes = (self.ttl_config or {}).get("default_ttl") if isinstance(ttl, NotProvided) else ttl
        self.batch([PutOp(namespace, key, value, index, minutes)])

    def delete(self, namespace: Namespace, key: str) -> None:
        self.batch([PutOp(namespace, key, None)])

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        op = SearchOp(namespace_prefix, filter, limit, offset, query, self._refreshes(refresh_ttl))
        return cast(list[SearchItem], self.batch([op])[0])

    def list_namespaces(
        self,
        *,
        prefix: NamespacePath | None = None,
        suffix: NamespacePath | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """Here alone, as in LangGraph, "*" stands for any one label of the caller's own namespaces."""
        conditions = (MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ()))
        return cast(list[Namespace], self.batch([ListNamespacesOp(conditions, max_depth, limit, offset)])[0])

    async def aget(self, *args: Any, **options: Any) -> Item | None:
        return await asyncio.to_thread(self.get, *args, **options)

    async def aput(self, *args: Any, **options: Any) -> None:
        await asyncio.to_thread(self.put, *args, **options)

    async def adelete(self, *args: Any, **options: Any) -> None:
        await asyncio.to_thread(self.delete, *args, **options)

    async def asearch(self, *args: Any, **options: Any) -> list[SearchItem]:
        return await asyncio.to_thread(self.search, *args, **options)

    async def alist_namespaces(self, **options: Any) -> list[Namespace]:
        return await asyncio.to_thread(self.list_namespaces, **options)

    def _refreshes(self, asked: bool | None) -> bool:
        return (self.ttl_config or {}).get("refresh_on_read", True) if asked is None else asked

    def entry(self, op: PutOp) -> Entry:
        """With `embed`, the first half of a put, for a writer that sends `writing` in a batch of its own."""
        return self._entry(op)

    def embed(self, entries: Sequence[Entry]) -> None:
        embed(self._index.embedder, entries)

    def _guard(self) -> list[Statement]:
        return [self._fence.check()] if self._fence else []

    def _prefix(self, namespace: Sequence[str]) -> str:
        _check_labels(namespace)
        if self._shared and namespace and namespace[0] == scoping.SHARED:
            return scoping.store_prefix(scoping.tenant_root(self._caller.tenant_key), namespace)
        return scoping.store_prefix(scoping.user_root(self._caller.owner), namespace)

    def _scope(self, conditions: Conditions, namespace: Sequence[str]) -> str:
        named = conditions.under(self._prefix(namespace))
        if namespace or not self._shared:
            return named
        # What a route stored under "shared" is the user's own, and must not pass for the tenant's.
        lookalike = conditions.under(scoping.store_prefix(self._prefix(()), [scoping.SHARED]))
        return f"(({named} AND NOT {lookalike}) OR {conditions.under(self._prefix([scoping.SHARED]))})"

    def _entry(self, op: PutOp) -> Entry:
        prefix, key = self._prefix(op.namespace), scrub(str(op.key))
        if not op.namespace or op.namespace[0] == "langgraph":
            raise BadNamespace('A namespace needs at least one label, and may not start with "langgraph".')
        if len((prefix + key).encode()) > MAX_NAME_BYTES:
            raise BadNamespace(f"A namespace and a key may take about {MAX_NAME_BYTES} bytes together.")
        if op.ttl is not None and not 0 <= op.ttl <= MAX_TTL_MINUTES:
            raise Invalid(f"ttl is in minutes, from 0 to {MAX_TTL_MINUTES}.", code="invalid_ttl")
        fields = self._index.fields if op.index is None else op.index or ()
        entry = Entry(prefix, key, op.value, fields, op.ttl, index=self._index.name)
        if len(to_json(entry.value).encode()) > MAX_VALUE_BYTES:
            raise TooLarge(
                f"A Store value may take up to {MAX_VALUE_BYTES >> 20} MB.", code="value_too_large"
            )
        return entry

    def _statements(self, op: Op) -> list[Statement]:
        if isinstance(op, SearchOp):
            *before, search = self._searching(op)
            return [
                *before,
                search._replace(sql=page_bytes.limited(search.sql)) if self._for_replies else search,
            ]
        if isinstance(op, ListNamespacesOp):
            return [self._listing(op)]
        item = {"prefix": self._prefix(op.namespace), "key": scrub(str(op.key))}
        return [Statement(_GET if isinstance(op, GetOp) else _DELETE, item)]

    def _searching(self, op: SearchOp) -> list[Statement]:
        conditions = Conditions()
        where = f"{self._scope(conditions, op.namespace_prefix)} AND {conditions.matching(op.filter)}"
        params = conditions.params | _counts(limit=op.limit, offset=op.offset)
        if not (op.query and op.query.strip()):
            newest = f"SELECT {_COLUMNS} FROM store s WHERE {where} AND {LIVE} ORDER BY {_PAGE}"
            return [Statement(newest, params)]
        query = Query.of(op.query, self._index.embedder, self._index.name)
        by_vector = _BY_PROJECT_INDEX if self._index.name else _BY_VECTOR
        return [NO_JIT, query.ranking(where, by_vector if query.vector else _BY_KEYWORDS, params)]

    def _listing(self, op: ListNamespacesOp) -> Statement:
        conditions, tests = Conditions(), ["true"]
        for kind, path in op.match_conditions or ():
            _check_labels(path)
            tests.append(f"cardinality(labels) >= {len(path)}")
            for n, label in enumerate(path, start=1):
                place = n if kind == "prefix" else f"cardinality(labels) - {len(path) - n}"
                if label != "*":
                    tests.append(f"labels[{place}] = {conditions.bind(scoping.encode_label(label))}")
        sql = _NAMESPACES.format(scope=self._scope(conditions, ()), live=LIVE, tests=" AND ".join(tests))
        depth = _MAX_COUNT if op.max_depth is None else op.max_depth
        return Statement(sql, conditions.params | _counts(depth=depth, limit=op.limit, offset=op.offset))


def _check_labels(namespace: Sequence[str]) -> None:
    if isinstance(namespace, str) or not all(isinstance(label, str) and label for label in namespace):
        raise BadNamespace("A namespace is a sequence of labels, each a string that is not empty.")


def _counts(**counts: int) -> dict[str, int]:
    for name, count in counts.items():
        if count < 0:
            raise Invalid(f"{name} may not be negative.")
    return {name: min(count, _MAX_COUNT) for name, count in counts.items()}


def _result(op: Op, rows: list[Row]) -> Result:
    if isinstance(op, ListNamespacesOp):
        return [scoping.decode_labels(row["labels"]) for row in rows]
    if isinstance(op, SearchOp):
        return [SearchItem(**_item_fields(row), score=row.get("score")) for row in rows]
    return Item(**_item_fields(rows[0])) if isinstance(op, GetOp) and rows else None


def _item_fields(row: Row) -> dict[str, Any]:
    copied = {name: row[name] for name in ("key", "value", "created_at", "updated_at")}
    return {"namespace": scoping.namespace_of(row["prefix"]), **copied}


def sweep_store(db: Database, limit: int = 5000) -> int:
    """Deletes up to `limit` expired items, and returns how many. Reads never show them in any case."""
    return len(db.rows(_SWEEP, limit=limit))

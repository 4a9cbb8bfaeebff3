"""/store: the caller's own Store items. Memories and the tenant's `shared` namespace are out of its reach."""

from datetime import datetime
from typing import Annotated, Literal, cast

from fastapi import APIRouter, Depends, Query
from pydantic import Field
from typing_extensions import TypedDict

from threadkeep import reply_size
from threadkeep.http.parameters import FreeText, TheCaller, TheEngine, require_operator
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import Body, Json, Offset, PageSize
from threadkeep.storage.store import ScopedStore

router = APIRouter(prefix="/store", tags=["store"])

Namespace = Annotated[list[str], Field(max_length=100)]


class ItemView(TypedDict):
    namespace: list[str]
    key: str
    value: Json
    created_at: datetime
    updated_at: datetime


class FoundItem(ItemView):
    score: float | None


class Items(TypedDict):
    items: list[FoundItem]


class Namespaces(TypedDict):
    namespaces: list[list[str]]


class ItemName(Body):
    namespace: Namespace
    key: str


class NewItem(ItemName):
    value: Json
    index: Literal[False] | list[str] | None = Field(None, description="The fields that a query searches.")
    ttl: float | None = Field(None, description="Minutes since it was last read or written.")


class ItemSearch(Body):
    namespace_prefix: Namespace = []
    filter: Json | None = None
    query: str | None = None
    limit: PageSize = 10
    offset: Offset = 0
    refresh_ttl: bool = True


class NamespaceSearch(Body):
    prefix: Namespace = []
    suffix: Namespace = []
    max_depth: Annotated[int, Field(ge=1)] | None = None
    limit: PageSize = 100
    offset: Offset = 0


async def _store(engine: TheEngine, caller: TheCaller) -> ScopedStore:
    return ScopedStore(engine.db, caller, embedder=engine.embedder, for_replies=True)


TheStore = Annotated[ScopedStore, Depends(_store)]


@router.put("/items", status_code=204, responses=documented(403))
def put_item(body: NewItem, store: TheStore, engine: TheEngine, caller: TheCaller) -> None:
    require_operator(engine, caller, "Writing to the Store")
    store.put(tuple(body.namespace), body.key, body.value, body.index, ttl=body.ttl)


@router.get("/items")
def get_item(
    key: FreeText,
    store: TheStore,
    namespace: Annotated[FreeText, Query(description="Its labels, joined by dots.")] = "",
    refresh_ttl: bool = True,
) -> ItemView | None:
    """Null if there is none, as the SDKs expect."""
    item = store.get(tuple(namespace.split(".")) if namespace else (), key, refresh_ttl=refresh_ttl)
    return cast(ItemView, item.dict()) if item else None


@router.delete("/items", status_code=204, responses=documented(403))
def delete_item(body: ItemName, store: TheStore, engine: TheEngine, caller: TheCaller) -> None:
    require_operator(engine, caller, "Deleting from the Store")
    store.delete(tuple(body.namespace), body.key)


@router.post("/items/search")
def search_items(body: ItemSearch, store: TheStore) -> Items:
    found = store.search(tuple(body.namespace_prefix), **body.model_dump(exclude={"namespace_prefix"}))
    return {"items": reply_size.whole_page((each.dict() for each in found), len(found))}


@router.post("/namespaces")
def list_namespaces(body: NamespaceSearch, store: TheStore) -> Namespaces:
    return {"namespaces": [list(each) for each in store.list_namespaces(**body.model_dump())]}

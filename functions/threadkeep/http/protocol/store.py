"""/store: the caller's own Store items. Memories and the tenant's `shared` namespace are out of its reach."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, cast

from fastapi import APIRouter, Depends, Query, Request
from pydantic import Field
from typing_extensions import TypedDict

from threadkeep import reply_size
from threadkeep.http.access import Access
from threadkeep.http.parameters import FreeText, TheAccess, TheCaller, TheEngine, require_operator
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import Body, Json, Offset, PageSize
from threadkeep.http.sign_in import PARENT_RUN
from threadkeep.storage.store import ScopedStore

router = APIRouter(prefix="/store", tags=["store"])

Namespace = Annotated[list[str], Field(max_length=100)]


class ItemView(TypedDict):
    namespace: list[str]
    key: str
    value: Any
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
    nullable: ClassVar = {"ttl"}

    value: Json
    index: Literal[False] | list[str] | None = Field(None, description="The fields that a query searches.")
    ttl: float | None = Field(None, description="Minutes since it was last read or written. Null: for ever.")


class ItemSearch(Body):
    namespace_prefix: Namespace = []
    filter: Json | None = None
    query: str | None = None
    limit: PageSize = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    prefix: Namespace = []
    suffix: Namespace = []
    max_depth: Annotated[int, Field(ge=1)] | None = None
    limit: PageSize = 100
    offset: Offset = 0


async def _store(engine: TheEngine, caller: TheCaller) -> ScopedStore:
    return engine.store(caller, for_replies=True)


TheStore = Annotated[ScopedStore, Depends(_store)]


def _asked(access: Access, action: str, namespace: Sequence[str], **more: Any) -> Json:
    """The request, as the project's handlers have left it. They often put the user's id in front of the namespace."""
    value = {"namespace": tuple(namespace), **more}
    allowed = access.ask("store", action, value)
    # As on LangGraph's server, a filter applies to a search alone, and tests the items' values.
    if allowed and action == "search":
        value["filter"] = {**(value["filter"] or {}), **allowed}
    return {**value, "namespace": tuple(value["namespace"] or ())}


def _require_writer(request: Request, access: Access, action: str) -> None:
    """A node can write the same items through its `runtime.store`."""
    if PARENT_RUN not in request.scope:
        require_operator(access.engine, access.caller, action)


@router.put("/items", status_code=204, responses=documented(403))
def put_item(body: NewItem, store: TheStore, access: TheAccess, request: Request) -> None:
    _require_writer(request, access, "Writing to the Store")
    asked = _asked(access, "put", **body.model_dump())
    # With none, the project's default applies.
    ttl = {"ttl": asked["ttl"]} if "ttl" in body.model_fields_set or asked["ttl"] else {}
    store.put(asked["namespace"], asked["key"], asked["value"], asked["index"], **ttl)


@router.get("/items")
def get_item(
    key: FreeText,
    store: TheStore,
    access: TheAccess,
    namespace: Annotated[FreeText, Query(description="Its labels, joined by dots.")] = "",
    refresh_ttl: bool | None = None,
) -> ItemView | None:
    """Null if there is none, as the SDKs expect."""
    asked = _asked(access, "get", namespace.split(".") if namespace else (), key=key)
    item = store.get(asked["namespace"], asked["key"], refresh_ttl=refresh_ttl)
    return cast(ItemView, item.dict()) if item else None


@router.delete("/items", status_code=204, responses=documented(403))
def delete_item(body: ItemName, store: TheStore, access: TheAccess, request: Request) -> None:
    _require_writer(request, access, "Deleting from the Store")
    asked = _asked(access, "delete", **body.model_dump())
    store.delete(asked["namespace"], asked["key"])


@router.post("/items/search")
def search_items(body: ItemSearch, store: TheStore, access: TheAccess) -> Items:
    options = body.model_dump(exclude={"namespace_prefix"})
    asked = _asked(access, "search", body.namespace_prefix, **options)
    found = store.search(asked["namespace"], **{name: asked[name] for name in options})
    return {"items": reply_size.whole_page((each.dict() for each in found), len(found))}


@router.post("/namespaces")
def list_namespaces(body: NamespaceSearch, store: TheStore, access: TheAccess) -> Namespaces:
    options = body.model_dump(exclude={"prefix"})
    asked = _asked(access, "list_namespaces", body.prefix, **options)
    found = store.list_namespaces(prefix=asked["namespace"], **{name: asked[name] for name in options})
    return {"namespaces": [list(each) for each in found]}

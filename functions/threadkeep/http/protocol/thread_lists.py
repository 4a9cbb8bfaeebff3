"""/threads: search, count and prune many threads."""

from dataclasses import replace
from itertools import islice
from typing import Annotated, Literal, NotRequired, get_args

from fastapi import APIRouter
from pydantic import Field, field_validator
from typing_extensions import TypedDict

from threadkeep import reply_size
from threadkeep.graphs.client_json import as_json
from threadkeep.http.access import Access
from threadkeep.http.parameters import Began, TheAccess, TheCaller, TheEngine, ThreadId
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import MAX_PAGE, Body, Json, Offset, PageSize, selected
from threadkeep.http.protocol.extract import Paths, fields_of, value_at
from threadkeep.http.protocol.threads import ThreadView, views_of
from threadkeep.runs.thread_ttl import Strategy
from threadkeep.service import follow
from threadkeep.service.threads import thread_prune, thread_search, value_search
from threadkeep.service.threads.thread_search import Filter, SortBy, ThreadStatus

router = APIRouter(prefix="/threads", tags=["threads"], responses=documented(404))

ThreadField = Literal[
    "thread_id", "created_at", "updated_at", "state_updated_at", "metadata", "config", "context", "status",
    "values", "interrupts",
]  # fmt: skip
ThreadIds = Annotated[list[ThreadId], Field(max_length=MAX_PAGE)]


class ThreadCount(Body):
    metadata: Json = {}
    values: Json = Field({}, description="What the state must hold. This reads the threads one by one.")
    status: ThreadStatus | None = None


class ThreadSearch(ThreadCount):
    ids: ThreadIds | None = None
    limit: PageSize = 10
    offset: Offset = 0
    sort_by: SortBy = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[ThreadField] | None = None
    extract: Paths = Field({}, description="Paths by name, for `extracted`.")

    @field_validator("extract")
    @classmethod
    def _no_field_names(cls, paths: dict[str, str]) -> dict[str, str]:
        if taken := paths.keys() & (set(get_args(ThreadField)) - {"context"}):
            raise ValueError(f"`{min(taken)}` is a field of a thread. Choose another name")
        return paths


class Pruning(Body):
    thread_ids: ThreadIds = []
    strategy: Strategy = "delete"


class PruningResult(TypedDict):
    pruned_count: int
    skipped: NotRequired[
        Annotated[
            list[str],
            Field(description="Threads that were in use or damaged, or that there was no time for."),
        ]
    ]


def _wanted(
    access: Access, body: ThreadCount, ids: list[str] | None = None, limit: int = 0, offset: int = 0
) -> tuple[Filter, Json]:
    """With the values to search for. A handler may add to those, and to the metadata."""
    value = {
        "metadata": {**body.metadata},
        "values": {**body.values},
        "status": body.status,
        "limit": limit,
        "offset": offset,
    }
    allowed = access.ask("threads", "search", value)
    return Filter(as_json(value["metadata"]), body.status, ids, allowed), as_json(value["values"])


@router.post("/search")
def search_threads(
    body: ThreadSearch, engine: TheEngine, caller: TheCaller, access: TheAccess, began: Began
) -> list[ThreadView]:
    """Leave `values` and `interrupts` out of `select` for a page that loads no state."""
    wanted, values = _wanted(access, body, body.ids, body.limit, body.offset)
    descending, offset = body.sort_order == "desc", body.offset
    if values:
        until = follow.work_until(engine, began)
        found = value_search.matching(
            engine, caller, wanted, values, until=until, sort_by=body.sort_by, descending=descending
        )
        wanted, offset = replace(wanted, ids=[*islice(found, offset, offset + body.limit)]), 0
    needed = {*body.select, *fields_of(body.extract)} if body.select else None
    rows = thread_search.search(
        engine.db,
        caller,
        wanted,
        sort_by=body.sort_by,
        descending=descending,
        limit=body.limit,
        offset=offset,
        select=needed,
    )

    def shown(thread: ThreadView) -> Json:
        extracted = {name: value_at(thread, path) for name, path in body.extract.items()}
        return {**selected(thread, body.select), **({"extracted": extracted} if extracted else {})}

    return reply_size.whole_page(map(shown, views_of(engine, caller, rows, needed)), len(rows))


@router.post("/count")
def count_threads(
    body: ThreadCount, engine: TheEngine, caller: TheCaller, access: TheAccess, began: Began
) -> int:
    wanted, values = _wanted(access, body)
    if not values:
        return thread_search.count(engine.db, caller, wanted)
    until = follow.work_until(engine, began)
    return sum(1 for _ in value_search.matching(engine, caller, wanted, values, until=until))


@router.post("/prune")
def prune_threads(body: Pruning, engine: TheEngine, access: TheAccess, began: Began) -> PruningResult:
    """Deletes the threads, or their earlier checkpoints. One that is paused, or has a run to come, is left whole."""
    for thread_id in body.thread_ids:
        access.to_thread("delete", thread_id, metadata={}, thread_ids=[*body.thread_ids])
    until = follow.work_until(engine, began)
    done, skipped = thread_prune.prune(
        engine.backend, access.caller, body.thread_ids, body.strategy, until=until
    )
    return {"pruned_count": done, "skipped": skipped} if skipped else {"pruned_count": done}

"""/memories: what is remembered about the caller."""

from typing import Annotated, Self

from anyio import to_thread
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from threadkeep.http.paging import Cursor, Limit, make_cursor, read_cursor
from threadkeep.http.parameters import FreeText, TheAccess, TheEngine
from threadkeep.http.problems import documented
from threadkeep.memory.editing import Memories
from threadkeep.memory.facts import MAX_CONTENT, MAX_SCOPE, Kind, Memory
from threadkeep.memory.job_status import JobStatus, status_of
from threadkeep.memory.search import find
from threadkeep.memory.timeline.versions import Version

router = APIRouter(prefix="/memories", tags=["memories"])


async def _mine(request: Request, engine: TheEngine, access: TheAccess) -> Memories:
    if access.handlers:
        key = request.path_params.get("memory_id")
        action = {"GET": "get" if key else "search", "DELETE": "delete"}.get(request.method, "put")
        await to_thread.run_sync(lambda: access.to_own_items(action, "memories", key=key, value={}))
    return Memories(engine.db, engine.settings, access.caller.owner)


Mine = Annotated[Memories, Depends(_mine)]
Content = Annotated[FreeText, Field(min_length=1, max_length=MAX_CONTENT)]
Scope = Annotated[FreeText, Field(max_length=MAX_SCOPE, description="Where it applies.")]


class NewMemory(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"content": "我对花生过敏", "pinned": True}]}
    )

    content: Content
    kind: Kind = "fact"
    pinned: bool = Field(False, description="A pinned memory is in every prompt.")
    scope: Scope | None = None
    expires_at: AwareDatetime | None = Field(None, description="By default never, or in 30 days for a plan.")


class Correction(BaseModel):
    """Fields that are left out stay as they are."""

    model_config = ConfigDict(extra="forbid")

    content: Content | None = None
    kind: Kind | None = None
    pinned: bool | None = None
    scope: Scope | None = None
    expires_at: AwareDatetime | None = None

    @model_validator(mode="after")
    def _clears_only_what_is_optional(self) -> Self:
        for name in sorted(self.model_fields_set - {"scope", "expires_at"}):
            if getattr(self, name) is None:
                raise ValueError(f"{name} may not be null")
        return self


class MemoryList(BaseModel):
    memories: list[Memory]
    next: str | None


class MemoryHistory(BaseModel):
    versions: list[Version]
    next: str | None


@router.get("")
def list_memories(
    mine: Mine,
    query: Annotated[str, Query(max_length=MAX_CONTENT)] = "",
    kind: Kind | None = None,
    pinned: bool | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> MemoryList:
    """Best first for a query, whose last word may be unfinished, and otherwise newest first."""
    after = tuple(read_cursor(cursor, int, str)) if cursor else None
    page = find(
        mine.db,
        mine.owner,
        mine.embedder,
        query=query,
        kind=kind,
        pinned=pinned,
        limit=limit,
        after=after,
        as_typed=True,
    )
    return MemoryList(
        memories=mine.cited(*page.memories), next=make_cursor(*page.next) if page.next else None
    )


@router.post("", status_code=201, responses=documented(409))
def add_memory(body: NewMemory, mine: Mine, response: Response) -> Memory:
    """A secret or an identity number gets 422 `sensitive_content`."""
    memory = mine.add(Memory(**body.model_dump()))
    response.headers["Location"] = f"/memories/{memory.id}"
    return memory


@router.get("/job")
def get_memory_job(mine: Mine) -> JobStatus:
    """Whether the memory job is reading the caller's threads, and which it could not read."""
    return status_of(mine.db, mine.owner, mine.settings.memory_idle_seconds)


@router.get("/{memory_id}", responses=documented(404))
def get_memory(memory_id: str, mine: Mine) -> Memory:
    return mine.cited(mine.get(memory_id))[0]


@router.get("/{memory_id}/history", responses=documented(404))
def get_memory_history(memory_id: str, mine: Mine, limit: Limit = 50, cursor: Cursor = None) -> MemoryHistory:
    """Newest first. A memory that was retired or has expired keeps its history until it is deleted."""
    page = mine.history(memory_id, limit=limit, before=read_cursor(cursor, int)[0] if cursor else None)
    return MemoryHistory(versions=page.versions, next=make_cursor(page.next) if page.next else None)


@router.patch("/{memory_id}", responses=documented(404, 409))
def correct_memory(memory_id: str, body: Correction, mine: Mine) -> Memory:
    return mine.cited(mine.correct(memory_id, body.model_dump(exclude_unset=True)))[0]


@router.delete("/{memory_id}", status_code=204, responses=documented(404, 409))
def delete_memory(memory_id: str, mine: Mine) -> None:
    """Deletes every version, takes the fact out of summaries, and keeps old conversations from bringing it back."""
    mine.delete(memory_id)

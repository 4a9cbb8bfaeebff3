"""/threads: create, read, label, copy and delete one thread."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

from fastapi import APIRouter, Header, Query, Request, Response
from langgraph.types import StateUpdate
from pydantic import Field
from typing_extensions import TypedDict

from threadkeep.approvals.agent_inbox import with_arguments
from threadkeep.engine.engine import Engine
from threadkeep.engine.run_config import as_command
from threadkeep.errors import Invalid
from threadkeep.http.access import tags_in
from threadkeep.http.parameters import (
    IdempotencyKey,
    TheAccess,
    TheCaller,
    TheEngine,
    ThreadId,
    require_operator,
)
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import (
    Body,
    Json,
    ThreadInPath,
    selected,
    thread_state,
)
from threadkeep.http.protocol.run_request import Command
from threadkeep.http.sign_in import PARENT_RUN
from threadkeep.identity import Caller
from threadkeep.runs import thread_ttl, threads
from threadkeep.runs.thread_ttl import Strategy, ThreadTtl
from threadkeep.runs.threads import Thread
from threadkeep.service import child_runs, follow
from threadkeep.service.threads import state_page, state_update, thread_create, thread_search
from threadkeep.service.threads.state_read import ThreadState
from threadkeep.service.threads.thread_copy import copy_thread
from threadkeep.service.threads.thread_search import ThreadStatus
from threadkeep.storage.database import Row
from threadkeep.storage.scoping import thread_key
from threadkeep.storage.store import MAX_TTL_MINUTES
from threadkeep.text import digest

router = APIRouter(prefix="/threads", tags=["threads"], responses=documented(404))


class ThreadView(TypedDict, total=False):
    thread_id: str
    created_at: datetime
    updated_at: datetime
    state_updated_at: datetime
    metadata: Json
    config: Annotated[Json, Field(description="Of its last run, as are `context` and `error`.")]
    context: Json
    error: Json | None
    status: ThreadStatus
    values: Any
    interrupts: Annotated[dict[str, list[Json]], Field(description="By the id of the task that waits.")]
    ttl: Annotated[Json, Field(description="With `include=ttl`, if it has one.")]
    extracted: Annotated[Json, Field(description="With a search's `extract`.")]


class Update(Body):
    as_node: str
    values: Any = None
    command: Command | None = None

    def given(self) -> Any:
        return as_command(self.command.stored()) if self.command else self.values


class Superstep(Body):
    updates: Annotated[list[Update], Field(min_length=1)]


class Ttl(Body):
    ttl: float = Field(ge=0, le=MAX_TTL_MINUTES, description="Minutes since the thread last changed.")
    strategy: Strategy = "delete"

    def stored(self) -> ThreadTtl:
        return ThreadTtl(self.ttl, self.strategy)


class NewThread(Body):
    thread_id: ThreadId | None = Field(None, description="Made if absent.")
    metadata: Json = {}
    if_exists: Literal["raise", "do_nothing"] = "raise"
    supersteps: Annotated[list[Superstep], Field(max_length=100, description="Its first state.")] = []
    ttl: Ttl | None = None


class ThreadChange(Body):
    metadata: Json = Field({}, description="Merged into the thread's.")
    ttl: Ttl | None = None


def view_of(engine: Engine, caller: Caller, row: Row) -> ThreadView:
    return next(views_of(engine, caller, [row]))


def views_of(
    engine: Engine, caller: Caller, rows: list[Row], select: Collection[str] | None = None
) -> Iterator[ThreadView]:
    """Each state is rebuilt only when its thread is reached."""
    served = engine.graphs.ids if not select or {"values", "interrupts"} & set(select) else []
    read = [
        Thread(row["thread_key"], row["thread_id"], row["graph_id"])
        for row in rows
        if row["graph_id"] in served
    ]
    paused = {row["thread_key"] for row in rows if row["status"] == "interrupted"}
    states = state_page.states(engine, read, caller, paused=paused)
    for row in rows:
        shown = {name: value for name, value in row.items() if name not in ("thread_key", "graph_id")}
        shown |= (
            _state_fields(next(states)) if row["graph_id"] in served else {"values": None, "interrupts": {}}
        )
        yield selected(shown, select)


def _state_fields(stored: ThreadState) -> Json:
    state = stored.with_every_pause(stored.read())
    waiting = [task for task in state["tasks"] if task["interrupts"]]
    return {
        "values": state["values"] if state["created_at"] else None,
        "interrupts": {task["id"]: [*map(with_arguments, task["interrupts"])] for task in waiting},
    }


@router.post("", responses=documented(403, 409))
def create_thread(
    engine: TheEngine,
    caller: TheCaller,
    access: TheAccess,
    body: NewThread = NewThread(),  # noqa: B008
    idempotency_key: IdempotencyKey = None,
) -> ThreadView:
    made_id = uuid4()
    if idempotency_key and not body.supersteps:
        made_id = UUID(digest("thread", caller.owner, idempotency_key))
    thread_id = body.thread_id or str(made_id)
    metadata = tags_in(
        access.to_thread("create", thread_id, metadata={**body.metadata}, if_exists=body.if_exists)
    )
    if body.supersteps:
        require_operator(engine, caller, "Creating a thread with a state")
    named = metadata.get("graph_id")
    thread = Thread(thread_key(caller, thread_id), thread_id, named if named in engine.graphs.ids else None)
    may_exist = body.if_exists == "do_nothing" or body.thread_id is None
    ttl = body.ttl.stored() if body.ttl else engine.keys.thread_ttl
    row, made = thread_create.create(engine.db, caller, thread, metadata, may_exist=may_exist, ttl=ttl)
    if body.supersteps:
        thread = replace(thread, graph_id=row["graph_id"] or thread.graph_id)
        _fill(ThreadState(engine, thread, caller), body.supersteps, made=made)
        row = thread_search.get(engine.db, caller, thread_id)
    return view_of(engine, caller, row)


def _fill(stored: ThreadState, supersteps: list[Superstep], *, made: bool) -> None:
    steps = [[StateUpdate(each.given(), each.as_node) for each in step.updates] for step in supersteps]
    try:
        state_update.begin(stored, steps)
    except Invalid:
        if made:
            threads.delete(stored.engine.backend, [stored.thread.key])
        raise


@router.get("/{thread_id}")
def get_thread(
    thread_id: ThreadInPath,
    engine: TheEngine,
    caller: TheCaller,
    access: TheAccess,
    include: Annotated[
        list[str] | None, Query(description="`ttl` adds that field. Others add nothing.")
    ] = None,
) -> ThreadView:
    access.to_thread("read", thread_id)
    row = thread_search.get(engine.db, caller, thread_id)
    if row["status"] in ("busy", "interrupted"):
        follow.nudge(engine, row["thread_key"])
    view = view_of(engine, caller, row)
    # The Python SDK joins the names with commas, and the npm one repeats the parameter.
    included = {name.strip() for each in include or () for name in each.split(",")}
    if "ttl" in included and (ttl := thread_ttl.shown(engine.db, row["thread_key"])):
        view["ttl"] = ttl
    return view


@router.patch(
    "/{thread_id}",
    response_model=ThreadView,
    responses={204: {"description": "With `Prefer: return=minimal`."}},
)
def update_thread(
    thread_id: ThreadInPath,
    body: ThreadChange,
    engine: TheEngine,
    caller: TheCaller,
    access: TheAccess,
    prefer: Annotated[str, Header()] = "",
) -> Any:
    metadata = tags_in(access.to_thread("update", thread_id, metadata={**body.metadata}))
    row = thread_search.get(engine.db, caller, thread_id, label=metadata)
    changes = [thread_ttl.setting(row["thread_key"], body.ttl.stored())] if body.ttl else []
    if row["graph_id"] is None and metadata.get("graph_id") in engine.graphs.ids:
        changes.append(thread_create.first_graph(row["thread_key"], metadata["graph_id"]))
    if changes:
        engine.db.batch(*changes)
        row = thread_search.get(engine.db, caller, thread_id)
    return Response(status_code=204) if "return=minimal" in prefer else view_of(engine, caller, row)


@router.post("/{thread_id}/copy", responses=documented(409))
def copy(thread_id: ThreadInPath, engine: TheEngine, caller: TheCaller, access: TheAccess) -> ThreadView:
    """A new thread with the same checkpoints. No approval is copied."""
    access.to_thread("read", thread_id)
    copy_id = str(uuid4())
    tags = tags_in(access.to_thread("create", copy_id, metadata={}))
    copy_thread(engine.backend, caller, thread_id, copy_id)
    return view_of(engine, caller, thread_search.get(engine.db, caller, copy_id, label=tags))


@router.delete("/{thread_id}", status_code=204)
def delete_thread(stored: Annotated[ThreadState, thread_state("delete")], request: Request) -> None:
    """With its runs, approvals and checkpoints. A run under way stops, and writes nothing more."""
    if parent := request.scope.get(PARENT_RUN):
        child_runs.refuse_if_paused(parent, stored.thread.key)
    threads.delete(stored.engine.backend, [stored.thread.key])

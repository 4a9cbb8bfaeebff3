"""/threads/{thread_id}/state and /history: reading checkpoints, and forking from them."""

from collections.abc import Callable
from typing import Annotated, Any, cast

from fastapi import APIRouter, Query, Request
from langgraph.constants import END
from langgraph.types import StateUpdate
from pydantic import BeforeValidator, Field
from typing_extensions import TypedDict

from threadkeep.errors import Invalid
from threadkeep.http.parameters import Began, FreeText, TheCaller, require_operator
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import (
    Body,
    CheckpointRef,
    Json,
    PageLimit,
    PageSize,
    TheState,
    place_of,
    thread_state,
)
from threadkeep.http.sign_in import PARENT_RUN
from threadkeep.service import child_runs, follow, withdrawal
from threadkeep.service.threads import checkpoint_metadata, state_update
from threadkeep.service.threads.state_read import HEAD, State, ThreadState

router = APIRouter(prefix="/threads/{thread_id}", tags=["state"], responses=documented(404))

Select = Annotated[list[str] | None, Query(description="Fields to give. `values.<key>` gives one key.")]


class Checkpoint(TypedDict, total=False):
    thread_id: str
    checkpoint_ns: str
    checkpoint_id: str | None
    checkpoint_map: dict[str, str]


class Task(TypedDict):
    id: str
    name: str
    path: list[Any]
    error: Annotated[str | None, Field(description="The class of the error.")]
    interrupts: list[Json]
    checkpoint: Annotated[Checkpoint | None, Field(description="Where a subgraph keeps its own.")]
    state: Annotated[Json | None, Field(description="A subgraph's, with `subgraphs`.")]
    result: Any


class StateView(TypedDict, total=False):
    values: Any
    next: list[str]
    tasks: list[Task]
    interrupts: list[Json]
    metadata: Json
    created_at: str | None
    checkpoint: Checkpoint
    parent_checkpoint: Checkpoint | None
    checkpoint_id: str | None
    parent_checkpoint_id: str | None


class StateQuery(Body):
    checkpoint: CheckpointRef | None = None
    subgraphs: bool = False
    select: list[str] | None = None


class StateChange(Body):
    values: Any = None
    as_node: str | None = Field(None, description="The node that the values count as coming from.")
    checkpoint: CheckpointRef | None = Field(None, description="An earlier one makes a fork.")
    checkpoint_id: str | None = None
    overwrite: bool = Field(
        False,
        description="Each key takes exactly the value given, past its reducer. An unknown key is refused.",
    )


class MetadataChange(Body):
    metadata: Json = Field({}, description="Merged into the checkpoint's.")
    checkpoint: CheckpointRef | None = None
    checkpoint_id: str | None = None


class Changed(TypedDict):
    checkpoint: Checkpoint
    configurable: Checkpoint
    checkpoint_id: str


def _checkpoint_id(given: Any) -> Any:
    """The Python SDK sends an id or a checkpoint; the JavaScript one, a config."""
    if isinstance(given, dict):
        inner = given.get("configurable", given)
        return inner.get("checkpoint_id") if isinstance(inner, dict) else inner
    return given


class HistoryQuery(Body):
    limit: PageSize = 10
    before: Annotated[
        str | None, BeforeValidator(_checkpoint_id, json_schema_input_type=str | Json | None)
    ] = Field(None, description="The last checkpoint of the page before, or its id.")
    metadata: Json = {}
    checkpoint: CheckpointRef | None = None
    select: list[str] | None = None


def _selecting(select: list[str] | None) -> Callable[[State], State]:
    names = [name for name in select or () if not name.startswith("values.")]
    keys = [name.removeprefix("values.") for name in select or () if name not in names]
    if unknown := set(names) - StateView.__annotations__.keys():
        raise Invalid(f"`select`: a state has no field {min(unknown)[:100]!a}.")

    def trim(state: State) -> State:
        kept = {name: state[name] for name in names} if select else state
        if keys and "values" not in kept and isinstance(state["values"], dict):
            kept["values"] = {key: state["values"][key] for key in keys if key in state["values"]}
        return kept

    return trim


@router.get("/state")
def get_state(stored: TheState, subgraphs: bool = False, select: Select = None) -> StateView:
    follow.nudge(stored.engine, stored.thread.key)
    return find_state(stored, StateQuery(subgraphs=subgraphs, select=select))


@router.post("/state/checkpoint")
def find_state(stored: TheState, body: StateQuery) -> StateView:
    place = place_of(body.checkpoint)
    state = stored.read(place, subgraphs=body.subgraphs)
    if place == HEAD:
        state = stored.with_every_pause(state)
    return cast(StateView, _selecting(body.select)(state))


@router.get("/state/{checkpoint_id}")
def get_state_at(
    stored: TheState, checkpoint_id: str, subgraphs: bool = False, select: Select = None
) -> StateView:
    checkpoint = CheckpointRef(checkpoint_id=checkpoint_id)
    return find_state(stored, StateQuery(checkpoint=checkpoint, subgraphs=subgraphs, select=select))


@router.post("/state", responses=documented(403, 409))
def update_state(
    stored: Annotated[ThreadState, thread_state("update")],
    body: StateChange,
    caller: TheCaller,
    request: Request,
) -> Changed:
    """Writes a new checkpoint, which becomes the head. Run with no input to go on from it.

    From an end user, no values as `__end__` withdraw what the thread waits for, and write nothing.
    """
    place = place_of(body.checkpoint, body.checkpoint_id)
    withdraws = not caller.operator and (body.values, body.as_node, place) == (None, END, HEAD)
    if not withdraws:
        require_operator(stored.engine, caller, "Updating a thread's state")
    if parent := request.scope.get(PARENT_RUN):
        child_runs.refuse_if_paused(parent, stored.thread.key)
    if withdraws:
        written = withdrawal.by_update(stored, caller)
    else:
        steps = [[StateUpdate(body.values, body.as_node)]]
        written = state_update.update(stored, place, steps, overwrite=body.overwrite)
    checkpoint = cast(Checkpoint, written)
    return {"checkpoint": checkpoint, "configurable": checkpoint, "checkpoint_id": written["checkpoint_id"]}


@router.patch("/state", status_code=204)
def update_checkpoint_metadata(
    stored: Annotated[ThreadState, thread_state("update")], body: MetadataChange
) -> None:
    """By default the head's. It writes no new checkpoint, so a pending approval stays as it is."""
    checkpoint_metadata.merge(stored, place_of(body.checkpoint, body.checkpoint_id), body.metadata)


@router.post("/history")
def search_history(stored: TheState, body: HistoryQuery, began: Began) -> list[StateView]:
    """Newest first, across all branches. A page of large states holds fewer than `limit`; the last is empty."""
    page = stored.history(
        place_of(body.checkpoint),
        before=body.before or None,
        metadata=body.metadata,
        limit=body.limit,
        until=follow.work_until(stored.engine, began),
        trim=_selecting(body.select),
    )
    return cast(list[StateView], page)


@router.get("/history")
def get_history(
    stored: TheState, began: Began, limit: PageLimit = 10, before: FreeText | None = None
) -> list[StateView]:
    return search_history(stored, HistoryQuery(limit=limit, before=before), began)

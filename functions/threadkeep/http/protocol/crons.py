"""/runs/crons: runs on a schedule."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from fastapi import APIRouter, Depends, Request, Response
from pydantic import AfterValidator, ConfigDict, Field
from typing_extensions import TypedDict

from threadkeep import reply_size
from threadkeep.errors import NotFound
from threadkeep.http.access import Access, as_uuid, tags_in
from threadkeep.http.parameters import (
    IdempotencyKey,
    TheAccess,
    TheCaller,
    TheEngine,
    ThreadId,
    known_id,
    require_operator,
)
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import (
    Body,
    Config,
    Json,
    Offset,
    PageSize,
    ThreadInPath,
    selected,
)
from threadkeep.http.protocol.run_request import Nodes, RunBody, StreamMode
from threadkeep.http.sign_in import PARENT_RUN
from threadkeep.runs.crons import Cron
from threadkeep.service import crons
from threadkeep.service.assistants import assistants_of
from threadkeep.service.crons import Edit, Filter, SortBy
from threadkeep.service.policies.run_webhook import check_webhook
from threadkeep.service.submit import Strategy

router = APIRouter(tags=["crons"], responses=documented(404))

CronField = Literal[
    "cron_id", "assistant_id", "thread_id", "user_id", "schedule", "timezone", "end_time", "enabled",
    "on_run_completed", "payload", "metadata", "next_run_date", "last_run_id", "last_error", "created_at",
    "updated_at", "now",
]  # fmt: skip
# The settings of the cron itself. All others belong to its runs.
_OWN = {"schedule", "timezone", "end_time", "enabled", "on_run_completed"}
_NO_ASSISTANT = "00000000-0000-0000-0000-000000000000"


class CronView(TypedDict, total=False):
    cron_id: str
    assistant_id: str
    thread_id: str | None
    user_id: str
    schedule: str
    timezone: str | None
    end_time: datetime | None
    enabled: bool
    on_run_completed: str | None
    payload: Annotated[Json, Field(description="What each tick asks for, as the body of a run.")]
    metadata: Json
    next_run_date: Annotated[datetime | None, Field(description="Null if it is disabled, or past its end.")]
    last_run_id: str | None
    last_error: Annotated[str | None, Field(description="The code of why the last tick started no run.")]
    created_at: datetime
    updated_at: datetime
    now: datetime


Schedule = Annotated[str, Field(max_length=1000, description="As in a crontab. A sixth field is the second.")]


def _storable(time: datetime) -> datetime:
    # A bare year is read as seconds since 1970. Python cannot read back a time that another zone puts past 9999.
    if not 2000 <= time.year < 9999:
        raise ValueError("must be between the years 2000 and 9998")
    return time


EndTime = Annotated[datetime, AfterValidator(_storable)]


class CronChanges(Body):
    nullable: ClassVar = {"end_time"}

    schedule: Schedule | None = None
    timezone: Annotated[str, Field(max_length=100)] | None = Field(None, description="By default, UTC.")
    end_time: EndTime | None = Field(None, description="With no offset, in `timezone`. Null removes it.")
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] | None = Field(None, description="For a cron with no thread.")
    input: Any = None
    config: Config | None = None
    context: Json | None = None
    metadata: Json = Field({}, description="Merged into the cron's.")
    interrupt_before: Nodes = None
    interrupt_after: Nodes = None
    multitask_strategy: Strategy = "enqueue"
    stream_mode: StreamMode | list[StreamMode] = "values"
    stream_subgraphs: bool = False
    stream_resumable: bool = False
    durability: Literal["sync", "async", "exit"] = "sync"
    checkpoint_during: bool = True
    webhook: str | None = Field(None, description="Called when each run ends. Empty text removes it.")

    def for_handlers(self) -> Json:
        payload = self.model_dump(mode="json", exclude_unset=True, exclude=_OWN)
        return {
            "payload": payload,
            "schedule": self.schedule,
            "end_time": self.end_time,
            "metadata": {**self.metadata},
        }

    def applied_to(self, cron: Cron) -> Cron:
        given = self.model_dump(mode="json", exclude_unset=True, exclude=_OWN)
        metadata = {"metadata": cron.metadata | self.metadata}
        payload = {**cron.payload, **given, **metadata, "assistant_id": cron.assistant_id}
        request = RunBody.model_validate(payload).request("create")
        cron = replace(cron, on_run_completed=cron.on_run_completed or (None if cron.thread_id else "delete"))
        own = {name: getattr(self, name) for name in _OWN & self.model_fields_set}
        if cron.thread_id:
            own.pop("on_run_completed", None)
        return replace(cron, **own, payload=payload, request=request, metadata=request.get("metadata", {}))


class NewCron(CronChanges):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "assistant_id": "agent",
                    "schedule": "0 9 * * MON",
                    "timezone": "Asia/Shanghai",
                    "input": {"messages": [{"role": "user", "content": "北京天气怎么样"}]},
                }
            ]
        }
    )

    assistant_id: str = Field(description="An assistant's id, or a graph's name.")
    schedule: Schedule


class CronCount(Body):
    assistant_id: str | None = None
    thread_id: ThreadId | None = None
    enabled: bool | None = None
    metadata: Json = {}

    def wanted(self, access: Access, limit: int = 0, offset: int = 0) -> Filter:
        engine, caller = access.engine, access.caller
        try:
            assistant_id = (
                self.assistant_id and assistants_of(engine, caller).get(self.assistant_id).assistant_id
            )
        except NotFound:
            assistant_id = _NO_ASSISTANT
        ids = {"assistant_id": as_uuid(assistant_id), "thread_id": as_uuid(self.thread_id)}
        allowed = access.ask(
            "crons", "search", {**ids, "metadata": self.metadata, "limit": limit, "offset": offset}
        )
        return Filter(assistant_id or None, self.thread_id, self.enabled, self.metadata, allowed)


class CronSearch(CronCount):
    limit: PageSize = 10
    offset: Offset = 0
    sort_by: SortBy = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[CronField] | None = None


def _view(cron: Cron, select: list[CronField] | None = None) -> CronView:
    shown = {**vars(cron), "user_id": cron.caller.user}
    view: CronView = selected(shown, select or CronView.__annotations__)
    return view


async def _cron_id(cron_id: str) -> str:
    return known_id(cron_id, "cron")


CronInPath = Annotated[str, Depends(_cron_id)]


def _reached(access: Access, action: str, cron_id: str, **more: Any) -> Json:
    """The value, as the project's handlers have left it."""
    value = {"cron_id": as_uuid(cron_id), **more}
    if not access.handlers:
        return value
    stored = crons.get(access.engine.db, access.caller, cron_id)
    return access.to_record("crons", action, value, stored.metadata, crons.missing())


def _edit(request: Request, access: Access, body: CronChanges) -> Edit:
    """Nobody is there when a cron ticks, so what holds for starting its run is settled now."""

    def edit(stored: Cron) -> Cron:
        cron = body.applied_to(stored)
        asked = cron.request
        if access.handlers:
            asked = access.to_run(replace(crons.submission(access.engine, cron), request=asked)).request
        if parent := request.scope.get(PARENT_RUN):
            asked = {**asked, "parent_thread": parent.fence.thread_key}
        return replace(cron, request=asked, metadata=asked.get("metadata", {}))

    return edit


def _create(
    request: Request, access: Access, thread_id: str | None, body: NewCron, key: str | None
) -> CronView:
    engine, caller = access.engine, access.caller
    require_operator(engine, caller, "Creating a cron")
    value = {**body.for_handlers(), "cron_id": None, "thread_id": as_uuid(thread_id), "user_id": caller.user}
    access.ask("crons", "create", value)
    body.metadata = tags_in(value)
    if thread_id:
        access.to_thread("read", thread_id)
    check_webhook(engine, body.webhook)
    return _view(
        crons.create(engine, caller, thread_id, body.assistant_id, _edit(request, access, body), key)
    )


@router.post("/runs/crons", responses=documented(403, 429))
def create_cron(
    body: NewCron, request: Request, access: TheAccess, idempotency_key: IdempotencyKey = None
) -> CronView:
    """Each tick runs on a new thread."""
    return _create(request, access, None, body, idempotency_key)


@router.post("/threads/{thread_id}/runs/crons", responses=documented(403, 429))
def create_cron_for_thread(
    thread_id: ThreadInPath,
    body: NewCron,
    request: Request,
    access: TheAccess,
    idempotency_key: IdempotencyKey = None,
) -> CronView:
    return _create(request, access, thread_id, body, idempotency_key)


@router.post("/runs/crons/search")
def search_crons(body: CronSearch, engine: TheEngine, caller: TheCaller, access: TheAccess) -> list[CronView]:
    page = crons.search(
        engine.db,
        caller,
        body.wanted(access, body.limit, body.offset),
        sort_by=body.sort_by,
        descending=body.sort_order == "desc",
        limit=body.limit,
        offset=body.offset,
    )
    return reply_size.whole_page((_view(each, body.select) for each in page), len(page))


@router.post("/runs/crons/count")
def count_crons(body: CronCount, engine: TheEngine, caller: TheCaller, access: TheAccess) -> int:
    return crons.count(engine.db, caller, body.wanted(access))


@router.get("/runs/crons/{cron_id}")
def get_cron(cron_id: CronInPath, engine: TheEngine, caller: TheCaller, access: TheAccess) -> CronView:
    _reached(access, "read", cron_id)
    return _view(crons.get(engine.db, caller, cron_id))


@router.patch("/runs/crons/{cron_id}", responses=documented(403))
def update_cron(
    cron_id: CronInPath,
    body: CronChanges,
    request: Request,
    engine: TheEngine,
    caller: TheCaller,
    access: TheAccess,
) -> CronView:
    """Its owner can always disable it. Any other change needs an operator."""
    only_disables = not body.enabled and body.model_fields_set == {"enabled"}
    if not only_disables:
        require_operator(engine, caller, "Changing a cron")
    body.metadata = tags_in(_reached(access, "update", cron_id, **body.for_handlers()))
    check_webhook(engine, body.webhook)
    return _view(
        crons.update(
            engine, caller, cron_id, body.applied_to if only_disables else _edit(request, access, body)
        )
    )


@router.delete("/runs/crons/{cron_id}", status_code=204, response_class=Response)
def delete_cron(cron_id: CronInPath, engine: TheEngine, caller: TheCaller, access: TheAccess) -> None:
    _reached(access, "delete", cron_id)
    crons.delete(engine.db, caller, cron_id)

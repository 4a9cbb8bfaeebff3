"""/me: say who the caller is, and take out or erase all of the caller's data."""

from dataclasses import astuple
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from threadkeep.http.files.routes import FileView, absolute
from threadkeep.http.paging import Cursor, Limit, make_cursor, read_cursor
from threadkeep.http.parameters import TheAccess, TheCaller, TheEngine
from threadkeep.http.problems import documented
from threadkeep.http.staff import is_staff
from threadkeep.memory.facts import Memory
from threadkeep.runs import users
from threadkeep.service import user_export
from threadkeep.service.user_erasure import erase

router = APIRouter(prefix="/me", tags=["me"])

Records = list[dict[str, Any]]


class Me(BaseModel):
    user: str
    tenant: str | None
    email: str | None = Field(description="Only if the provider has verified it.")
    groups: list[str]
    operator: bool
    staff: bool = Field(description="Whether the caller may use `/admin`.")


class Export(BaseModel):
    user: str
    tenant: str | None
    email: str | None = Field(description="Where approval mail goes.")
    memories: list[Memory]
    memory_versions: Records = Field(description="Earlier states. With no `memory`, it stopped holding then.")
    store: Records
    threads: Records
    messages: Records = Field(description="Of each thread's current branch, newest first.")
    indexed_messages: Records = Field(description="What a search can find, on every branch.")
    runs: Records
    approvals: Records
    votes: Records = Field(description="The caller's own, on anyone's approvals.")
    audit_events: Records = Field(description="Those that name the caller, without other people's names.")
    mails: Records = Field(description="The mails about approvals that were sent to the caller.")
    effects: Records = Field(description="The ledger of calls that run at most once.")
    crons: Records
    usage: Records = Field(description="Runs and model tokens, by UTC day.")
    files: list[FileView]
    memory_failures: Records = Field(description="Why the memory job last failed on a thread.")
    next: str | None


@router.get("")
async def get_me(caller: TheCaller, request: Request) -> Me:
    """What the token says of the caller. Reads nothing that is stored."""
    return Me(
        user=caller.user,
        tenant=caller.tenant,
        email=caller.email,
        groups=list(caller.groups),
        operator=caller.operator,
        staff=is_staff(request.scope),
    )


@router.get("/caller")
async def get_caller(caller: TheCaller, request: Request) -> Me:
    """The same, for a client that must work with any project: a project's own `GET /me` takes the place of ours."""
    return await get_me(caller, request)


@router.get("/export")
def export_my_data(
    engine: TheEngine,
    caller: TheCaller,
    access: TheAccess,
    request: Request,
    response: Response,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Export:
    """A page holds up to `limit` records in all. Follow `next`, and join the lists of the same name."""
    access.to_every_thread("read")
    access.to_own_items("search")
    start = user_export.ExportPosition(*(read_cursor(cursor, str, str, str, int) if cursor else ()))
    records, following = user_export.page(engine, caller, limit, start)
    for file in records["files"]:
        file["download_url"] = absolute(request, file["download_url"])
    response.headers["Cache-Control"] = "no-store"
    cursor = make_cursor(*astuple(following)) if following else None
    profile = {"user": caller.user, "tenant": caller.tenant, "email": users.email_of(engine.db, caller.owner)}
    return Export.model_validate({**profile, **records, "next": cursor})


@router.delete("", status_code=204, responses=documented(409))
def erase_my_data(engine: TheEngine, caller: TheCaller, access: TheAccess) -> None:
    """Stops the caller's runs and deletes their data. `KEEP_AUDIT` keeps what an audit needs."""
    access.to_every_thread("delete")
    access.to_own_items("delete")
    erase(engine.backend, caller)

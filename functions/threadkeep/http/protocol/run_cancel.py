"""Cancels one run or many, and deletes one."""

from typing import Annotated, Self
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import Field, model_validator

from threadkeep.errors import NotFound
from threadkeep.http.parameters import TheAccess, TheCaller, TheEngine, ThreadId
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import MAX_PAGE, Body
from threadkeep.http.protocol.runs import LATER, RUN, TheRun, responder_for
from threadkeep.runs.lifecycle import CancelMode
from threadkeep.service import cancel, follow
from threadkeep.service.cancel import Unfinished
from threadkeep.storage.scoping import thread_key

router = APIRouter(tags=["runs"], responses=documented(404))


class RunsToCancel(Body):
    """Either `status`, or `thread_id` with `run_ids`."""

    status: Annotated[Unfinished | None, Field(description="On all of the caller's threads.")] = None
    thread_id: ThreadId | None = None
    run_ids: Annotated[list[UUID], Field(max_length=MAX_PAGE)] | None = None

    @model_validator(mode="after")
    def _names_them_one_way(self) -> Self:
        if self.model_fields_set not in ({"status"}, {"thread_id", "run_ids"}):
            raise ValueError("Send either `status`, or `thread_id` with `run_ids`.")
        return self


@router.post(
    RUN + "/cancel",
    status_code=202,
    response_class=Response,
    responses={204: {"description": "With `wait`: it has stopped."}, **LATER},
)
async def cancel_run(
    run: TheRun,
    request: Request,
    engine: TheEngine,
    caller: TheCaller,
    wait: bool = False,
    action: CancelMode = "interrupt",
) -> Response:
    """`rollback` also removes its checkpoints. An effect under way is finished and recorded first."""
    if run.ended:
        raise NotFound("This run has ended, so there is nothing to cancel.", code="run_ended")
    await to_thread.run_sync(cancel.cancel_turn, engine.backend, run.thread_key, run.turn_id, action)
    if not wait:
        return Response(status_code=202)
    return await responder_for(engine, caller, request, run).result(wanted=False)


@router.post("/runs/cancel", status_code=204, response_class=Response)
def cancel_runs(
    body: RunsToCancel, request: Request, access: TheAccess, action: CancelMode = "interrupt"
) -> None:
    """Passes over runs that have ended. 404 if that leaves none."""
    engine, caller = access.engine, access.caller
    asked = {"action": action, "metadata": {"run_ids": body.run_ids, "status": body.status}}
    if body.status:
        allowed = access.ask("threads", "update", {"thread_id": None, **asked})
        turns = cancel.turns_with(engine.db, caller, body.status, allowed)
    else:
        assert body.thread_id
        access.to_thread("update", body.thread_id, **asked)
        run_ids = [str(each) for each in body.run_ids or ()]
        turns = cancel.turns_of(engine.db, caller, thread_key(caller, body.thread_id), run_ids)
    cancel.cancel_turns(engine.backend, turns, action, follow.wait_until(engine, request.state.began))


@router.delete(RUN, status_code=204, response_class=Response, responses=documented(409))
def delete_run(run: TheRun, engine: TheEngine) -> None:
    """Cancels it if it has not ended. What it has done to its thread stays."""
    cancel.delete_run(engine.backend, run)

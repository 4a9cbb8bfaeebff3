"""Starts a run, on a thread or stateless; or a batch of them."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Request, Response
from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from threadkeep.http.access import Access
from threadkeep.http.blocking import run_blocking
from threadkeep.http.parameters import IdempotencyKey, TheAccess, ThreadId
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import ThreadInPath
from threadkeep.http.protocol.run_request import RunBody
from threadkeep.http.protocol.run_responses import Responder, received_at
from threadkeep.http.protocol.runs import EVENTS, RESULT, RUNS, RunView, view_of
from threadkeep.http.sign_in import PARENT_RUN
from threadkeep.runs.requests import Idempotency
from threadkeep.service import child_runs, run_batch, run_read
from threadkeep.service.assistants import assistants_of
from threadkeep.service.policies.run_webhook import check_webhook
from threadkeep.service.submit import Submission, submit

router = APIRouter(tags=["runs"], responses=documented(404))

How = Literal["create", "wait", "stream"]
_STARTS = documented(403, 409, 410, 429)


@dataclass
class Starter:
    """What the routes that start a run share."""

    body: RunBody
    request: Request
    access: Access
    idempotency_key: str | None = None

    def __post_init__(self) -> None:
        self.engine, self.caller = self.access.engine, self.access.caller

    def create(self, thread_id: str | None, response: Response) -> RunView:
        responder = self._start(thread_id, "create")
        response.headers["Content-Location"] = responder.path
        return view_of(run_read.read(self.engine.db, self.caller, responder.run.run_id))

    async def wait(self, thread_id: str | None) -> Response:
        return await (await run_blocking(self._start, thread_id, "wait")).result()

    async def stream(self, thread_id: str | None) -> Response:
        return await (await run_blocking(self._start, thread_id, "stream")).stream(None)

    def submission(self, thread_id: str | None, how: How) -> Submission:
        """What the request asks for, as the project's handlers have left it."""
        body, engine, caller = self.body, self.engine, self.caller
        check_webhook(engine, body.webhook)
        assistant = assistants_of(engine, caller).get(body.assistant_id)
        submission = Submission(
            caller,
            thread_id,
            body.request(how),
            assistant.graph_id,
            assistant,
            body.place,
            strategy=body.multitask_strategy,
            create_thread=body.if_not_exists == "create",
            keep_thread=body.on_completion == "keep",
            idempotency=Idempotency.of(caller, self.idempotency_key, how, thread_id, body.fingerprint()),
            attended=how != "create" and not body.after_seconds,
            if_pending="queue" if body.after_seconds else "supersede",
            after_seconds=body.after_seconds,
            received_at=received_at(self.request),
        )
        if headers := self.request.app.state.configurable_headers:
            submission = replace(
                submission, request=headers.added_to(submission.request, self.request.headers)
            )
        submission = self.access.to_run(submission)
        parent = self.request.scope.get(PARENT_RUN)
        return child_runs.limited(parent, submission) if parent else submission

    def _start(self, thread_id: str | None, how: How) -> Responder:
        return Responder(
            self.engine,
            self.caller,
            self.request,
            submit(self.engine, self.submission(thread_id, how)),
            cancel_on_disconnect=self.body.on_disconnect == "cancel",
            discard=thread_id is None and not self.idempotency_key,
        )


async def _starter(
    body: RunBody, request: Request, access: TheAccess, idempotency_key: IdempotencyKey = None
) -> Starter:
    """FastAPI would call the class itself in a thread."""
    return Starter(body, request, access, idempotency_key)


Starting = Annotated[Starter, Depends(_starter)]


@router.post(RUNS, responses=_STARTS)
def create_run(thread_id: ThreadInPath, starter: Starting, response: Response) -> RunView:
    """Starts a run in the background."""
    return starter.create(thread_id, response)


@router.post(RUNS + "/wait", responses={**_STARTS, **RESULT})
async def wait_for_run(thread_id: ThreadInPath, starter: Starting) -> Response:
    return await starter.wait(thread_id)


@router.post(RUNS + "/stream", response_class=Response, responses={**_STARTS, **EVENTS})
async def stream_run(thread_id: ThreadInPath, starter: Starting) -> Response:
    return await starter.stream(thread_id)


@router.post("/runs", responses=_STARTS)
def create_stateless_run(starter: Starting, response: Response) -> RunView:
    return starter.create(None, response)


@router.post("/runs/wait", responses={**_STARTS, **RESULT})
async def wait_for_stateless_run(starter: Starting) -> Response:
    return await starter.wait(None)


@router.post("/runs/stream", response_class=Response, responses={**_STARTS, **EVENTS})
async def stream_stateless_run(starter: Starting) -> Response:
    return await starter.stream(None)


class BatchItem(RunBody):
    thread_id: ThreadId | None = Field(None, description="By default, the run is stateless.")

    @model_validator(mode="before")
    @classmethod
    def _from_javascript(cls, data: Any) -> Any:
        """The npm SDK sends a batch's items as its caller spelt them, with an `AbortSignal` as `{}`."""
        if not isinstance(data, dict):
            return data
        return {to_snake(name): value for name, value in data.items() if name != "signal"}


@router.post("/runs/batch", responses=_STARTS)
def create_stateless_runs(
    items: Annotated[list[BatchItem], Body(min_length=1)],
    request: Request,
    access: TheAccess,
    idempotency_key: IdempotencyKey = None,
) -> list[RunView]:
    """Starts them in the background. If one is refused, none starts."""
    engine, caller, batch = access.engine, access.caller, []
    run_batch.require_size(engine, len(items))
    for index, body in enumerate(items):
        with run_batch.item(index):
            batch.append(Starter(body, request, access).submission(body.thread_id, "create"))
    idempotency = Idempotency.of(caller, idempotency_key, "batch", [each.fingerprint() for each in items])
    run_ids = run_batch.submit_all(engine, batch, idempotency)
    return [view_of(each) for each in run_read.read_all(engine.db, caller, run_ids)]

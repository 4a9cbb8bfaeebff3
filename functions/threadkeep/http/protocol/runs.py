"""/runs and /threads/{thread_id}/runs: start, follow, list and cancel."""

import json
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Query, Request, Response
from pydantic import BeforeValidator
from typing_extensions import TypedDict

from threadkeep import reply_size
from threadkeep.engine.engine import Engine
from threadkeep.errors import Invalid, NotFound
from threadkeep.http.access import as_uuid
from threadkeep.http.parameters import IdempotencyKey, TheAccess, TheCaller, TheEngine, known_id
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import Json, PageLimit, ThreadInPath, selected, thread_state, unsupported
from threadkeep.http.protocol.run_request import RunBody, StreamMode, stream_modes
from threadkeep.http.protocol.run_responses import EVENT_STREAM, UNREAD, Responder, received_at
from threadkeep.http.protocol.still_running import StillRunning
from threadkeep.http.sign_in import PARENT_RUN
from threadkeep.identity import Caller
from threadkeep.runs.lifecycle import CancelMode
from threadkeep.runs.requests import Idempotency
from threadkeep.service import assistants, child_runs, follow, run_read
from threadkeep.service.assistants import assistants_of
from threadkeep.service.cancel import cancel_turn
from threadkeep.service.policies.run_webhook import check_webhook
from threadkeep.service.run_read import Run, RunStatus
from threadkeep.service.submit import Accepted, Submission, submit
from threadkeep.service.threads.state_read import ThreadState

router = APIRouter(tags=["runs"], responses=documented(404))

RUNS = "/threads/{thread_id}/runs"
RUN = RUNS + "/{run_id}"
RunField = Literal[
    "run_id", "thread_id", "assistant_id", "created_at", "updated_at", "status", "metadata", "kwargs",
    "multitask_strategy", "cancel_reason",
]  # fmt: skip
# What these fields show of a run's request.
_REQUEST_KEYS = {
    "kwargs": ("config", "context", "interrupt_before", "interrupt_after"),
    "metadata": ("metadata",),
}


class RunView(TypedDict, total=False):
    run_id: str
    thread_id: str
    assistant_id: str
    created_at: datetime
    updated_at: datetime
    status: RunStatus
    metadata: Json
    kwargs: Json
    multitask_strategy: str
    cancel_reason: str | None


_STARTS = documented(403, 409, 410, 429)
_LATER: dict[int | str, dict[str, Any]] = {
    303: {"model": StillRunning, "description": "Still running after `WAIT_SECONDS`. Join it at `Location`."}
}
_RESULT: dict[int | str, dict[str, Any]] = {
    200: {"description": "The state's values, with `__interrupt__` if it paused; or `__error__`."},
    **_LATER,
}
_EVENTS: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "Server-sent events. If the run goes on, so does the stream: at `Location`.",
        "content": {EVENT_STREAM: {}},
    }
}


def _view(run: Run) -> RunView:
    request = run.request
    assistant_id = request.get("assistant_id") or assistants.of_graph(run.graph_id).assistant_id
    return {
        "run_id": run.run_id,
        "thread_id": run.thread_id,
        "assistant_id": assistant_id,
        "created_at": run.created_at,
        "updated_at": run.updated_at,
        "status": run.status,
        "metadata": {**request.get("metadata", {}), "graph_id": run.graph_id, "assistant_id": assistant_id},
        "kwargs": {name: request.get(name) for name in _REQUEST_KEYS["kwargs"]},
        "multitask_strategy": request.get("multitask_strategy", "enqueue"),
        "cancel_reason": None,
    }


@dataclass
class Starter:
    """What the six routes that start a run share."""

    body: RunBody
    request: Request
    engine: TheEngine
    caller: TheCaller
    access: TheAccess
    idempotency_key: IdempotencyKey = None

    def create(self, thread_id: str | None, response: Response) -> RunView:
        responder = self._start(thread_id, "create")
        response.headers["Content-Location"] = responder.path
        return _view(run_read.read(self.engine.db, self.caller, responder.run.run_id))

    async def wait(self, thread_id: str | None) -> Response:
        return await (await to_thread.run_sync(self._start, thread_id, "wait")).result()

    async def stream(self, thread_id: str | None) -> Response:
        return await (await to_thread.run_sync(self._start, thread_id, "stream")).stream(None)

    def _start(self, thread_id: str | None, how: Literal["create", "wait", "stream"]) -> Responder:
        body, engine, caller = self.body, self.engine, self.caller
        if thread_id is not None and body.on_completion == "delete":
            raise unsupported("`on_completion` on a thread", "Start a stateless run, or delete the thread.")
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
        if parent := self.request.scope.get(PARENT_RUN):
            submission = child_runs.limited(parent, submission)
        return Responder(
            engine,
            caller,
            self.request,
            submit(engine, submission),
            cancel_on_disconnect=body.on_disconnect == "cancel",
            discard=thread_id is None and not self.idempotency_key,
        )


Starting = Annotated[Starter, Depends()]


@router.post(RUNS, responses=_STARTS)
def create_run(thread_id: ThreadInPath, starter: Starting, response: Response) -> RunView:
    """Starts a run in the background."""
    return starter.create(thread_id, response)


@router.post(RUNS + "/wait", responses={**_STARTS, **_RESULT})
async def wait_for_run(thread_id: ThreadInPath, starter: Starting) -> Response:
    return await starter.wait(thread_id)


@router.post(RUNS + "/stream", response_class=Response, responses={**_STARTS, **_EVENTS})
async def stream_run(thread_id: ThreadInPath, starter: Starting) -> Response:
    return await starter.stream(thread_id)


@router.post("/runs", responses=_STARTS)
def create_stateless_run(starter: Starting, response: Response) -> RunView:
    return starter.create(None, response)


@router.post("/runs/wait", responses={**_STARTS, **_RESULT})
async def wait_for_stateless_run(starter: Starting) -> Response:
    return await starter.wait(None)


@router.post("/runs/stream", response_class=Response, responses={**_STARTS, **_EVENTS})
async def stream_stateless_run(starter: Starting) -> Response:
    return await starter.stream(None)


def _any_run(run_id: str, request: Request, access: TheAccess) -> Run:
    run = run_read.read(access.engine.db, access.caller, known_id(run_id, "run"))
    if request.method == "GET":
        access.to_thread("read", run.thread_id, run_id=as_uuid(run.run_id))
    else:
        action = request.query_params.get("action", "interrupt")
        access.to_thread("update", run.thread_id, action=action, metadata={"run_ids": [as_uuid(run.run_id)]})
    return run


AnyRun = Annotated[Run, Depends(_any_run)]


async def _run(thread_id: ThreadInPath, run: AnyRun) -> Run:
    if run.thread_id != thread_id:
        raise run_read.missing()
    return run


TheRun = Annotated[Run, Depends(_run)]


def _responder(engine: Engine, caller: Caller, request: Request, run: Run, cancel: bool = False) -> Responder:
    accepted = Accepted(run.run_id, run.thread_key, run.thread_id)
    return Responder(engine, caller, request, accepted, cancel_on_disconnect=cancel)


@router.get(RUNS)
def list_runs(
    stored: Annotated[ThreadState, thread_state("search")],
    caller: TheCaller,
    limit: PageLimit = 10,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    status: RunStatus | None = None,
    select: Annotated[list[RunField] | None, Query()] = None,
) -> list[RunView]:
    """Newest first."""
    unused = [key for name, keys in _REQUEST_KEYS.items() if select and name not in select for key in keys]
    runs = run_read.page(
        stored.engine.db, caller, stored.thread.key, status=status, limit=limit, offset=offset, without=unused
    )
    return reply_size.whole_page((selected(_view(each), select) for each in runs), len(runs))


@router.get(RUN)
def get_run(run: TheRun, engine: TheEngine) -> RunView:
    if run.rolled_back:
        raise run_read.missing()
    if not run.ended:
        follow.nudge(engine, run.thread_key)
    return _view(run)


@router.get(UNREAD + RUN)
def get_unread_run(run: TheRun) -> RunView:
    """Always `running`. The SDKs ask here between two slices of a stream, and so come for the next."""
    return {**_view(run), "status": "running"}


@router.get(RUN + "/join", responses=_RESULT)
async def join_run(
    run: TheRun, request: Request, engine: TheEngine, caller: TheCaller, cancel_on_disconnect: bool = False
) -> Response:
    return await _responder(engine, caller, request, run, cancel_on_disconnect).result()


def _listed(given: Any) -> Any:
    """The SDKs send the parameter repeated, empty, or as one JSON list."""
    if isinstance(given, list) and len(given) == 1 and given[0].startswith("["):
        return json.loads(given[0][:200])
    return [each for each in given if each] if isinstance(given, list) else given


@dataclass
class Joiner:
    request: Request
    engine: TheEngine
    caller: TheCaller
    stream_mode: Annotated[
        list[StreamMode] | None, BeforeValidator(_listed), Query(description="Some of the run's own.")
    ] = None
    cancel_on_disconnect: bool = False
    last_event_id: Annotated[str, Header(description="By default, the stream starts over.")] = ""

    async def join(self, run: Run) -> Response:
        modes = stream_modes(self.stream_mode or [])
        stored = run.request.get("stream", {}).get("modes", ["values"])
        if missing := [mode for mode in self.stream_mode or [] if stream_modes(mode)[0] not in stored]:
            raise Invalid(
                f"This run was not started with the stream mode `{missing[0]}`.", code="unsupported"
            )
        after, last_id = None, self.last_event_id
        if last_id not in ("", "-1", "-"):
            known = last_id.isascii() and last_id.isdigit() and len(last_id) < 10
            after = int(last_id) if known else 10**9
        query = "?" + urlencode({"stream_mode": self.stream_mode}, doseq=True) if modes else ""
        responder = _responder(self.engine, self.caller, self.request, run, self.cancel_on_disconnect)
        return await responder.stream(after, modes, query)


Joining = Annotated[Joiner, Depends()]


@router.get(RUN + "/stream", response_class=Response, responses=_EVENTS)
async def join_stream(run: TheRun, joiner: Joining) -> Response:
    return await joiner.join(run)


@router.get(UNREAD + RUN + "/stream", response_class=Response, responses=_EVENTS)
async def continue_stream(run: TheRun, joiner: Joining) -> Response:
    """The `Location` of a slice that is not the last."""
    return await joiner.join(run)


@router.get("/runs/{run_id}/stream", response_class=Response, responses=_EVENTS)
async def join_stateless_stream(run: AnyRun, joiner: Joining) -> Response:
    return await joiner.join(run)


@router.post(
    RUN + "/cancel",
    status_code=202,
    response_class=Response,
    responses={204: {"description": "With `wait`: it has stopped."}, **_LATER},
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
    await to_thread.run_sync(cancel_turn, engine.backend, run.thread_key, run.turn_id, action)
    if not wait:
        return Response(status_code=202)
    return await _responder(engine, caller, request, run).result(wanted=False)

"""/threads/{thread_id}/commands: the thread-centric protocol's way to start a run, or to answer its interrupts."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field, ValidationError
from typing_extensions import TypedDict

from threadkeep import errors
from threadkeep.approvals import records
from threadkeep.errors import Invalid, NotFound
from threadkeep.http.parameters import IdempotencyKey, TheAccess
from threadkeep.http.problems import documented
from threadkeep.http.protocol.bodies import Body, Json, ThreadInPath
from threadkeep.http.protocol.event_stream import is_python_sdk
from threadkeep.http.protocol.run_request import RunBody
from threadkeep.http.protocol.run_start import Starter
from threadkeep.runs import threads
from threadkeep.runs.requests import Idempotency
from threadkeep.service import run_read
from threadkeep.service.assistants import assistants_of
from threadkeep.service.event_streaming import repeats, timeline
from threadkeep.service.run_read import Run
from threadkeep.service.submit import submit

router = APIRouter(tags=["event streaming"], responses=documented(403, 404, 429))
Model = TypeVar("Model", bound=BaseModel)

# The protocol's word for a refusal, by our own code for it. Any other is `invalid_argument`.
_ERRORS = {
    "unknown_command": "unknown_command",
    "unsupported": "not_supported",
    "nothing_pending": "no_such_interrupt",
    "already_decided": "no_such_interrupt",
    "approval_expired": "no_such_interrupt",
    "approval_cancelled": "no_such_interrupt",
    "checkpoint_not_found": "no_such_checkpoint",
}


class ProtocolCommand(BaseModel):
    id: Annotated[int, Field(ge=0, lt=2**53, description="Comes back in the reply.")]
    method: Annotated[str, Field(max_length=100, examples=["run.start", "input.respond"])]
    params: Json = {}


class CommandReply(TypedDict, total=False):
    type: Literal["success", "error"]
    id: int
    result: Annotated[Json, Field(description="Has the `run_id`.")]
    meta: Annotated[Json, Field(description="The run's events follow `applied_through_seq`.")]
    error: Annotated[str, Field(description="The protocol's code for a refusal.")]
    code: Annotated[str, Field(description="The code that other routes give for it.")]
    message: str


class _RunStart(Body):
    assistant_id: str
    input: Any = None
    config: Json | None = None
    context: Json | None = None
    metadata: Json | None = None
    langsmith_tracer: Json | None = None
    multitask_strategy: str | None = Field(None, alias="multitaskStrategy")
    model_config: ClassVar = {"populate_by_name": True}


class _Response(Body):
    """An interrupt's id is enough to find it, so its `namespace` is only a hint."""

    interrupt_id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    response: Any = None
    namespace: list[str] = []


class _Responses(Body):
    responses: Annotated[list[_Response], Field(min_length=1)]
    update: Any = None
    goto: Any = None
    config: Json | None = None
    context: Json | None = None
    metadata: Json | None = None


def _parsed(model: type[Model], params: Json) -> Model:
    try:
        return model.model_validate(params)
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg']}" for each in error.errors()[:10])
        raise Invalid("; ".join(causes)) from None


@dataclass
class _Commands:
    thread_id: ThreadInPath
    command: ProtocolCommand
    request: Request
    access: TheAccess
    idempotency_key: IdempotencyKey = None

    def execute(self) -> Run:
        if self.command.method == "run.start":
            return self._start()
        if self.command.method == "input.respond":
            return self._respond()
        detail = f"There is no command {self.command.method!a} here. Send `run.start` or `input.respond`."
        raise Invalid(detail, code="unknown_command")

    def _start(self) -> Run:
        given = _parsed(_RunStart, self.command.params).model_dump()
        body = _parsed(RunBody, {**given, "if_not_exists": "create"})
        # To regenerate an answer, a client forks with the same message as before.
        if repeats.names_its_messages(body.input) and not body.place.checkpoint_id:
            return self._submit(body, None)
        # The Python SDK never sends a command again, and numbers those of each `threads.stream` from 1.
        return self._submit(body, 0 if is_python_sdk(self.request) else repeats.RETRY_SECONDS)

    def _respond(self) -> Run:
        params, engine, caller = self.command.params, self.access.engine, self.access.caller
        if "responses" not in params:
            one = {name: params[name] for name in _Response.model_fields if name in params}
            params = {name: params[name] for name in params if name not in one} | {"responses": [one]}
        given = _parsed(_Responses, params).model_dump()
        resume = {each["interrupt_id"]: each["response"] for each in given.pop("responses")}
        command = {"resume": resume, "update": given.pop("update"), "goto": given.pop("goto")}
        thread = threads.find(engine.db, caller, self.thread_id)
        assistant_id = thread.graph_id or engine.graphs.default
        if waiting := records.waiting_on(engine.db, thread.key):
            assistant_id = self._assistant_of(run_read.read(engine.db, caller, waiting[0].run_id))
        body = _parsed(RunBody, {**given, "assistant_id": assistant_id, "command": command})
        # A later pause may have the same interrupt id, and a retry must not answer that too.
        return self._submit(body, repeats.RETRY_SECONDS)

    def _assistant_of(self, paused: Run) -> str:
        """If it has been deleted, its graph's own. The run has kept the settings that it began with."""
        assistants = assistants_of(self.access.engine, self.access.caller)
        try:
            return assistants.get(paused.request.get("assistant_id") or paused.graph_id).assistant_id
        except NotFound:
            return paused.graph_id

    def _submit(self, body: RunBody, retry_seconds: float | None) -> Run:
        engine, caller = self.access.engine, self.access.caller
        asked = Starter(body, self.request, self.access).submission(self.thread_id, "create")
        command = self.command.model_dump()
        idempotency = Idempotency.of(caller, self.idempotency_key, self.thread_id, command)
        if idempotency is None:
            # A retry comes from the same program.
            sent = command if retry_seconds is None else [command, self.request.headers.get("user-agent")]
            idempotency = repeats.idempotency(engine.db, caller, self.thread_id, sent, retry_seconds)
        asked = replace(asked, request={**asked.request, "event_streaming": True}, idempotency=idempotency)
        return run_read.read(engine.db, caller, submit(engine, asked).run_id)


@router.post("/threads/{thread_id}/commands")
def send_command(commands: Annotated[_Commands, Depends()]) -> CommandReply:
    """`run.start` also creates the thread. A command that is refused gets 200, with the type `error`."""
    command_id = commands.command.id
    try:
        run = commands.execute()
    except (Invalid, NotFound, errors.Forbidden, errors.Conflict, errors.Gone) as refusal:
        if refusal.code == "thread_not_found":
            raise
        usual = "permission_denied" if isinstance(refusal, errors.Forbidden) else "invalid_argument"
        error = _ERRORS.get(refusal.code, usual)
        return {
            "type": "error",
            "id": command_id,
            "error": error,
            "code": refusal.code,
            "message": refusal.detail,
        }
    meta = {"applied_through_seq": timeline.seq_at(run.created_at)}
    return {"type": "success", "id": command_id, "result": {"run_id": run.run_id}, "meta": meta}

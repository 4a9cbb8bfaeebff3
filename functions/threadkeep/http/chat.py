"""/chat: ask, follow a run, read the history."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal
from uuid import uuid4

from fastapi import APIRouter, Query, Request, Response
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from threadkeep import reply_size
from threadkeep.engine.engine import Engine
from threadkeep.errors import Invalid
from threadkeep.files.references import MAX_PER_INPUT, id_in, references_in
from threadkeep.http.access import Access
from threadkeep.http.blocking import run_blocking
from threadkeep.http.paging import Cursor, Limit, make_cursor, read_cursor
from threadkeep.http.parameters import (
    Began,
    FreeText,
    IdempotencyKey,
    TheAccess,
    TheCaller,
    TheEngine,
    ThreadId,
    ThreadInQuery,
    known_id,
)
from threadkeep.http.problems import documented
from threadkeep.http.turns import STILL_RUNNING, TurnView, started, turn_view
from threadkeep.models.replies import visible_text
from threadkeep.runs import threads
from threadkeep.runs.requests import Idempotency
from threadkeep.service import follow, turns
from threadkeep.service.cancel import cancel_turn
from threadkeep.service.submit import Accepted, Submission, chat_input, submit
from threadkeep.service.threads import message_branch, transcript
from threadkeep.service.threads.transcript import MAX_PAGE_CHARACTERS, Position
from threadkeep.text import scrub

MAX_QUESTION = 32_000

router = APIRouter(prefix="/chat", tags=["chat"])


def _question(given: Any) -> Any:
    if isinstance(given, str) and not given.strip():
        raise ValueError(f"must have 1 to {MAX_QUESTION:,} characters, and not be blank")
    return scrub(given)


Question = Annotated[str, Field(min_length=1, max_length=MAX_QUESTION), BeforeValidator(_question)]
IfPending = Literal["reject", "cancel", "queue"]
_ASK_RESPONSES = {**STILL_RUNNING, **documented(404, 409, 429)}


class Ask(BaseModel):
    # A misspelt `thread_id` would otherwise start a new conversation without a word.
    model_config = ConfigDict(
        extra="forbid",
        json_schema_extra={
            "examples": [{"question": "Transfer 300 to 张三", "thread_id": "user-1"}],
            "anyOf": [{"required": ["question"]}, {"required": ["files"]}],
        },
    )

    files: list[FreeText] | None = Field(
        None, max_length=MAX_PER_INPUT, description="Ids from `POST /files`."
    )
    question: Question = Field("", validate_default=True, description="With `files`, it may be left out.")
    thread_id: ThreadId | None = Field(
        None, validation_alias=AliasChoices("thread_id", "threadId"), description="Made if absent."
    )
    graph: FreeText | None = Field(None, description="By default, the graph that the thread last ran.")
    if_pending: IfPending | None = Field(
        None, description="What to do if an approval waits. By default, 409."
    )

    @field_validator("question", mode="wrap")
    @classmethod
    def _files_need_no_words(
        cls, given: Any, check: ValidatorFunctionWrapHandler, so_far: ValidationInfo
    ) -> Any:
        is_blank = given is None or (isinstance(given, str) and not given.strip())
        # If `files` was itself refused, that is the fault to report.
        return "" if is_blank and so_far.data.get("files", True) else check(given)


class AttachedFile(BaseModel):
    id: str
    content_type: str | None
    filename: str | None


class ToolCallView(BaseModel):
    id: str | None
    name: str
    args: dict[str, Any]


class Message(BaseModel):
    id: str | None
    role: Literal["user", "assistant", "tool"]
    content: str
    files: list[AttachedFile] = Field([], exclude_if=lambda files: not files)
    tool_calls: list[ToolCallView] = []
    tool_call_id: str | None = None
    name: str | None = None
    status: Literal["success", "error"] | None = Field(None, description="Of a tool's result.")
    cut_off: bool = Field(False, description="Its run was cancelled while this was being streamed.")


class History(BaseModel):
    messages: list[Message]
    next: str | None = Field(description="The cursor of the older messages.")
    checkpoint_id: str | None = Field(
        None,
        exclude_if=lambda value: value is None,
        description="Where the branch ends, if `message_id` led to one that is not the current one.",
    )


@router.post("/ask", response_model=TurnView, responses=_ASK_RESPONSES)
async def ask(
    body: Ask, request: Request, access: TheAccess, idempotency_key: IdempotencyKey = None
) -> Response:
    """Sends a message, and waits for the answer or a pause."""
    return await run_blocking(_ask, body, access, request.state.began, idempotency_key)


def _ask(body: Ask, access: Access, began: float, idempotency_key: str | None) -> Response:
    engine, caller = access.engine, access.caller
    if_pending, files = body.if_pending or "reject", body.files or []
    asked = "ask", body.question, body.thread_id, body.graph, if_pending, *files
    idempotency, until = Idempotency.of(caller, idempotency_key, *asked), follow.wait_until(engine, began)
    # A repeat gets its turn, even if a file has been deleted since.
    if files and idempotency and (earlier := idempotency.earlier_run(engine.db)):
        access.to_thread("read", earlier[2])
        return started(turns.wait_for(engine, caller, Accepted(*earlier), until), caller)
    submission = Submission(
        caller,
        body.thread_id or str(uuid4()),
        chat_input(engine, caller, body.question, files),
        body.graph,
        if_pending=if_pending,
        create_thread=True,
        is_chat_message=True,
        idempotency=idempotency,
    )
    run = submit(engine, access.to_run(submission))
    return started(turns.wait_for(engine, caller, run, until), caller)


@router.get("/ask", response_model=TurnView, responses=_ASK_RESPONSES)
def ask_in_query(
    question: Question,
    thread_id: ThreadInQuery,
    access: TheAccess,
    began: Began,
    graph: str | None = None,
    if_pending: IfPending | None = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The same as the POST. Prefer that: proxies log a query string."""
    body = Ask(question=question, thread_id=thread_id, graph=graph, if_pending=if_pending)
    return _ask(body, access, began, idempotency_key)


@router.get("/runs/{run_id}", responses=documented(404))
def get_turn(
    run_id: str,
    engine: TheEngine,
    caller: TheCaller,
    access: TheAccess,
    began: Began,
    wait: Annotated[
        float, Query(ge=0, allow_inf_nan=False, description="Seconds, up to `WAIT_SECONDS`.")
    ] = 0,
) -> TurnView:
    """The turn that this run belongs to, as it stands after any approvals."""
    until = follow.wait_until(engine, began, wait)
    if access.handlers:
        access.to_thread("read", turns.read(engine.db, caller, known_id(run_id, "run")).thread_id)
    return turn_view(turns.poll(engine, caller, known_id(run_id, "run"), until), caller)


@router.post("/runs/{run_id}/cancel", response_model=TurnView, responses={**STILL_RUNNING, **documented(404)})
def cancel(run_id: str, engine: TheEngine, caller: TheCaller, access: TheAccess, began: Began) -> Response:
    """Stops the turn and cancels its approvals. A turn that has ended is left as it is."""
    turn = turns.read(engine.db, caller, known_id(run_id, "run"))
    access.to_thread("update", turn.thread_id, action="interrupt", metadata={})
    cancel_turn(engine.backend, turn.thread_key, turn.turn_id)
    return started(turns.poll(engine, caller, turn.run_id, follow.wait_until(engine, began)), caller)


@router.get("/history", responses=documented(404))
def history(
    thread_id: ThreadInQuery,
    engine: TheEngine,
    caller: TheCaller,
    access: TheAccess,
    limit: Limit = 50,
    cursor: Cursor = None,
    checkpoint_id: Annotated[
        FreeText | None, Query(description="Reads the branch that leads here, and not the current one.")
    ] = None,
    message_id: Annotated[
        FreeText | None,
        Query(description="Reads a branch that has this message: the current one if it does."),
    ] = None,
) -> History:
    """The newest messages of the thread, oldest first. A page of long messages holds fewer than `limit`."""
    if thread_id is None:
        raise Invalid("thread_id: say which thread, as /chat/history?thread_id=...")
    if checkpoint_id and message_id:
        raise Invalid("Choose the branch by `checkpoint_id` or by `message_id`, not by both.")
    before = position_in(cursor)
    access.to_thread("read", thread_id)
    thread = threads.find(engine.db, caller, thread_id)
    follow.nudge(engine, thread.key)
    found = message_branch.branch_with(engine, thread, message_id) if message_id and not before else None
    page = history_of(engine, thread, limit, before, found or checkpoint_id)
    return page.model_copy(update={"checkpoint_id": found})


def position_in(cursor: str | None) -> Position | None:
    return Position(*read_cursor(cursor, str, int)) if cursor else None


def history_of(
    engine: Engine, thread: threads.Thread, limit: int, before: Position | None, checkpoint_id: str | None
) -> History:
    if checkpoint_id and not before:
        before, closing = transcript.end_of(engine, thread, checkpoint_id)
    else:
        closing = [] if before else transcript.closing_messages(engine, thread)
    messages, older = transcript.page(engine, thread, max(limit - len(closing), 1), before)
    while len(messages) > 1 and _is_too_long(messages, closing):
        messages, older = transcript.page(engine, thread, len(messages) // 2, before)
    return History(
        messages=[shown for message in (*messages, *closing) if (shown := _shown(message))],
        next=make_cursor(older.checkpoint_id, older.index) if older else None,
    )


def _is_too_long(messages: Sequence[BaseMessage], closing: Sequence[BaseMessage]) -> bool:
    if sum(len(message.text) for message in messages) > MAX_PAGE_CHARACTERS:
        return True
    shown = [each.model_dump() for message in (*messages, *closing) if (each := _shown(message))]
    return reply_size.of_json(shown) > reply_size.PAGE_BYTES


def _attached(block: dict[str, Any]) -> dict[str, Any]:
    """A client's own reference may have only an id."""
    facts = {"content_type": block.get("mime_type"), "filename": block.get("filename")}
    return {
        "id": id_in(block),
        **{name: each if isinstance(each, str) else None for name, each in facts.items()},
    }


def _shown(message: BaseMessage) -> Message | None:
    """System messages are the graph's own business."""
    fields: dict[str, Any]
    if isinstance(message, HumanMessage):
        fields = {"role": "user"}
    elif isinstance(message, AIMessage):
        cut_off = message.response_metadata.get("cut_off") is True
        fields = {"role": "assistant", "tool_calls": message.tool_calls, "cut_off": cut_off}
    elif isinstance(message, ToolMessage):
        fields = {
            "role": "tool",
            "tool_call_id": message.tool_call_id,
            "name": message.name,
            "status": message.status,
        }
    else:
        return None
    fields["files"] = [_attached(each) for each in references_in(message)]
    return Message.model_validate(scrub({"id": message.id, "content": visible_text(message), **fields}))

"""Gives a `create_agent` graph the caller's long-term memory."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, Literal

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import StructuredTool, ToolException

from threadkeep.authoring import recall_cache
from threadkeep.authoring.context import current_run
from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.memory.dialogue import lines_of
from threadkeep.memory.editing import Memories
from threadkeep.memory.grounding import grounded_memory
from threadkeep.memory.recall import Recollection
from threadkeep.memory.redaction import without_secrets
from threadkeep.memory.turn_editor import TurnEditor


def remember(
    runtime: ToolRuntime[Any, Any],
    content: Annotated[str, "One sentence that stands alone, in the user's language"],
    kind: Literal["fact", "preference", "plan"] = "fact",
    pinned: Annotated[bool, "Only for allergies and standing orders"] = False,
    scope: Annotated[str | None, "Where it applies, if not everywhere"] = None,
    expires_on: Annotated[str | None, "A plan's last day, YYYY-MM-DD"] = None,
    replaces: Annotated[str | None, "The id of a memory that this corrects"] = None,
) -> str:
    """Keep something that the user said about themselves, for later conversations. Never a secret."""
    with _editing(runtime) as turn:
        memory = grounded_memory(turn.lines, content, kind, pinned=pinned, scope=scope, expires_on=expires_on)
        kept = turn.remember(memory, replaces)
        if not kept.says_the_same_as(memory):
            return f"Nothing was changed. The user has said otherwise since, and memory {kept.id} has that."
        full = " It could not be pinned: too many memories are." if memory.pinned and not kept.pinned else ""
        return f"Remembered, with id {kept.id}.{full}"


def forget(runtime: ToolRuntime[Any, Any], id: Annotated[str, "The id of the memory"]) -> str:
    """Delete a memory, when the user asks you to."""
    with _editing(runtime) as turn:
        turn.forget(id)
        return "Forgotten."


def search_conversations(
    runtime: ToolRuntime[Any, Any],
    query: Annotated[str, "Words that the messages would have"],
    since: Annotated[str | None, "First day, YYYY-MM-DD"] = None,
    until: Annotated[str | None, "Last day, YYYY-MM-DD"] = None,
) -> str:
    """Search what you and the user said in earlier conversations."""
    from threadkeep.authoring.conversation_search import found_for

    return found_for(current_run(), lines_of(runtime.state["messages"]), query, since, until)


@contextmanager
def _editing(runtime: ToolRuntime[Any, Any]) -> Iterator[TurnEditor]:
    run, lines = current_run(), lines_of(runtime.state["messages"])
    memories = Memories(run.db, run.settings, run.caller.owner, [run.fence.check()])
    try:
        yield TurnEditor(memories, run.fence.thread_key, run.claim.thread_id, run.claim.turn_id, lines)
    except (Invalid, NotFound, Conflict) as refusal:
        raise ToolException(f"Nothing was changed. {refusal.detail}") from None
    finally:
        recall_cache.discard(run)


@cache
def _tool(function: Callable[..., str]) -> StructuredTool:
    """Making its schema takes milliseconds, and a graph's factory may be called for every run."""
    return StructuredTool.from_function(function, handle_tool_error=True)


class MemoryMiddleware(AgentMiddleware):
    """Adds the caller's pinned and relevant memories to the system message, and the tools to change them.

    `tokens` bounds the memories that are not pinned; the default is an eighth of `CONTEXT_TOKENS`. With
    `tools=False` the model can only read. Memories are never written into the thread's state. `search=True` adds
    the tool `search_conversations`, whatever `tools` is.
    """

    def __init__(self, *, tokens: int | None = None, tools: bool = True, search: bool = False) -> None:
        super().__init__()
        self._tokens = tokens
        given: list[Callable[..., str]] = [remember, forget] if tools else []
        if search:
            given.append(search_conversations)
        self.tools = [_tool(each).model_copy() for each in given]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        found = recall_cache.for_question(current_run(), _question(request), self._tokens)
        return handler(_informed(request, found))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        found = await recall_cache.afor_question(current_run(), _question(request), self._tokens)
        return await handler(_informed(request, found))

    def without_secrets(self, summary: str) -> str:
        """For a graph that keeps a summary of its own: drops each sentence that holds a secret."""
        return without_secrets(summary)

    def without_forgotten(self, summary: str) -> str:
        """Drops each sentence that repeats a deleted or replaced fact. For a middleware listed after this one."""
        found = recall_cache.first(current_run())
        return found.tombstones.without(summary) if found else summary


def _question(request: ModelRequest[Any]) -> str:
    return next((str(each.text) for each in reversed(request.messages) if isinstance(each, HumanMessage)), "")


def _informed(request: ModelRequest[Any], found: Recollection) -> ModelRequest[Any]:
    if not found.memories:
        return request
    run = current_run()
    run.memories_used += [
        each.reference for each in found.memories if each.reference not in run.memories_used
    ]
    return request.override(system_message=_extended(request.system_message, found.prompt))


def _extended(system: SystemMessage | None, text: str) -> SystemMessage:
    """Appended, so that a provider's cache of the unchanging prompt still applies."""
    if system is None:
        return SystemMessage(text)
    if isinstance(system.content, str):
        return system.model_copy(update={"content": f"{system.content}\n\n{text}"})
    return system.model_copy(update={"content": [*system.content, {"type": "text", "text": text}]})

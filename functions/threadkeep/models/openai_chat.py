"""The client for OpenAI, and for any server that speaks its Chat Completions."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self

import httpx
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import OpenAITimeoutError
from pydantic import PrivateAttr

from threadkeep.compat.chat_models import on_response
from threadkeep.errors import Unavailable
from threadkeep.models import response_items
from threadkeep.models.call_ids import give_ids
from threadkeep.models.deadline import Deadline, WithDeadline, allow_hanging_up
from threadkeep.models.reasoning import SERVER, KeepsReasoning
from threadkeep.storage.database import to_json
from threadkeep.text import digest

OPENAI_HOST = "api.openai.com"
# OpenAI's models from before reasoning gain nothing from the Responses API, and some are not served there.
_BEFORE_REASONING = re.compile(r"(ft:)?(gpt-[34]|chatgpt)")
_REFUSES_MAX_TOKENS = re.compile(r"gpt-[5-9]|o\d")
_NO_TOOLS_WHILE_REASONING = re.compile(r"gpt-(5\.6|[6-9])")


class _FastChatOpenAI(KeepsReasoning, ChatOpenAI):
    """`ChatOpenAI`, less the work that it repeats on every call. The requests are the same."""

    # By id, with the tool itself so that the id cannot be reused.
    _definitions: dict[int, tuple[BaseTool, dict[str, Any]]] = PrivateAttr(default_factory=dict)

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[LanguageModelInput, AIMessage]:
        if not any(options.values()):
            tools = [self._definition(tool) if isinstance(tool, BaseTool) else tool for tool in tools]
        return super().bind_tools(tools, **options)

    def _definition(self, tool: BaseTool) -> dict[str, Any]:
        known = self._definitions
        if id(tool) not in known:
            known[id(tool)] = (tool, convert_to_openai_tool(tool))
        return known[id(tool)][1]

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Any:
        """The SDK's typed method walks each message against its type hints: most of a long thread's CPU time."""
        if set(options) - {"tools"} or self.use_responses_api or self.model_kwargs:
            return await super()._agenerate(messages, stop, run_manager, **options)
        payload = self.build_request(messages, stop=stop, **options)
        extra = payload.pop("extra_body", {})
        reply = await self.root_async_client.post(
            "/chat/completions",
            content=to_json({**payload, **extra}).encode(),
            cast_to=object,
            options={"security": {"bearer_auth": True}},
        )
        return self.parse_reply(reply)


class OpenAIChat(WithDeadline, _FastChatOpenAI):
    """Speaks the Responses API to OpenAI, and Chat Completions to other servers, unless told which."""

    deadline_seconds: float
    # Most other servers know only `max_tokens`, the name that OpenAI has retired.
    plain_max_tokens: bool = False

    @classmethod
    def create(cls, **options: Any) -> Self:
        # Left open, LangChain would pick the API by the model's name, whatever the server.
        model = cls(**{"use_responses_api": False, **options})
        on_response(model.root_client, allow_hanging_up)
        # The client may have found its address in the environment.
        at_openai = f".{model.root_client.base_url.host}".endswith(f".{OPENAI_HOST}")
        if "use_responses_api" not in options:
            model.use_responses_api = at_openai and not _BEFORE_REASONING.match(model.model_name)
        if model.use_responses_api and model.store is None and not model.use_previous_response_id:
            # The thread is kept here, and erased here. Reasoning comes back encrypted, to be sent again.
            model.store = False
            model.include = model.include or (["reasoning.encrypted_content"] if at_openai else None)
        if model.use_responses_api:
            # This imports hundreds of types. In the first call, that would hold up the graphs' event loop.
            _ = model.root_async_client.responses
        model.plain_max_tokens = not (
            at_openai or "max_completion_tokens" in options or _REFUSES_MAX_TOKENS.match(model.model_name)
        )
        return model

    def _deadline(self) -> Deadline:
        request = _request_to(str(self.root_client.base_url))
        return Deadline(self.deadline_seconds, OpenAITimeoutError(request))

    def build_request(self, messages: list[BaseMessage], **options: Any) -> dict[str, Any]:
        if self.use_responses_api:
            server = self._server
            messages = [response_items.put_back(each, server) for each in _without_repeated_ids(messages)]
            return super().build_request(messages, **options)
        payload = super().build_request(messages, **options)
        if self.plain_max_tokens and "max_completion_tokens" in payload:
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        efforts = (self.profile or {}).get("reasoning_effort_levels", ())
        if payload.get("tools") and "none" in efforts and _NO_TOOLS_WHILE_REASONING.match(self.model_name):
            # As through a gateway. OpenAI refuses these models' tools on Chat Completions at any other effort.
            payload.setdefault("reasoning_effort", "none")
        return payload

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        return self._as_text(super()._generate(messages, stop, run_manager, **options))

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Any:
        return self._as_text(await super()._agenerate(messages, stop, run_manager, **options))

    @contextmanager
    def streaming_reply(self) -> Iterator[Callable[[BaseMessage], None]]:
        places = itertools.count()

        def mend(chunk: BaseMessage) -> None:
            keep_reasoning(chunk)
            self._set_items_aside(chunk, first=next(places) == 0)

        try:
            with super().streaming_reply() as keep_reasoning:
                yield mend
        except ValueError as error:
            # A Responses stream can report a rate limit after its 200, and LangChain raises this bare error.
            if "rate_limit_exceeded" in str(error):
                raise Unavailable("The model call met a rate limit.", code="model_unavailable") from error
            raise

    def _as_text(self, result: ChatResult) -> ChatResult:
        for generation in result.generations:
            if self.use_responses_api and isinstance(generation.message, AIMessage):
                give_ids(generation.message)
                self._set_items_aside(generation.message, first=True)
        return result

    def _set_items_aside(self, reply: BaseMessage, *, first: bool) -> None:
        """With an `output_version`, the caller has asked for LangChain's content blocks."""
        if self.use_responses_api and not self.output_version:
            response_items.set_aside(reply)
            if first:
                reply.response_metadata[SERVER] = self._server


@lru_cache(8)
def _request_to(url: str) -> Any:
    """For an error to name. It is never sent, and parsing the URL for every call would be waste."""
    return httpx.Request("POST", url)


def _without_repeated_ids(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Another server may have reused ids earlier in the thread. The Responses API wants each only once."""
    seen: set[str | None] = set()
    renamed: dict[str | None, str] = {}
    sent = []
    for place, message in enumerate(messages):
        if isinstance(message, AIMessage) and isinstance(message.content, str):
            ids = [call["id"] for call in message.tool_calls]
            renamed = {each: digest(each, place) for each in ids if each in seen}
            seen.update(ids)
            if renamed:
                calls = [{**call, "id": renamed.get(call["id"], call["id"])} for call in message.tool_calls]
                message = message.model_copy(update={"tool_calls": calls})
        elif (answered := getattr(message, "tool_call_id", None)) and answered in renamed:
            message = message.model_copy(update={"tool_call_id": renamed[answered]})
        sent.append(message)
    return sent

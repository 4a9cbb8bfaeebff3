"""Applies `reasoning` to `ChatOpenAI`, and to the providers' classes that share its base."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from threadkeep.errors import Unavailable
from threadkeep.models import reasoning
from threadkeep.models.call_ids import own_id
from threadkeep.text import digest

if TYPE_CHECKING:
    from langchain_openai.chat_models.base import BaseChatOpenAI as _Base
else:
    # As a Pydantic model, it would put the base's fields in place of those that a provider has redefined.
    _Base = object


class KeepsReasoning(_Base):
    """Goes before a chat model's class among the bases."""

    @property
    def _server(self) -> str:
        """A digest, since a thread's owner can read its messages' metadata."""
        return digest((self.root_client or self.root_async_client).base_url.host)[:8]

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **options: Any
    ) -> dict[str, Any]:
        messages = self._convert_input(input_).to_messages()
        payload = super()._get_request_payload(messages, stop=stop, **options)
        if "messages" in payload:
            reasoning.send_back(messages, payload["messages"], self._server)
        return payload

    def _create_chat_result(self, response: Any, generation_info: dict[str, Any] | None = None) -> ChatResult:
        # Some gateways report an overloaded provider with status 200.
        if not (choices := _fields(response).get("choices")):
            raise Unavailable("The model's reply was not a chat completion.", code="model_bad_reply")
        replies = [_fields(choice)["message"] for choice in choices]
        for reply in replies:
            # A call's `extra_content` is kept under its id.
            taken: set[str] = set()
            for call in map(_fields, _fields(reply).get("tool_calls") or []):
                call["id"] = own_id(call.get("id"), taken)
        result = super()._create_chat_result(response, generation_info)
        for reply, generation in zip(replies, result.generations, strict=True):
            raw = reply if isinstance(reply, dict) else reply.model_dump(warnings=False)
            reasoning.keep(raw, generation.message, self._server)
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: dict[str, Any] | None
    ) -> ChatGenerationChunk | None:
        choices = chunk.get("choices") or chunk.get("chunk", {}).get("choices")
        delta = (choices[0].get("delta") if choices else None) or {}
        for piece in delta.get("tool_calls") or []:
            # A signature may come in a piece of its own.
            piece["function"] = piece.get("function") or {}
        made = super()._convert_chunk_to_generation_chunk(chunk, default_chunk_class, base_generation_info)
        if made:
            reasoning.keep_from_delta(delta, made.message)
        return made

    def _stream(self, *arguments: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        stream = reasoning.Stream(self._server)
        for chunk in super()._stream(*arguments, **options):
            stream.mend(chunk.message)
            yield chunk

    async def _astream(self, *arguments: Any, **options: Any) -> AsyncIterator[ChatGenerationChunk]:
        stream = reasoning.Stream(self._server)
        async for chunk in super()._astream(*arguments, **options):
            stream.mend(chunk.message)
            yield chunk


def _fields(part: Any) -> dict[str, Any]:
    """The SDK gives a reply as objects, and a raw request as dicts."""
    return part if isinstance(part, dict) else getattr(part, "__dict__", {})

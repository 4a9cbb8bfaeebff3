"""Leaves out the reasoning that Claude refuses to take back.

Its newer models bind a thinking block to all that stood before it. A recalled memory, a summary or a new tool
changes that, and every later call on the thread would be refused. A refusal costs no tokens.
"""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from threadkeep.models.reasoning import reasoning_blocks

_REFUSALS = ("bound to a different conversation", "Invalid `signature` in `thinking` block")


def _with_less_thinking(messages: list[BaseMessage], error: Exception) -> list[BaseMessage]:
    """First without that of earlier turns, and then without any. Raises `error` if that cannot help."""
    thinking = [place for place, each in enumerate(messages) if reasoning_blocks(each)]
    if not (thinking and any(words in str(error) for words in _REFUSALS)):
        raise error
    turn = max((place for place, each in enumerate(messages) if isinstance(each, HumanMessage)), default=0)
    end = turn if thinking[0] < turn else len(messages)
    return [*map(_without_thinking, messages[:end]), *messages[end:]]


def _without_thinking(message: BaseMessage) -> BaseMessage:
    if not (blocks := reasoning_blocks(message)):
        return message
    return message.model_copy(update={"content": [each for each in message.content if each not in blocks]})


class DropsStaleThinking:
    """Goes before a chat model's class among the bases. A stream is refused before its first chunk."""

    def _without_foreign_thinking(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """Anthropic's class would pass on another provider's. Bedrock's and Google's see to that themselves."""
        if not type(self).__module__.startswith("langchain_anthropic"):
            return messages
        return [
            each
            if each.response_metadata.get("model_provider") in (None, "anthropic")
            else _without_thinking(each)
            for each in messages
        ]

    def _generate(self, messages: Any, *arguments: Any, **options: Any) -> Any:
        model: Any = super()
        messages = self._without_foreign_thinking(messages)
        while True:
            try:
                return model._generate(messages, *arguments, **options)
            except Exception as error:
                messages = _with_less_thinking(messages, error)

    async def _agenerate(self, messages: Any, *arguments: Any, **options: Any) -> Any:
        model: Any = super()
        messages = self._without_foreign_thinking(messages)
        while True:
            try:
                return await model._agenerate(messages, *arguments, **options)
            except Exception as error:
                messages = _with_less_thinking(messages, error)

    def _stream(self, messages: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
        model: Any = super()
        messages = self._without_foreign_thinking(messages)
        while True:
            try:
                yield from model._stream(messages, *arguments, **options)
                return
            except Exception as error:
                messages = _with_less_thinking(messages, error)

    async def _astream(self, messages: Any, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        model: Any = super()
        messages = self._without_foreign_thinking(messages)
        while True:
            try:
                async for chunk in model._astream(messages, *arguments, **options):
                    yield chunk
                return
            except Exception as error:
                messages = _with_less_thinking(messages, error)

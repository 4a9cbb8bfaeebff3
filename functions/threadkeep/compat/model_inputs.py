"""Changes the messages that any of LangChain's chat models sends, whoever made the model.

A callback cannot: it is given the graph's own messages, and other callbacks would store or trace what it put there.
These methods come after the callbacks and before the cache, on each of the six ways to call a model.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import cache, update_wrapper
from typing import Any

from langchain_core.language_models import BaseChatModel

Messages = list[Any]


@cache
def before_sending(applies: Callable[[Messages], bool], change: Callable[[Any, Messages], Messages]) -> None:
    """`change` is given the model and the messages, and may block. `applies` must be quick."""

    def changed(model: Any, messages: Messages) -> Messages:
        return change(model, messages) if applies(messages) else messages

    async def achanged(model: Any, messages: Messages) -> Messages:
        return await asyncio.to_thread(change, model, messages) if applies(messages) else messages

    def for_streaming(model: Any, given: Any) -> Any:
        """`stream` goes straight to the provider's `_stream`, so only a copy of the model can come between."""
        if not applies(model._convert_input(given).to_messages()):
            return model

        def stream(messages: Messages, *args: Any, **options: Any) -> Any:
            return model._stream(changed(model, messages), *args, **options)

        async def astream(messages: Messages, *args: Any, **options: Any) -> AsyncIterator[Any]:
            async for chunk in model._astream(await achanged(model, messages), *args, **options):
                yield chunk

        twin = model.model_copy()
        vars(twin).update(_stream=stream, _astream=astream)
        return twin

    stock: dict[str, Any] = dict(vars(BaseChatModel))

    def _generate_with_cache(self: Any, messages: Messages, *args: Any, **options: Any) -> Any:
        return stock["_generate_with_cache"](self, changed(self, messages), *args, **options)

    async def _agenerate_with_cache(self: Any, messages: Messages, *args: Any, **options: Any) -> Any:
        return await stock["_agenerate_with_cache"](self, await achanged(self, messages), *args, **options)

    def _iter_v2_events(self: Any, messages: Messages, **options: Any) -> Iterator[Any]:
        yield from stock["_iter_v2_events"](self, changed(self, messages), **options)

    async def _aiter_v2_events(self: Any, messages: Messages, **options: Any) -> AsyncIterator[Any]:
        async with aclosing(
            stock["_aiter_v2_events"](self, await achanged(self, messages), **options)
        ) as events:
            async for event in events:
                yield event

    def stream(self: Any, input: Any, *args: Any, **options: Any) -> Iterator[Any]:
        yield from stock["stream"](for_streaming(self, input), input, *args, **options)

    async def astream(self: Any, input: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        async with aclosing(stock["astream"](for_streaming(self, input), input, *args, **options)) as chunks:
            async for chunk in chunks:
                yield chunk

    ours: Any
    for ours in (
        _generate_with_cache,
        _agenerate_with_cache,
        _iter_v2_events,
        _aiter_v2_events,
        stream,
        astream,
    ):
        setattr(
            BaseChatModel, ours.__name__, update_wrapper(ours, stock[ours.__name__], assigned=("__doc__",))
        )

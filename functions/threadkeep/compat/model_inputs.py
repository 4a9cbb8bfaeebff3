"""Changes the messages that any of LangChain's chat models sends, whoever made the model.

A callback cannot: it is given the graph's own messages, and other callbacks would store or trace what it put there.
These methods come after the callbacks and before the cache, on each of the six ways to call a model.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import cache, partial, update_wrapper, wraps
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel

Messages = list[Any]


class Request(NamedTuple):
    messages: Messages
    # Told if the call that sends these messages raises. It may block.
    on_failure: Callable[[Exception], None] | None = None


class Sending:
    """Surrounds one call to a provider, by `with` or `async with`, and gives the messages to send."""

    def __init__(self, messages: Messages, change: Callable[[Messages], Request] | None) -> None:
        self._given, self._change = messages, change
        self._on_failure: Callable[[Exception], None] | None = None

    def __enter__(self) -> Messages:
        if self._change is None:
            return self._given
        messages, self._on_failure = self._change(self._given)
        return messages

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._on_failure and isinstance(error, Exception):
            self._on_failure(error)

    async def __aenter__(self) -> Messages:
        return await asyncio.to_thread(self.__enter__) if self._change else self._given

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._on_failure and isinstance(error, Exception):
            await asyncio.to_thread(self._on_failure, error)


@cache
def before_sending(applies: Callable[[Messages], bool], change: Callable[[Any, Messages], Request]) -> None:
    """`change` is given the model and the messages, and may block. `applies` must be quick."""

    def sending(model: Any, messages: Messages) -> Sending:
        return Sending(messages, partial(change, model) if applies(messages) else None)

    def for_streaming(model: Any, given: Any) -> Any:
        """`stream` goes straight to the provider's `_stream`, so only a copy of the model can come between."""
        if not applies(model._convert_input(given).to_messages()):
            return model

        def stream(messages: Messages, *args: Any, **options: Any) -> Iterator[Any]:
            with sending(model, messages) as changed:
                yield from model._stream(changed, *args, **options)

        async def astream(messages: Messages, *args: Any, **options: Any) -> AsyncIterator[Any]:
            async with sending(model, messages) as changed:
                async for chunk in model._astream(changed, *args, **options):
                    yield chunk

        twin = model.model_copy()
        vars(twin).update(_stream=stream, _astream=astream)
        return twin

    stock: dict[str, Any] = dict(vars(BaseChatModel))

    def _generate_with_cache(self: Any, messages: Messages, *args: Any, **options: Any) -> Any:
        with sending(self, messages) as changed:
            return stock["_generate_with_cache"](self, changed, *args, **options)

    async def _agenerate_with_cache(self: Any, messages: Messages, *args: Any, **options: Any) -> Any:
        async with sending(self, messages) as changed:
            return await stock["_agenerate_with_cache"](self, changed, *args, **options)

    def _iter_v2_events(self: Any, messages: Messages, **options: Any) -> Iterator[Any]:
        with sending(self, messages) as changed:
            yield from stock["_iter_v2_events"](self, changed, **options)

    async def _aiter_v2_events(self: Any, messages: Messages, **options: Any) -> AsyncIterator[Any]:
        async with (
            sending(self, messages) as changed,
            aclosing(stock["_aiter_v2_events"](self, changed, **options)) as events,
        ):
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


@cache
def before_counting(change: Callable[[Messages], Messages]) -> None:
    """Each provider's class has its own way to count tokens, so each is patched: those of today, and any to come."""

    base: Any = BaseChatModel

    def patch(cls: Any) -> None:
        if (stock := vars(cls).get("get_num_tokens_from_messages")) is None:
            return

        @wraps(stock)
        def count(self: Any, messages: Messages, *args: Any, **options: Any) -> Any:
            return stock.__get__(self, type(self))(change(messages), *args, **options)

        cls.get_num_tokens_from_messages = count

    def on_subclass(cls: Any, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)
        patch(cls)

    for each in _descendants(base):
        patch(each)
    base.__init_subclass__ = classmethod(on_subclass)


def _descendants(cls: type[Any]) -> set[type[Any]]:
    return {each for child in cls.__subclasses__() for each in (child, *_descendants(child))}

"""Lets LangChain's OpenAI models read a streamed reply in batches.

Each event costs far more on its way through OpenAI's client, LangChain and LangGraph than it does to read. To
batch events without holding one back, a reader must know whether the next has arrived, which no HTTP client tells.
"""

import re
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

# In h11's buffer: the end of one HTTP chunk, and at least a byte of the next.
_NEXT_CHUNK = re.compile(rb"\r\n[0-9a-fA-F]+\r\n.", re.DOTALL)


def arrivals(response: Any) -> Callable[[], bool] | None:
    """Gives a test for whether more of the body has arrived; None if the connection is of a kind we do not know."""
    try:
        connection = response.stream._stream._httpcore_stream._stream._connection
        unparsed, network = connection._h11_state._receive_buffer, connection._network_stream
        buffered = _buffers_of(network)
        unparsed._data, buffered()
    except AttributeError:
        return None
    return lambda: bool(
        _NEXT_CHUNK.match(unparsed._data) or buffered() or network.get_extra_info("is_readable")
    )


def _buffers_of(network: Any) -> Callable[[], Any]:
    """What has left the socket and not yet reached h11."""
    if type(network).__name__ == "SyncStream":
        return getattr(network._sock, "pending", bool)
    stream = network._stream
    if hasattr(stream, "transport_stream"):
        return lambda: stream.transport_stream._protocol.read_queue or stream._read_bio.pending
    return lambda: stream._protocol.read_queue


def on_responses(hook: Callable[[Any], None]) -> None:
    """Shows `hook` the responses of every OpenAI model that a graph may have made, once that library is loaded."""
    if "langchain_openai.chat_models.base" in sys.modules:
        _patch(hook)


@cache
def _patch(hook: Callable[[Any], None]) -> None:
    from langchain_openai.chat_models.base import BaseChatOpenAI

    stock = BaseChatOpenAI._get_request_payload

    async def async_hook(response: Any) -> None:
        hook(response)

    @wraps(stock, assigned=("__name__", "__doc__"))
    def hooking(model: Any, *args: Any, **options: Any) -> Any:
        for client, each in ((model.root_client, hook), (model.root_async_client, async_hook)):
            hooks = getattr(getattr(client, "_client", None), "event_hooks", None)
            if isinstance(hooks, dict) and each not in hooks["response"]:
                hooks["response"].append(each)
        return stock(model, *args, **options)

    setattr(BaseChatOpenAI, "_get_request_payload", hooking)  # noqa: B010

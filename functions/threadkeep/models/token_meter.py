"""Adds up the tokens that models report, whichever graph and client made the call."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from threadkeep.aws.telemetry import logger
from threadkeep.compat import openai_shortcuts, stream_usage

# LangChain adds this handler to every call, also to one that is given callbacks of its own in place of the run's.
METER: ContextVar[BaseCallbackHandler | None] = ContextVar("threadkeep_token_meter", default=None)
register_configure_hook(METER, inheritable=True)


class TokenMeter(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, add: Callable[[int, int], None]) -> None:
        """`add` is given the input and output tokens of each call, on any thread."""
        self._add, self._lock = add, threading.Lock()
        # The replies that have ended since the oldest open call began, and where each open call came in.
        self._replies: list[BaseMessage] = []
        self._open: dict[UUID, int] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        # Only now, since a node may import its model's package itself.
        stream_usage.ask_for_it()
        openai_shortcuts.take()
        with self._lock:
            self._open[run_id] = len(self._replies)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if not self._count(response, run_id):
            _warn_once()

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        self._count_failed(error, details.get("response"), run_id)

    def _count_failed(self, error: BaseException, response: LLMResult | None, run_id: UUID) -> bool:
        """A stream that broke off may have reported some. So may a reply that OpenAI's client could not parse."""
        if self._count(response or LLMResult(generations=[]), run_id):
            return True
        if usage := getattr(getattr(error, "completion", None), "usage", None):
            self._add(*_counts(vars(usage)))
        return bool(usage)

    def _count(self, response: LLMResult, run_id: UUID) -> bool:
        """False if the response says nothing of its tokens."""
        # Each of several choices has the usage of them all.
        firsts = (getattr(choices[0], "message", None) for choices in response.generations if choices)
        replies = [each for each in firsts if each is not None]
        with self._lock:
            within = self._replies[self._open.pop(run_id, len(self._replies)) :]
            if self._open:
                self._replies += replies
            else:
                self._replies.clear()
        if any(_is_same(reply, each) for reply in replies for each in within):
            return True  # A model that wraps another has passed its reply on.
        reported = [*_reported(replies, response.llm_output or {})]
        for usage in reported:
            # That is how LangChain marks a reply from its cache.
            if usage.get("total_cost") != 0:
                self._add(*_counts(usage))
        return bool(reported)


@cache
def _warn_once() -> None:
    logger.warning("A model reported no tokens, so its calls count as none")


def _is_same(one: BaseMessage, other: BaseMessage) -> bool:
    """An id that LangChain has made names one call. A server's own may be the same every time."""
    return one is other or (one.id == other.id and str(one.id).startswith("lc_run-"))


def _reported(replies: list[BaseMessage], output: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Text completions, and some older chat models, report only beside the reply."""
    standard = [usage for each in replies if (usage := getattr(each, "usage_metadata", None))]
    yield from standard
    if not standard and isinstance(usage := output.get("token_usage") or output.get("usage"), Mapping):
        yield usage


def _counts(usage: Mapping[str, Any]) -> tuple[int, int]:
    def count(name: str, older_name: str) -> int:
        # One that the database refused would fail the run's every write.
        given = usage.get(name, usage.get(older_name))
        return given if isinstance(given, int) and 0 <= given < 2**31 else 0

    return count("input_tokens", "prompt_tokens"), count("output_tokens", "completion_tokens")

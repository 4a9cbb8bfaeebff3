"""The ways in which an attempt at a run can end, and which errors are worth another attempt."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import httpx
from langchain_core.exceptions import ModelError

from threadkeep.approvals.delivery import Delivery
from threadkeep.approvals.pauses import Pause
from threadkeep.errors import ThreadkeepError, Unavailable

MAX_RETRY_AFTER_SECONDS = 600
# LangChain's classes for these let errors of the provider's own package through.
_MODEL_CLIENTS = ("openai", "anthropic", "ollama", "groq", "cohere")


@dataclass(frozen=True)
class Outcome:
    """After `handed_over` and `retry` the run goes on; the other four are its final status."""

    status: Literal["success", "interrupted", "error", "cancelled", "handed_over", "retry"]
    answer: str | None = None
    error: dict[str, Any] | None = None
    retry_after: float = 0
    pauses: list[Pause] = field(default_factory=list)
    delivery: Delivery = field(default_factory=Delivery)
    loose_ends: bool = True


def failure(error: BaseException) -> Outcome:
    """A fault of the graph's own is final: trying again would only repeat its side effects."""
    kind = type(error).__name__
    status = getattr(error, "status_code", None)
    if isinstance(error, ThreadkeepError):
        passing, code, detail = isinstance(error, Unavailable), error.code, error.detail
    elif isinstance(error, ModelError) or type(error).__module__.partition(".")[0] in _MODEL_CLIENTS:
        # A provider's message can quote the API key, so the client gets only the class and the status.
        if status is not None:
            passing = status in (408, 409, 429) or status >= 500
        else:
            passing = getattr(error, "is_retryable", True)
        code = "model_unavailable" if passing else "model_refused"
        detail = f"The model call failed: {kind}" + (f" (HTTP {status})." if status else ".")
    else:
        network = type(error).__module__.startswith(("httpx2", "httpcore")) and not hasattr(error, "response")
        passing = network or isinstance(error, httpx.TransportError | ConnectionError | TimeoutError)
        code, detail = "graph_error", f"The graph raised {kind}: {str(error)[:500]}"
    return Outcome(
        "retry" if passing else "error",
        error={"code": code, "detail": detail, "type": kind},
        retry_after=min(_retry_after(error), MAX_RETRY_AFTER_SECONDS),
    )


def _retry_after(error: BaseException) -> float:
    header = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    try:
        return max(0.0, float(header))
    except ValueError:
        try:
            return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
        except (ValueError, TypeError):
            return 0.0

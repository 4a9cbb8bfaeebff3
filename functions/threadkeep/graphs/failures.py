"""Which errors of a graph are worth another attempt, and what a client may be told of them."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

import httpx
from langchain_core.exceptions import ModelError

from threadkeep.errors import ThreadkeepError, Unavailable

MAX_RETRY_AFTER_SECONDS = 600
# LangChain's classes for these let errors of the provider's own package through.
_MODEL_CLIENTS = ("openai", "anthropic", "ollama", "groq", "cohere")


class Failure(NamedTuple):
    transient: bool
    code: str
    detail: str
    retry_after: float


def classify(error: BaseException) -> Failure:
    """A fault of the graph's own is final: trying again would only repeat its side effects."""
    kind = type(error).__name__
    status = getattr(error, "status_code", None)
    if isinstance(error, ThreadkeepError):
        transient, code, detail = isinstance(error, Unavailable), error.code, error.detail
    elif isinstance(error, ModelError) or type(error).__module__.partition(".")[0] in _MODEL_CLIENTS:
        # A provider's message can quote the API key, so the client gets only the class and the status.
        if status is not None:
            transient = status in (408, 409, 429) or status >= 500
        else:
            transient = getattr(error, "is_retryable", True)
        code = "model_unavailable" if transient else "model_refused"
        detail = f"The model call failed: {kind}" + (f" (HTTP {status})." if status else ".")
    else:
        network = type(error).__module__.startswith(("httpx2", "httpcore")) and not hasattr(error, "response")
        transient = network or isinstance(error, httpx.TransportError | ConnectionError | TimeoutError)
        code, detail = "graph_error", f"The graph raised {kind}: {str(error)[:500]}"
    return Failure(transient, code, detail, min(_retry_after(error), MAX_RETRY_AFTER_SECONDS))


def _retry_after(error: BaseException) -> float:
    header = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    try:
        return max(0.0, float(header))
    except ValueError:
        try:
            return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
        except (ValueError, TypeError):
            return 0.0

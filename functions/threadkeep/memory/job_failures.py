"""Records why the memory job failed on a thread, in words that the thread's owner may read."""

import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from langchain_core.exceptions import ContextOverflowError, OutputParserException
from pydantic import ValidationError

from threadkeep.errors import CodeMissing, Misconfigured
from threadkeep.jobs.queue import MINE, Job
from threadkeep.models.provider_errors import ProviderError, from_provider
from threadkeep.storage.database import Database, Refused

# The lock keeps a thread that is being deleted from getting a row. A worker that has lost its job has no say.
_RECORD = f"""
INSERT INTO threadkeep.memory_failures
SELECT thread_key, owner, now(), read_until, %(code)s, %(detail)s FROM threadkeep.threads
WHERE thread_key = %(thread_key)s AND EXISTS (SELECT FROM threadkeep.jobs WHERE {MINE}) FOR KEY SHARE
ON CONFLICT (thread_key) DO UPDATE
SET failed_at = excluded.failed_at, read_until = excluded.read_until, code = excluded.code, detail = excluded.detail
"""
_CLEAR = """
DELETE FROM threadkeep.memory_failures f USING threadkeep.threads t
WHERE f.thread_key = %(key)s AND t.thread_key = f.thread_key AND t.read_until IS DISTINCT FROM f.read_until
"""


class Cause(NamedTuple):
    code: str
    detail: str


KEEPS_DYING = Cause("worker_died", "The worker stopped each time that it read this thread.")
_BAD_REPLY = Cause("model_bad_reply", "The model's reply was not the list of facts that it was asked for.")
_NOT_SET_UP = Cause("misconfigured", "The model is not set up: a setting, its key or its package is missing.")
_REFUSALS = {
    401: "The model's provider refused the key, which is missing or wrong",
    402: "The model's provider wants payment",
    403: "The model's provider refused the key, which may not use this model",
    404: "The model's provider does not know this model",
    429: "The model's provider is limiting requests",
}


@contextmanager
def recording(db: Database, job: Job) -> Iterator[None]:
    """Around a reading. Its error goes on to the worker, which logs it and plans the next try."""
    try:
        yield
    except Refused:
        raise
    except Exception as error:
        record(db, job, cause_of(error))
        raise
    db.rows(_CLEAR, key=job.thread_key)


def record(db: Database, job: Job, cause: Cause) -> None:
    db.rows(_RECORD, **vars(job), **cause._asdict())


def cause_of(error: Exception) -> Cause:
    """Never the error's own text, which can quote a key, an address or the prompt."""
    kind = type(error).__name__
    if isinstance(error, Misconfigured):
        return _NOT_SET_UP
    if isinstance(error, CodeMissing):
        return Cause("internal_error", "The thread needs code that this deployment no longer has.")
    if isinstance(error, ContextOverflowError):
        return Cause("model_refused", "The conversation was too long for the model.")
    if kind == "LengthFinishReasonError":
        return Cause("model_bad_reply", "The model's reply was cut off at its limit of tokens.")
    if kind in ("ContentFilterFinishReasonError", "OpenAIRefusalError"):
        return Cause("model_refused", "The model declined to read this conversation.")
    if isinstance(error, ValidationError | OutputParserException | json.JSONDecodeError):
        return _BAD_REPLY
    if failed := from_provider(error):
        return _of_provider(failed, timed_out="Timeout" in kind)
    # A client that is given a web page, or JSON of another shape, trips over it in one of these ways.
    if isinstance(error, AttributeError | LookupError | TypeError | ValueError) and _raised_in_a_model(error):
        return _BAD_REPLY
    return Cause("internal_error", f"The job raised {kind}. The server's log has the details.")


def _raised_in_a_model(error: Exception) -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(each.startswith("langchain_core.language_models.") for each in modules)


def _of_provider(failed: ProviderError, *, timed_out: bool) -> Cause:
    code = "model_unavailable" if failed.transient else "model_refused"
    if failed.status is None and not failed.transient:
        return _NOT_SET_UP if failed.hint else Cause(code, "The model's provider refused the request.")
    if failed.status is None:
        return Cause(code, f"The model {'did not answer in time' if timed_out else 'could not be reached'}.")
    usual = f"The model's provider {'failed' if failed.transient else 'refused the request'}"
    words = failed.hint.rstrip(".") or _REFUSALS.get(failed.status, usual)
    return Cause(code, f"{words} (HTTP {failed.status}).")

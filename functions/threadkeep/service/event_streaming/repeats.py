"""Recognises a command that was sent twice.

The JavaScript SDK sends a command again after any failure, and has no idempotency key. It numbers its commands, but
from 1 on each page load. So an equal command is a repeat only for as long as it cannot well be a new one.
"""

from typing import Any, Literal

from threadkeep.identity import Caller
from threadkeep.runs.requests import Idempotency
from threadkeep.storage.database import Database
from threadkeep.storage.scoping import thread_key
from threadkeep.text import digest

# `always`: the command has an id of the client's own making in it.
Span = Literal["always", "while_running", "while_retrying"]

# The SDK's last retry comes sooner.
_RETRY_SECONDS = 180

_LAST_SPENT = f"""
SELECT run_id::text FROM threadkeep.runs WHERE thread_key = %(key)s AND fingerprint = %(fingerprint)s AND CASE %(span)s
    WHEN 'while_running' THEN status NOT IN ('queued', 'running')
    ELSE created_at < now() - interval '{_RETRY_SECONDS} seconds'
END ORDER BY seq DESC LIMIT 1
"""


def names_its_messages(given: Any) -> bool:
    """Whether the input ends with a message that has an id. The React hook gives each new message one."""
    values = given.values() if isinstance(given, dict) else ()
    lists = (each if isinstance(each, list) else [each] for each in values)
    lasts = (each[-1] for each in lists if each and isinstance(each[-1], dict))
    return any(each.get("id") and "content" in each and ("type" in each or "role" in each) for each in lasts)


def idempotency(db: Database, caller: Caller, thread_id: str, command: Any, span: Span) -> Idempotency:
    """Equal commands share it, until the span of the run that they started is over."""
    key = thread_key(caller, thread_id)
    fingerprint = digest(key, command)
    spent = None if span == "always" else db.row(_LAST_SPENT, key=key, fingerprint=fingerprint, span=span)
    return Idempotency(digest(fingerprint, spent and spent["run_id"]), fingerprint)

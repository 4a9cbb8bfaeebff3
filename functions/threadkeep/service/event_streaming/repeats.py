"""Recognises a command that was sent twice.

The JavaScript SDK sends a command again after any failure, and has no idempotency key. It numbers its commands, but
from 1 on each page load. So an equal command is a repeat only for as long as it could be a retry.

Nothing else that a client does shows that it has had the reply. The hook hears of a run's end on its streams, and
reads the state and sends further commands while it still retries. A second tab looks like a reload.
"""

from typing import Any

from threadkeep.identity import Caller
from threadkeep.runs.requests import Idempotency
from threadkeep.storage.database import Database
from threadkeep.storage.scoping import thread_key
from threadkeep.text import digest

# The SDK's last retry comes sooner.
RETRY_SECONDS = 180

_LAST_SPENT = """
SELECT run_id::text FROM threadkeep.runs
WHERE thread_key = %(key)s AND fingerprint = %(fingerprint)s AND status NOT IN ('queued', 'running')
    AND created_at < now() - make_interval(secs => %(seconds)s)
ORDER BY seq DESC LIMIT 1
"""


def names_its_messages(given: Any) -> bool:
    """Whether the input ends with a user's message that has an id. The React hook gives each new message one."""
    values = given.values() if isinstance(given, dict) else ()
    lists = (each if isinstance(each, list) else [each] for each in values)
    lasts = (each[-1] for each in lists if each and isinstance(each[-1], dict))
    return any(
        each.get("id") and "content" in each and each.get("role", each.get("type")) in ("user", "human")
        for each in lasts
    )


def idempotency(
    db: Database, caller: Caller, thread_id: str, command: Any, seconds: float | None
) -> Idempotency:
    """Equal commands share it while their run is under way or less than `seconds` old. With None, for ever."""
    key = thread_key(caller, thread_id)
    fingerprint = digest(key, command)
    spent = seconds is not None and db.row(_LAST_SPENT, key=key, fingerprint=fingerprint, seconds=seconds)
    return Idempotency(digest(fingerprint, spent["run_id"] if spent else None), fingerprint)

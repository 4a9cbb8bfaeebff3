"""How long clients have watched a thread on which nothing happens.

The JavaScript SDK reconnects for as long as its page is open, and its requests all look alike. On Lambda each one is
billed and keeps the database awake. So after a while they are refused, for long enough that the SDK gives up. The
first to come after that begins a new watch.
"""

from threadkeep.errors import Gone
from threadkeep.settings import Settings
from threadkeep.storage.database import Database, Statement

# The SDK gives up after some 20 seconds of refusals.
_LAPSE_SECONDS = 60
_RENEW_SECONDS = 15

_WATCH = f"""
SELECT coalesce(watched_at > now() - interval '{_LAPSE_SECONDS} seconds', false) AS watched,
    coalesce(watched_at > now() - interval '{_RENEW_SECONDS} seconds', false) AS renewed,
    extract(epoch FROM now() - watched_since)::float AS watched_for
FROM threadkeep.threads WHERE thread_key = %(key)s
"""

_RENEW = f"""
UPDATE threadkeep.threads SET watched_at = now(),
    watched_since = CASE WHEN watched_at > now() - interval '{_LAPSE_SECONDS} seconds' THEN watched_since ELSE now() END
WHERE thread_key = %(key)s
"""


def renew(db: Database, settings: Settings, thread_key: str, idle_for: float) -> float:
    """For a thread with no run under way. Gives the seconds since its last run or the watch's start, or raises."""
    [rows] = db.batch(Statement(_WATCH, {"key": thread_key}, "watch"))
    if not rows:
        return 0
    [watch] = rows
    quiet_for = min(idle_for, watch["watched_for"]) if watch["watched"] else 0
    if quiet_for > settings.stream_idle_seconds:
        detail = "This thread has been idle, so its stream has ended. Send a message, or load it again."
        # The SDK quotes `message` in its error.
        raise Gone(detail, code="stream_idle", message=detail)
    if not watch["renewed"]:
        db.rows(_RENEW, key=thread_key)
    return float(quiet_for)

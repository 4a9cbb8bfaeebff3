"""The cap on how many runs the worker executes for one user at once.

A thread holds a slot for as long as the lease that it took it with, so a dead worker frees its slot. A thread that
finds none free waits as a row, not as a message that comes round again, and is woken when a slot is passed on.
"""

from threadkeep.jobs import wakeups
from threadkeep.jobs.backend import Backend
from threadkeep.runs import users
from threadkeep.runs.pending_work import IN_LINE, NEXT_RUN
from threadkeep.storage.database import Statement
from threadkeep.storage.fence import Fence

NONE_FREE = "no_slot"

_LIVE = """EXISTS (
    SELECT FROM threadkeep.threads t
    WHERE t.thread_key = slots.thread_key AND t.lease_token = slots.lease_token AND t.lease_until > now()
)"""
_HELD = (
    f"SELECT count(*) FROM threadkeep.slots WHERE owner = %(owner)s AND lease_token IS NOT NULL AND {_LIVE}"
)
# The fence lets a stalled worker renew a lease that has run out, so here that lease counts until it is revoked.
_OTHERS = """FROM threadkeep.slots JOIN threadkeep.threads t USING (thread_key, lease_token)
    WHERE slots.owner = %(owner)s AND thread_key <> %(thread_key)s"""
# A token that nobody has, and not NULL, so that the next claim still counts as a rescue. A locked lease is in use.
_REVOKE_LAPSED = f"""
UPDATE threadkeep.threads SET lease_token = gen_random_uuid() WHERE thread_key IN (
    SELECT thread_key {_OTHERS} AND lease_until <= now() AND (SELECT count(*) {_OTHERS}) >= %(cap)s
    FOR NO KEY UPDATE OF t SKIP LOCKED
) AND EXISTS (SELECT FROM threadkeep.threads WHERE thread_key = %(thread_key)s AND lease_token = %(token)s)
"""
_REQUIRE_FREE = f"SELECT threadkeep.require((SELECT count(*) {_OTHERS}) < %(cap)s, '{NONE_FREE}')"
_HOLD = """
INSERT INTO threadkeep.slots (thread_key, owner, lease_token)
SELECT thread_key, owner, lease_token FROM threadkeep.threads
WHERE thread_key = %(thread_key)s AND lease_token = %(token)s
ON CONFLICT (thread_key) DO UPDATE SET lease_token = EXCLUDED.lease_token
"""
# Deleting a thread locks it before its slot, so we do too.
_KEEP_THREAD = "SELECT FROM threadkeep.threads WHERE thread_key = %(thread_key)s FOR KEY SHARE"
# A slot stays for as long as its lease could be renewed.
_LEAVE = """
DELETE FROM threadkeep.slots WHERE thread_key = %(thread_key)s AND NOT EXISTS (
    SELECT FROM threadkeep.threads t WHERE t.thread_key = slots.thread_key AND t.lease_token = slots.lease_token
)
"""
_WAIT = f"""
INSERT INTO threadkeep.slots (thread_key, owner, resumes, since)
SELECT thread_key, owner, resumes, due FROM threadkeep.threads, ({NEXT_RUN}) next
WHERE thread_key = %(thread_key)s AND due <= now() AND coalesce(lease_until <= now(), true)
ON CONFLICT DO NOTHING
"""
# One at most, and each only once. Or else every spare wake-up in a backlog would send another, and none would die out.
_FIRST_IN_LINE = f"""
SELECT thread_key, xmin::text AS version FROM threadkeep.slots
WHERE owner = %(owner)s AND lease_token IS NULL AND NOT woken AND ({_HELD}) < %(cap)s
ORDER BY resumes DESC, since LIMIT 1
"""
# After the send, which may fail. By then the thread may have come, found no slot, and be waiting anew.
_MARK = (
    "UPDATE threadkeep.slots SET woken = true WHERE thread_key = %(thread_key)s AND xmin::text = %(version)s"
)
# The token is compared once the row is locked, so a slot that has been taken again meanwhile stays.
_CLEAR = f"""
WITH unused AS MATERIALIZED (
    SELECT thread_key, lease_token FROM threadkeep.slots
    WHERE NOT EXISTS (SELECT FROM threadkeep.runs WHERE thread_key = slots.thread_key AND {IN_LINE}) LIMIT %(limit)s
)
DELETE FROM threadkeep.slots WHERE thread_key IN (
    SELECT thread_key FROM threadkeep.slots s JOIN unused USING (thread_key)
    WHERE s.lease_token IS NOT DISTINCT FROM unused.lease_token FOR UPDATE OF s SKIP LOCKED
) RETURNING 1
"""


def taking(owner: str, fence: Fence, cap: int) -> list[Statement]:
    """Follows a claim, under the user's lock, and undoes it with `NONE_FREE` if the user is at the cap."""
    params = {**vars(fence), "owner": owner, "cap": cap}
    return [Statement(sql, params) for sql in (_REVOKE_LAPSED, _REQUIRE_FREE, _HOLD)]


def pass_on(backend: Backend, owner: str, thread_key: str) -> None:
    """The worker is done with this thread for now. It waits if it has a run due, and the first in line is woken."""
    params = {"owner": owner, "thread_key": thread_key, "cap": backend.settings.active_runs_per_user}
    *_, first = backend.db.batch(
        users.lock(owner), *(Statement(sql, params) for sql in (_KEEP_THREAD, _LEAVE, _WAIT, _FIRST_IN_LINE))
    )
    for row in first:
        wakeups.send_or_raise(backend.waker, wakeups.for_thread(row["thread_key"], owner))
        backend.db.rows(_MARK, **row)


def clear_unused(backend: Backend, limit: int) -> int:
    """The chore for threads whose runs ended with no worker to pass the slot on. Returns how many there were."""
    return len(backend.db.rows(_CLEAR, limit=limit))

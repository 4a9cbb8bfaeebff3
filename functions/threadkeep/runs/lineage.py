"""A family: a thread, its copies, and theirs. They share steps, so one may be about to repeat another's call."""

from threadkeep.storage.database import Statement

_OWN_ROW = "FROM threadkeep.threads t WHERE thread_key = %(thread_key)s"
_ROOT = "coalesce(t.copied_from[1], t.thread_key)"
_MEMBERS = f"""t.copied_from || t.thread_key || ARRAY(
    SELECT thread_key FROM threadkeep.threads WHERE copied_from <> '{{}}' AND copied_from @> ARRAY[{_ROOT}]
)"""

# Conditions on a row's `thread_key`: of this thread or one that it was copied from; of any member.
WITH_ORIGINALS = f"thread_key = ANY((SELECT copied_from || thread_key {_OWN_ROW})::text[])"
IN_FAMILY = f"thread_key = ANY((SELECT {_MEMBERS} {_OWN_ROW})::text[])"

# Goes before the threads with these keys are deleted. The others keep a note of their calls, without the results.
PASS_ON_CALLS = f"""
WITH families AS (
    SELECT thread_key AS leaving, {_MEMBERS} AS members FROM threadkeep.threads t WHERE thread_key = ANY(%(keys)s)
), heirs AS (
    SELECT leaving, thread_key FROM families JOIN threadkeep.threads heir ON thread_key = ANY(members)
    WHERE thread_key <> ALL(%(keys)s) FOR KEY SHARE OF heir
)
INSERT INTO threadkeep.inherited_calls (thread_key, name, args, state, started_at)
SELECT thread_key, calls.* FROM heirs CROSS JOIN LATERAL (
    SELECT name, args, state, started_at FROM threadkeep.effects WHERE thread_key = leaving
    UNION ALL SELECT name, args, state, started_at FROM threadkeep.inherited_calls WHERE thread_key = leaving
    UNION ALL SELECT action ->> 'name', NULL, origin, min(created_at) FROM threadkeep.approvals
    WHERE thread_key = leaving AND origin IN ('batch', 'per_call') GROUP BY 1, 3
) calls
EXCEPT SELECT * FROM threadkeep.inherited_calls WHERE thread_key IN (SELECT thread_key FROM heirs)
"""


def lock(thread_key: str) -> Statement:
    """Until the batch commits. The family's first thread may be gone, so there is no row to lock."""
    return Statement(
        f"SELECT pg_advisory_xact_lock(hashtextextended({_ROOT}, 0)) {_OWN_ROW}", {"thread_key": thread_key}
    )

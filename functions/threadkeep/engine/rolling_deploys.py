"""Waits out a deploy. For a while, old and new sandboxes both claim runs, and only the new can carry some on."""

from threadkeep.authoring.context import RunContext

# With the usual backoff, these attempts span about four minutes.
MAX_FAILURES = 9
CODES = ("node_removed", "graph_not_found", "value_not_restored")

_IS_OLD = """
SELECT (checkpoint ->> 'ts')::timestamptz < now() - interval '1 hour'
    AND coalesce(metadata ->> 'graph_id' = %(graph_id)s, true) AS old
FROM checkpoints WHERE thread_id = %(thread_key)s AND checkpoint_ns = '' ORDER BY checkpoint_id DESC LIMIT 1
"""


def may_be_under_way(run: RunContext) -> bool:
    """Whether newer code than ours may have made this run. What a long wait has outlived is gone for good."""
    head = run.db.row(_IS_OLD, thread_key=run.fence.thread_key, graph_id=run.claim.graph_id)
    return "command" in run.claim.request or not (head and head["old"])

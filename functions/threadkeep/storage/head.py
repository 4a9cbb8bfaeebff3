"""Loads a checkpoint together with the history of its delta channels, in one round trip."""

from langgraph.checkpoint.postgres.base import SELECT_SQL

from threadkeep.storage.database import Statement

_THREAD = "thread_id = %(thread_key)s AND checkpoint_ns = %(ns)s"
_NEWEST = f"{_THREAD} ORDER BY checkpoint_id DESC LIMIT 1"
_NAMED = f"{_THREAD} AND checkpoint_id = %(checkpoint_id)s"

# For each delta channel, walks the parents back to the first that holds a full value: the stock saver's rule.
# Its rows are for `compat.checkpoints.history_from`.
# Each step is a lookup by primary key; OFFSET 0 keeps the planner from scanning the thread instead.
_CHAIN = f"""
WITH RECURSIVE walk AS (
    SELECT channel, 0 AS depth, NULL AS checkpoint_id, parent_checkpoint_id AS parent,
           NULL AS version, NULL::jsonb AS inline, NULL AS type, NULL::bytea AS blob
    FROM (SELECT metadata, parent_checkpoint_id FROM checkpoints WHERE {{target}}) head,
         jsonb_object_keys(metadata -> 'counters_since_delta_snapshot') channel
  UNION ALL
    SELECT walk.channel, depth + 1, c.checkpoint_id, c.parent_checkpoint_id, c.version, c.inline, b.type, b.blob
    FROM walk
    CROSS JOIN LATERAL (
        SELECT checkpoint_id, parent_checkpoint_id, checkpoint -> 'channel_versions' ->> walk.channel AS version,
               nullif(checkpoint -> 'channel_values' -> walk.channel, 'null') AS inline
        FROM checkpoints WHERE {_THREAD} AND checkpoint_id = walk.parent OFFSET 0
    ) c
    LEFT JOIN LATERAL (
        SELECT type, blob FROM checkpoint_blobs
        WHERE {_THREAD} AND channel = walk.channel AND version = c.version AND type <> 'empty' OFFSET 0
    ) b ON true
    WHERE walk.type IS NULL AND walk.inline IS NULL
)
SELECT 'w' AS _kind, depth, channel, checkpoint_id, w.*, NULL AS version, NULL::jsonb AS inline
FROM walk CROSS JOIN LATERAL (
    SELECT type, blob, task_id, task_path, idx FROM checkpoint_writes
    WHERE {_THREAD} AND checkpoint_id = walk.checkpoint_id AND channel = walk.channel OFFSET 0
) w
UNION ALL
SELECT 'b', depth, channel, checkpoint_id, coalesce(type, 'empty'), blob, NULL, NULL, NULL, version, inline
FROM walk WHERE type IS NOT NULL OR inline IS NOT NULL
ORDER BY depth
"""


# Goes first in a batch that loads without the thread's lock: a run may add a checkpoint between the two reads.
ONE_SNAPSHOT = Statement("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")


def load(thread_key: str, ns: str = "", checkpoint_id: str | None = None) -> list[Statement]:
    """Two statements: the checkpoint (by default the newest), and its chain."""
    target = _NAMED if checkpoint_id else _NEWEST
    params = {"thread_key": thread_key, "ns": ns, "checkpoint_id": checkpoint_id}
    return [
        Statement(f"{SELECT_SQL} WHERE {target}", params, "load_checkpoint"),
        Statement(_CHAIN.format(target=target), params, "load_chain"),
    ]


def find_id(thread_key: str, ns: str, checkpoint_id: str | None = None) -> Statement:
    """By default, the newest."""
    params = {"thread_key": thread_key, "ns": ns, "checkpoint_id": checkpoint_id}
    target = _NAMED if checkpoint_id else _NEWEST
    return Statement(f"SELECT checkpoint_id FROM checkpoints WHERE {target}", params)

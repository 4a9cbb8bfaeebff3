"""Loads checkpoints with all that rebuilds them, in one statement. `checkpoints/loaded.py` reads its rows."""

from collections.abc import Sequence
from functools import cache

from threadkeep.storage.checkpoints.stored import Key
from threadkeep.storage.database import Statement

_THREAD = "thread_id = %(thread_key)s AND checkpoint_ns = %(ns)s"
_NEWEST = f"{_THREAD} ORDER BY checkpoint_id DESC LIMIT 1"
_NAMED = f"{_THREAD} AND checkpoint_id = %(checkpoint_id)s"

_ROW = "SELECT ctid AS at, * FROM checkpoints"
# The inner SELECT hides how many keys there are. Otherwise Postgres plans the statement again for each short page.
_HEADS = f"""
SELECT c.* FROM unnest((SELECT %(thread_keys)s::text[])) key CROSS JOIN LATERAL (
    {_ROW} WHERE thread_id = key AND checkpoint_ns = '' ORDER BY checkpoint_id DESC LIMIT 1
) c"""
_LISTED = f"""
SELECT c.* FROM unnest(
    (SELECT %(thread_keys)s::text[]), (SELECT %(namespaces)s::text[]), (SELECT %(ids)s::text[])
) k (key, ns, id)
CROSS JOIN LATERAL ({_ROW} WHERE thread_id = key AND checkpoint_ns = ns AND checkpoint_id = id OFFSET 0) c"""

_DELTA_CHANNELS = (
    "jsonb_object_keys(coalesce(c.metadata -> 'counters_since_delta_snapshot', c.checkpoint -> 'deltas'))"
)
_GIVEN_CHANNELS = "unnest(%(channels)s::text[])"
_NO_CHANNELS = "unnest('{}'::text[])"

# Of a row `c`: where it is, and where it leads. `storage/compact/rows.py` explains `base`.
_LINKS = """c.at, c.thread_id, c.checkpoint_ns AS ns, c.checkpoint_id AS id, c.parent_checkpoint_id AS parent,
        c.packed IS NOT NULL AS is_packed, c.checkpoint -> 'base' AS base"""
_COLUMNS = "at, thread_id, ns, id, parent, is_packed, base"
_BESIDE = "thread_id = r.thread_id AND checkpoint_ns = r.ns"
_OWN = "thread_id = c.thread_id AND checkpoint_ns = c.checkpoint_ns"

# `line`: for each delta channel, the parents back to the first that holds a whole value, which is the stock rule.
#   A compact row shows only a snapshot, so there it also ends at one that does not count the channel as open.
# `packs`: the rows that compact ones need, which are their bases, and the next row for their writes.
# Each step is a lookup by primary key; OFFSET 0 keeps the planner from scanning the thread instead.
_LOAD = f"""
WITH RECURSIVE asked AS MATERIALIZED (
    SELECT {_LINKS}, ARRAY(SELECT {{channels}}) AS channels FROM ({{asked}}) c
), line AS (
    SELECT {_COLUMNS}, channel, true AS goes_on, true AS child_has_writes, true AS is_asked
    FROM asked, unnest(channels) channel
  UNION
    SELECT {_LINKS}, r.channel,
        coalesce(c.checkpoint -> 'channel_values' -> r.channel, 'null') = 'null' AND NOT EXISTS (
            SELECT FROM checkpoint_blobs WHERE {_OWN} AND channel = r.channel
                AND version = c.checkpoint -> 'channel_versions' ->> r.channel AND type <> 'empty' OFFSET 0
        ) AND ({{by_name}} OR c.packed IS NULL OR c.checkpoint -> 'deltas' -> r.channel IS NOT NULL),
        r.is_packed AND r.base IS NULL, false
    FROM line r CROSS JOIN LATERAL ({_ROW} WHERE {_BESIDE} AND checkpoint_id = r.parent OFFSET 0) c
    WHERE r.goes_on
), packs AS (
    SELECT {_COLUMNS} FROM asked WHERE is_packed AND (base IS NOT NULL OR cardinality(channels) = 0)
  UNION
    SELECT {_COLUMNS} FROM line WHERE is_packed AND (base IS NOT NULL OR NOT goes_on)
  UNION
    SELECT {_LINKS} FROM (
        SELECT {_COLUMNS} FROM asked UNION SELECT {_COLUMNS} FROM line WHERE NOT child_has_writes
    ) r CROSS JOIN LATERAL ({_ROW} WHERE {_BESIDE} AND checkpoint_id > r.id ORDER BY checkpoint_id LIMIT 1) c
    WHERE r.is_packed AND c.packed IS NOT NULL AND c.parent_checkpoint_id = r.id
  UNION
    SELECT {_LINKS} FROM packs r CROSS JOIN LATERAL (
        {_ROW} WHERE thread_id = r.thread_id AND checkpoint_ns = coalesce(r.base ->> 0, r.ns)
            AND checkpoint_id = coalesce(r.base ->> 1, r.parent) OFFSET 0
    ) c
    WHERE r.base IS DISTINCT FROM 'null'
), wanted AS (
    SELECT at, bool_or(is_asked) AS is_asked, array_remove(array_agg(channel), NULL) AS channels,
        array_remove(array_agg(CASE WHEN NOT goes_on THEN channel END), NULL) AS whole
    FROM (
        SELECT at, true AS is_asked, NULL AS channel, true AS goes_on FROM asked
        UNION ALL SELECT at, false, channel, goes_on FROM line WHERE NOT is_asked
        UNION ALL SELECT at, false, NULL, true FROM packs
    ) every GROUP BY at
)
SELECT c.thread_id AS thread_key, c.checkpoint_ns AS ns, c.checkpoint_id, c.parent_checkpoint_id AS parent_id,
    c.packed, (c.checkpoint -> 'base')::text AS base, CASE WHEN is_asked THEN c.metadata END AS metadata,
    CASE WHEN is_asked OR whole <> '{{{{}}}}' THEN c.checkpoint END AS checkpoint,
    CASE WHEN c.packed IS NULL AND (is_asked OR whole <> '{{{{}}}}') THEN (
        SELECT array_agg(ARRAY[convert_to(key, 'UTF8'), convert_to(type, 'UTF8'), blob])
        FROM jsonb_each_text(c.checkpoint -> 'channel_versions') CROSS JOIN LATERAL (
            SELECT type, blob FROM checkpoint_blobs
            WHERE {_OWN} AND channel = key AND version = value AND type <> 'empty' OFFSET 0
        ) b WHERE is_asked OR key = ANY(whole)
    ) END AS blobs,
    CASE WHEN is_asked OR channels <> '{{{{}}}}' THEN (
        SELECT array_agg(ARRAY[
            convert_to(task_id, 'UTF8'), convert_to(task_path, 'UTF8'), convert_to(idx::text, 'UTF8'),
            convert_to(channel, 'UTF8'), convert_to(type, 'UTF8'), blob
        ])
        FROM checkpoint_writes
        WHERE {_OWN} AND checkpoint_id = c.checkpoint_id AND (is_asked OR channel = ANY(channels))
    ) END AS writes
FROM wanted CROSS JOIN LATERAL ({_ROW} WHERE ctid = wanted.at OFFSET 0) c
"""


def load(thread_key: str, ns: str = "", checkpoint_id: str | None = None) -> list[Statement]:
    """One checkpoint, by default the newest."""
    asked = f"{_ROW} WHERE {_NAMED if checkpoint_id else _NEWEST}"
    params = {"thread_key": thread_key, "ns": ns, "checkpoint_id": checkpoint_id}
    return [Statement(_sql(asked, _DELTA_CHANNELS), params, "load_checkpoint")]


def load_heads(thread_keys: Sequence[str]) -> Statement:
    """The newest checkpoint of each thread."""
    return Statement(_sql(_HEADS, _DELTA_CHANNELS), {"thread_keys": [*thread_keys]}, "load_heads")


def load_listed(keys: Sequence[Key], *, history_of: Sequence[str] | None = ()) -> Statement:
    """With the history of those channels or, for None, of their delta channels."""
    channels = _DELTA_CHANNELS if history_of is None else _GIVEN_CHANNELS if history_of else _NO_CHANNELS
    params = {
        name: [key[place] for key in keys] for place, name in enumerate(("thread_keys", "namespaces", "ids"))
    }
    return Statement(_sql(_LISTED, channels), {**params, "channels": [*(history_of or ())]}, "load_listed")


def before_compact_state(loading: Statement) -> Statement:
    """The same for a schema that has yet to be migrated, and so lacks the column `packed`."""
    return Statement(
        loading.sql.replace("ctid AS at, *", "ctid AS at, *, NULL::bytea AS packed"), loading.params
    )


def find_id(thread_key: str, ns: str, checkpoint_id: str | None = None) -> Statement:
    """By default, the newest."""
    params = {"thread_key": thread_key, "ns": ns, "checkpoint_id": checkpoint_id}
    target = _NAMED if checkpoint_id else _NEWEST
    return Statement(f"SELECT checkpoint_id FROM checkpoints WHERE {target}", params)


@cache
def _sql(asked: str, channels: str) -> str:
    return _LOAD.format(asked=asked, channels=channels, by_name=channels == _GIVEN_CHANNELS)

"""Lists the source's threads, and sums one up without loading its values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from threadkeep.cli.importing.outcomes import NotTaken
from threadkeep.cli.importing.source import Source
from threadkeep.errors import Misconfigured
from threadkeep.storage import state_limit

PAGE = 500

_IDS = f"""
SELECT DISTINCT thread_id FROM checkpoints WHERE %(after)s::text IS NULL OR thread_id > %(after)s
ORDER BY 1 LIMIT {PAGE}
"""
_OWN = "thread_id = %(id)s"
_ROOT = f"{_OWN} AND checkpoint_ns = ''"
# Rows are only ever added or pruned, but for the marks of a task, such as its interrupt, which are replaced.
_SUMMARY = f"""
SELECT head.checkpoint_id AS head_id, head.metadata - 'writes' AS head_metadata,
    head.checkpoint -> 'channel_values' AS inline, head.checkpoint ->> 'ts' AS updated_at,
    ARRAY(SELECT jsonb_object_keys(head.checkpoint -> 'versions_seen')) AS nodes,
    first.checkpoint_id AS first_id, first.checkpoint ->> 'ts' AS created_at, steps.count AS checkpoints,
    concat_ws(' ', steps.count, steps.newest, blobs.count, writes.count, writes.marks) AS revision,
    blobs.types || writes.types AS types, greatest(blobs.largest, writes.largest, 0) AS largest_bytes,
    (
        SELECT coalesce(sum((
            SELECT octet_length(blob) FROM checkpoint_blobs WHERE {_ROOT} AND channel = key AND version = value
        )), 0) + coalesce(octet_length(head.checkpoint ->> 'channel_values'), 0)
        FROM jsonb_each_text(head.checkpoint -> 'channel_versions') WHERE key <> '__pregel_tasks'
    ) AS state_bytes,
    ARRAY(
        SELECT jsonb_build_array(
            key, (array_agg(value ORDER BY checkpoint_id DESC))[1], count(DISTINCT value #>> '{{}}') > 1
        ) FROM checkpoints, jsonb_each(metadata)
        WHERE {_ROOT} AND jsonb_typeof(value) IN ('string', 'number', 'boolean') GROUP BY key
    ) AS labels
FROM (SELECT * FROM checkpoints WHERE {_ROOT} ORDER BY checkpoint_id DESC LIMIT 1) head,
    (SELECT * FROM checkpoints WHERE {_ROOT} ORDER BY checkpoint_id LIMIT 1) first,
    (SELECT count(*), max(checkpoint_id) AS newest FROM checkpoints WHERE {_OWN}) steps,
    (
        SELECT count(*), array_agg(DISTINCT type) AS types, max(octet_length(blob)) AS largest
        FROM checkpoint_blobs WHERE {_OWN}
    ) blobs,
    (
        SELECT count(*), array_agg(DISTINCT type) AS types, max(octet_length(blob)) AS largest,
            md5(string_agg(md5(blob), '' ORDER BY checkpoint_ns, checkpoint_id, task_id, idx) FILTER (WHERE idx < 0))
            AS marks
        FROM checkpoint_writes WHERE {_OWN}
    ) writes
"""
_HAS = f"SELECT true FROM checkpoints WHERE {_ROOT} AND checkpoint_id = %(checkpoint_id)s"


@dataclass(frozen=True)
class SourceThread:
    """What a rule is shown of a thread."""

    id: str
    # The newest value of each key that any checkpoint has. A run that left a key out does not hide it.
    metadata: dict[str, Any]
    # The keys that have had more than one value.
    varying: frozenset[str]
    # The strings, numbers and booleans of the state.
    values: dict[str, Any]
    # The nodes that have run.
    nodes: frozenset[str]


@dataclass(frozen=True)
class Summary:
    thread: SourceThread
    first_id: str
    head_id: str
    head_metadata: dict[str, Any]
    created_at: str
    updated_at: str
    checkpoints: int
    # Changes whenever the thread does.
    revision: str
    # How its values were serialized.
    types: list[str | None] | None
    state_bytes: int
    largest_bytes: int

    def require_within_limits(self) -> None:
        for what, size, limit in (
            ("Its state", self.state_bytes, state_limit.MAX_BYTES),
            ("A value in its history", self.largest_bytes, state_limit.MAX_SENT_BYTES),
        ):
            if size > limit:
                raise NotTaken(
                    "state_too_large", f"{what} takes {size:,} bytes, and the limit is {limit >> 20} MB."
                )


def count(source: Source) -> int:
    if not source.has("checkpoints.checkpoint_id"):
        raise Misconfigured(
            "The source's checkpoints have no ids, as ShallowPostgresSaver stores them. Only PostgresSaver's can "
            "be imported. Pass --no-threads to copy the Store alone."
        )
    with source.snapshot():
        if source.has("checkpoints.packed") and source.rows(
            "SELECT 1 FROM checkpoints WHERE packed IS NOT NULL LIMIT 1"
        ):
            raise Misconfigured(
                "The source has threads in the compact format. Run `threadkeep convert --to stock` on it first."
            )
        return int(source.rows("SELECT count(DISTINCT thread_id) FROM checkpoints")[0]["count"])


def pages_of_ids(source: Source) -> Iterator[list[str]]:
    after = None
    while True:
        with source.snapshot():
            ids = [row["thread_id"] for row in source.rows(_IDS, after=after)]
        if not ids:
            return
        yield ids
        after = ids[-1]


def summary(source: Source, thread_id: str) -> Summary:
    rows = source.rows(_SUMMARY, id=thread_id)
    if not rows:
        raise NotTaken("no_root_checkpoint", "It has no checkpoint outside a subgraph's namespace.")
    [row] = rows
    labels = row.pop("labels")
    thread = SourceThread(
        thread_id,
        metadata={key: value for key, value, _ in labels},
        varying=frozenset(key for key, _, varies in labels if varies),
        values=row.pop("inline") or {},
        nodes=frozenset(name for name in row.pop("nodes") if not name.startswith("__")),
    )
    return Summary(thread, **row)


def has_checkpoint(source: Source, thread_id: str, checkpoint_id: str) -> bool:
    return bool(source.rows(_HAS, id=thread_id, checkpoint_id=checkpoint_id))

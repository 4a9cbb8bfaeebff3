"""Reads the threads that wait, a page at a time. It needs only the first release's tables and columns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from threadkeep.identity import Caller
from threadkeep.runs.requests import RunRequest
from threadkeep.storage import head
from threadkeep.storage.database import Database, Row, Statement

PAGE = 50

_READ_ONLY = Statement("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
_OPEN = "status IN ('queued', 'running')"
_KEYS = f"""
(SELECT DISTINCT thread_key FROM threadkeep.runs WHERE {_OPEN} AND thread_key > %(after)s ORDER BY 1 LIMIT %(page)s)
UNION (
    SELECT DISTINCT thread_key FROM threadkeep.approvals
    WHERE status = 'pending' AND thread_key > %(after)s ORDER BY 1 LIMIT %(page)s
) ORDER BY 1 LIMIT %(page)s
"""
_RUNS = f"""
SELECT thread_key, thread_id, turn_id::text, run_id::text, run.graph_id, caller, request
FROM threadkeep.runs run JOIN threadkeep.threads USING (thread_key) WHERE thread_key = ANY(%(keys)s) AND {_OPEN}
"""
# One that has been decided still waits, until a run has given the graph its answer.
_APPROVALS = f"""
SELECT a.thread_key, a.thread_id, a.turn_id::text, coalesce(run.graph_id, thread.graph_id) AS graph_id, caller,
    requested_by, request - 'input' AS request, interrupt_id, origin, action ->> 'name' AS name, tool_call_id
FROM threadkeep.approvals a JOIN threadkeep.threads thread USING (thread_key)
LEFT JOIN threadkeep.runs run USING (run_id)
WHERE a.thread_key = ANY(%(keys)s) AND (a.status = 'pending' OR (
    NOT delivered AND EXISTS (SELECT FROM threadkeep.runs WHERE turn_id = a.turn_id AND {_OPEN})
))
"""
# The head, and the newest checkpoint of each subgraph that was started from it.
_PLACES = """
WITH head AS (
    SELECT checkpoint_ns, checkpoint_id, '{}'::jsonb AS parents FROM checkpoints
    WHERE thread_id = %(key)s AND checkpoint_ns = '' ORDER BY checkpoint_id DESC LIMIT 1
)
SELECT checkpoint_ns AS ns, checkpoint_id, parents, (
    SELECT coalesce(jsonb_object_agg(task_id, task_path), '{}') FROM checkpoint_writes
    WHERE thread_id = %(key)s AND checkpoint_ns = place.checkpoint_ns AND checkpoint_id = place.checkpoint_id
        AND channel <> '__error__'
) AS task_paths
FROM (
    TABLE head UNION ALL (
        SELECT DISTINCT ON (checkpoint_ns) checkpoint_ns, checkpoint_id, metadata -> 'parents' FROM checkpoints
        WHERE thread_id = %(key)s AND checkpoint_ns > ''
            AND metadata -> 'parents' ->> '' = (SELECT checkpoint_id FROM head)
        ORDER BY checkpoint_ns, checkpoint_id DESC
    )
) place
"""
_HAS_PACKED = "SELECT 1 FROM pg_attribute WHERE attrelid = 'checkpoints'::regclass AND attname = 'packed'"
_CRONS = """
SELECT assistant_id::text, stored.graph_id, count(*) AS count,
    (array_agg(cron_id::text ORDER BY cron_id))[:%(examples)s] AS examples
FROM threadkeep.crons LEFT JOIN threadkeep.assistants stored USING (tenant_key, assistant_id)
WHERE next_run_date IS NOT NULL GROUP BY 1, 2
"""


@dataclass
class Turn:
    """One that has not ended: it has an open run, or approvals."""

    graph_id: str
    caller: Caller
    request: RunRequest
    # Only while the run that brought the input is still open.
    first_run_id: str | None
    approvals: list[Row] = field(default_factory=list)


@dataclass
class Thread:
    key: str
    thread_id: str
    turns: list[Turn]
    head_rows: list[list[Row]]
    places: list[Row]


def threads(db: Database) -> Iterator[Thread]:
    if not _has_table(db, "threadkeep.runs"):
        return
    keys = [""]
    while keys := [row["thread_key"] for row in _read(db, _KEYS, after=keys[-1], page=PAGE)]:
        yield from _page(db, keys)


def crons(db: Database, examples: int) -> list[Row]:
    """Those that will tick again, counted by assistant."""
    return _read(db, _CRONS, examples=examples) if _has_table(db, "threadkeep.crons") else []


def graphs_ever_run(db: Database) -> list[str]:
    return [row["graph_id"] for row in _read(db, "SELECT DISTINCT graph_id FROM threadkeep.runs")]


def _page(db: Database, keys: list[str]) -> Iterator[Thread]:
    as_migrated = (lambda loading: loading) if _read(db, _HAS_PACKED) else head.before_compact_state
    each_thread = [
        each for key in keys for each in (*map(as_migrated, head.load(key)), Statement(_PLACES, {"key": key}))
    ]
    _, runs, approvals, *stored = db.batch(
        _READ_ONLY, Statement(_RUNS, {"keys": keys}), Statement(_APPROVALS, {"keys": keys}), *each_thread
    )
    turns, names = defaultdict[str, dict[str, Turn]](dict), {}
    for row in [*runs, *approvals]:
        names[row["thread_key"]] = row["thread_id"]
        caller = Caller.from_json(row["caller"]) if row["caller"] else Caller(row["requested_by"])
        first = row["turn_id"] if row.get("run_id") == row["turn_id"] else None
        turn = Turn(row["graph_id"], caller, row["request"] or RunRequest(), first)
        turn = turns[row["thread_key"]].setdefault(row["turn_id"], turn)
        if "origin" in row:
            turn.approvals.append(row)
    for place, key in enumerate(keys):
        found, places = stored[2 * place : 2 * place + 2]
        if key in names:
            yield Thread(key, names[key], [*turns[key].values()], [found], places)


def _has_table(db: Database, name: str) -> bool:
    return bool(_read(db, "SELECT 1 WHERE to_regclass(%(name)s) IS NOT NULL", name=name))


def _read(db: Database, sql: str, **params: object) -> list[Row]:
    return db.batch(_READ_ONLY, Statement(sql, params))[1]

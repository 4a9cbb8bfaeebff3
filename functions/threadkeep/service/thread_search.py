"""A user's threads as the protocol shows them: creating, labelling, finding and counting."""

from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import uuid4

from threadkeep.errors import Conflict
from threadkeep.identity import Caller
from threadkeep.runs import threads
from threadkeep.runs.threads import Thread
from threadkeep.storage.database import Database, Row, Statement, to_json
from threadkeep.storage.scoping import thread_key

ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
SortBy = Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"]

_PAUSED = "EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = t.thread_key AND status = 'pending')"
_OPEN = "SELECT FROM threadkeep.runs WHERE thread_key = t.thread_key AND status IN ('queued', 'running')"
# Input that is queued behind a pause leaves the thread interrupted: it is the approval that it waits for.
_STATUS = f"""CASE
    WHEN EXISTS ({_OPEN} AND (status = 'running' OR turn_id <> run_id)) THEN 'busy'
    WHEN {_PAUSED} THEN 'interrupted'
    WHEN EXISTS ({_OPEN}) THEN 'busy'
    WHEN (
        SELECT status FROM threadkeep.runs WHERE thread_key = t.thread_key ORDER BY seq DESC LIMIT 1
    ) = 'error' THEN 'error'
    ELSE 'idle'
END"""
# Implied by the status, and lets a search start from the few rows that are open.
_NARROWED = {"busy": f"EXISTS ({_OPEN})", "interrupted": _PAUSED}

_COLUMNS = f"""thread_key, thread_id, graph_id, created_at, updated_at, {_STATUS} AS status,
    metadata || jsonb_strip_nulls(jsonb_build_object('graph_id', graph_id)) AS metadata"""

_CREATE = """
INSERT INTO threadkeep.threads (thread_key, owner, thread_id, graph_id, metadata, create_token)
VALUES (%(key)s, %(owner)s, %(thread_id)s, %(graph_id)s, %(metadata)s, %(token)s)
ON CONFLICT (thread_key) DO UPDATE SET create_token = threads.create_token RETURNING create_token = %(token)s AS made
"""
_LABEL = """
UPDATE threadkeep.threads SET metadata = metadata || %(metadata)s::jsonb, updated_at = now()
WHERE thread_key = %(key)s AND metadata <> metadata || %(metadata)s::jsonb
"""


@dataclass(frozen=True)
class Filter:
    metadata: dict[str, Any] = field(default_factory=dict)
    status: ThreadStatus | None = None
    ids: list[str] | None = None

    def where(self, caller: Caller) -> Statement:
        labels = dict(self.metadata)
        params: dict[str, Any] = {"owner": caller.owner, "status": self.status}
        tests = ["owner = %(owner)s", "NOT temporary"]
        if isinstance(labels.get("graph_id"), str):
            params["graph_id"] = labels.pop("graph_id")
            tests.append("coalesce(graph_id, metadata ->> 'graph_id') = %(graph_id)s")
        if labels:
            params["labels"] = to_json(labels)
            tests.append("metadata <> '{}' AND metadata @> %(labels)s::jsonb")
        if self.ids is not None:
            params["keys"] = [thread_key(caller, each) for each in self.ids]
            tests.append("thread_key = ANY(%(keys)s)")
        if self.status:
            tests += [_NARROWED.get(self.status, "true"), f"{_STATUS} = %(status)s"]
        return Statement(" AND ".join(tests), params)


def _one(key: str) -> Statement:
    return Statement(f"SELECT {_COLUMNS} FROM threadkeep.threads t WHERE thread_key = %(key)s", {"key": key})


def labelling(key: str, metadata: dict[str, Any]) -> Statement:
    """Merges `metadata` into the thread's."""
    return Statement(_LABEL, {"key": key, "metadata": to_json(metadata)})


def get(db: Database, caller: Caller, thread_id: str, *, label: dict[str, Any] | None = None) -> Row:
    key = thread_key(caller, thread_id)
    rows = db.batch(*([labelling(key, label)] if label else []), _one(key))[-1]
    if not rows:
        raise threads.missing(thread_id)
    return rows[0]


def create(db: Database, caller: Caller, thread: Thread, metadata: dict[str, Any], *, may_exist: bool) -> Row:
    params = {**vars(thread), "owner": caller.owner, "metadata": to_json(metadata), "token": str(uuid4())}
    [created], [row] = db.batch(Statement(_CREATE, params), _one(thread.key))
    if not (created["made"] or may_exist):
        raise Conflict(
            f'You already have a thread {thread.thread_id!r}. Send "if_exists": "do_nothing" to get it.',
            code="thread_exists",
        )
    return row


def search(
    db: Database,
    caller: Caller,
    wanted: Filter,
    *,
    sort_by: SortBy,
    descending: bool,
    limit: int,
    offset: int,
) -> list[Row]:
    where = wanted.where(caller)
    columns = [sort_by] if sort_by == "thread_id" else [sort_by.removeprefix("state_"), "thread_key"]
    order = ", ".join(f"{each} {'DESC' if descending else 'ASC'}" for each in columns)
    found = f"SELECT {_COLUMNS} FROM threadkeep.threads t WHERE {where.sql}"
    return db.rows(f"{found} ORDER BY {order} LIMIT {limit:d} OFFSET {offset:d}", **where.params)


def count(db: Database, caller: Caller, wanted: Filter) -> int:
    where = wanted.where(caller)
    return int(
        db.rows(f"SELECT count(*) FROM threadkeep.threads t WHERE {where.sql}", **where.params)[0]["count"]
    )

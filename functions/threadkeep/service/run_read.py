"""Runs as the protocol shows them: one at a time, where `turns` reads a whole turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from threadkeep.errors import NotFound
from threadkeep.identity import Caller
from threadkeep.runs.requests import RunRequest, unguard
from threadkeep.runs.threads import Thread
from threadkeep.storage import page_bytes
from threadkeep.storage.database import Database, Row, Statement

RunStatus = Literal["pending", "running", "error", "success", "timeout", "interrupted"]

# To the protocol, a run that paused has succeeded, and one that was cancelled is interrupted.
_STATUS = """CASE status
    WHEN 'queued' THEN 'pending' WHEN 'interrupted' THEN 'success' WHEN 'cancelled' THEN 'interrupted' ELSE status
END"""
_ROLLED_BACK = "(status = 'cancelled' AND cancel IS NOT DISTINCT FROM 'rollback')"
_SELECT = f"""
SELECT run_id::text, turn_id::text, thread_key, thread_id, r.graph_id, {_STATUS} AS status, error, last_event,
    {{request}} AS request, checkpoint_id, {_ROLLED_BACK} AS rolled_back, deleted,
    r.created_at, r.updated_at
FROM threadkeep.runs r JOIN threadkeep.threads USING (thread_key)
WHERE r.owner = %(owner)s AND """
_REQUEST = "request - 'input' - 'command'"
_BRIEF = _SELECT.format(request=_REQUEST)
_PAGE = page_bytes.limited(
    _SELECT.format(request=f"{_REQUEST} - %(without)s::text[]")
    + f"thread_key = %(key)s AND NOT (deleted OR {_ROLLED_BACK}) "
    f"AND {_STATUS} = coalesce(%(status)s, {_STATUS}) ORDER BY seq DESC LIMIT %(limit)s OFFSET %(offset)s"
)


@dataclass(frozen=True)
class Run:
    """`request` comes without the input."""

    run_id: str
    turn_id: str
    thread_key: str
    thread_id: str
    graph_id: str
    status: RunStatus
    request: RunRequest
    error: dict[str, Any] | None
    last_event: int
    checkpoint_id: str | None
    rolled_back: bool
    deleted: bool
    created_at: datetime
    updated_at: datetime

    def __post_init__(self) -> None:
        unguard(self.request)

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "running")

    @property
    def thread(self) -> Thread:
        return Thread(self.thread_key, self.thread_id, self.graph_id)

    @classmethod
    def from_rows(cls, rows: list[Row]) -> "Run":
        if not rows:
            raise missing()
        return cls(**rows[0])


def missing() -> NotFound:
    return NotFound("You have no such run. It, or its thread, may have been deleted.", code="run_not_found")


def query(caller: Caller, run_id: str) -> Statement:
    return Statement(_BRIEF + "run_id = %(run_id)s", {"owner": caller.owner, "run_id": run_id})


def read(db: Database, caller: Caller, run_id: str) -> Run:
    return Run.from_rows(db.batch(query(caller, run_id))[0])


def read_all(db: Database, caller: Caller, run_ids: Sequence[str]) -> list[Run]:
    return [Run.from_rows(rows) for rows in db.batch(*(query(caller, each) for each in run_ids))]


def page(
    db: Database,
    caller: Caller,
    thread_key: str,
    *,
    status: RunStatus | None,
    limit: int,
    offset: int = 0,
    without: Sequence[str] = (),
) -> list[Run]:
    """Newest first. `without` names more keys to leave out of each request."""
    rows = db.rows(
        _PAGE,
        without=list(without),
        owner=caller.owner,
        key=thread_key,
        status=status,
        limit=limit,
        offset=offset,
    )
    return [Run(**row) for row in page_bytes.whole(rows)]


def latest_of_turn(db: Database, run_id: str) -> str:
    """The run that has followed the last decision in this one's turn, or else itself."""
    rows = db.rows(
        "SELECT run_id::text FROM threadkeep.runs "
        "WHERE turn_id = (SELECT turn_id FROM threadkeep.runs WHERE run_id = %(id)s) ORDER BY seq DESC LIMIT 1",
        id=run_id,
    )
    return str(rows[0]["run_id"]) if rows else run_id

"""The threads table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from threadkeep.errors import Conflict, NotFound
from threadkeep.identity import Caller
from threadkeep.jobs import kinds
from threadkeep.jobs.backend import Backend
from threadkeep.runs import lineage, thread_files
from threadkeep.storage.database import Database, Refused, Statement, to_json
from threadkeep.storage.scoping import thread_key

# For the SET clause of a statement that changes a thread's state. The memory job reads it next.
CHANGED = """updated_at = now(), state_updated_at = NULL,
    unread_at = CASE WHEN NOT temporary THEN clock_timestamp() END"""
# For the SET clause of any other change. The state's time stays behind, and so needs its own column.
TOUCHED = "updated_at = now(), state_updated_at = coalesce(threads.state_updated_at, threads.updated_at)"
STATE_UPDATED_AT = "coalesce(state_updated_at, updated_at)"
# A condition on `threads t`. A node that found its child run gone would start it, and its payments, a second time.
NO_PARENT_NEEDS = """NOT EXISTS (
    SELECT FROM threadkeep.runs child, CAST(child.request ->> 'parent_turn' AS uuid) parent_turn
    WHERE child.thread_key = t.thread_key AND (
        EXISTS (SELECT FROM threadkeep.runs WHERE turn_id = parent_turn AND status IN ('queued', 'running'))
        OR EXISTS (SELECT FROM threadkeep.approvals WHERE turn_id = parent_turn AND status = 'pending')
    )
)"""
# Another. A webhook that is still to be sent would be deleted with its thread.
AT_REST = f"""
t.lease_token IS NULL
AND NOT EXISTS (SELECT FROM threadkeep.approvals WHERE thread_key = t.thread_key AND status = 'pending')
AND NOT EXISTS (SELECT FROM threadkeep.runs WHERE thread_key = t.thread_key AND status IN ('queued', 'running'))
AND NOT EXISTS (
    SELECT FROM threadkeep.jobs WHERE thread_key = t.thread_key AND kind IN ('{kinds.WEBHOOK}', '{kinds.RUN_WEBHOOK}')
)
AND {NO_PARENT_NEEDS}"""
_LABEL = f"""
UPDATE threadkeep.threads SET metadata = metadata || %(metadata)s::jsonb, {TOUCHED}
WHERE thread_key = %(key)s AND metadata <> metadata || %(metadata)s::jsonb
"""


@dataclass(frozen=True)
class Thread:
    key: str
    thread_id: str
    graph_id: str | None


def missing(thread_id: str) -> NotFound:
    return NotFound(
        f"You have no thread {thread_id!r}. A thread begins with its first ask.", code="thread_not_found"
    )


def busy() -> Conflict:
    return Conflict("This thread has a run under way. Wait for it, or cancel it.", code="thread_busy")


def find(db: Database, caller: Caller, thread_id: str) -> Thread:
    key = thread_key(caller, thread_id)
    row = db.row("SELECT graph_id FROM threadkeep.threads WHERE thread_key = %(key)s", key=key)
    if row is None:
        raise missing(thread_id)
    return Thread(key, thread_id, row["graph_id"])


def lock(key: str) -> Statement:
    """Starts every batch that changes a thread's runs or approvals, so that such batches take turns."""
    return Statement(
        "SELECT FROM threadkeep.threads WHERE thread_key = %(key)s FOR NO KEY UPDATE", {"key": key}
    )


def labelling(key: str, metadata: dict[str, Any]) -> Statement:
    """Merges `metadata` into the thread's."""
    return Statement(_LABEL, {"key": key, "metadata": to_json(metadata)})


def mark_rewound(key: str) -> Statement:
    """From now on, a call that already ran on this thread asks before it runs again."""
    return Statement(
        "UPDATE threadkeep.threads SET rewound_at = clock_timestamp() WHERE thread_key = %(key)s",
        {"key": key},
    )


def deletion(keys: Sequence[str], *, keep_audit: bool, checks: Sequence[Statement] = ()) -> list[Statement]:
    """Deletes threads whole. A run under way loses its lease with the row, so it cannot bring them back.

    Ledger rows with an explicit key guard the whole tenant against a second call, so they always stay.
    `checks` come first, under the threads' locks, and may refuse the deletion.
    """
    mine = "thread_key = ANY(%(keys)s)"
    statements = [
        lineage.PASS_ON_CALLS,
        f"DELETE FROM threadkeep.threads WHERE {mine}",
        f"DELETE FROM threadkeep.jobs WHERE {mine}",
        f"DELETE FROM threadkeep.approvals WHERE {mine} AND NOT (%(keep_audit)s AND status = 'decided')",
        f"DELETE FROM threadkeep.effects WHERE {mine} AND NOT (%(keep_audit)s OR tenant_wide)",
        "DELETE FROM checkpoints WHERE thread_id = ANY(%(keys)s)",
        "DELETE FROM checkpoint_blobs WHERE thread_id = ANY(%(keys)s)",
        "DELETE FROM checkpoint_writes WHERE thread_id = ANY(%(keys)s)",
    ]
    params = {"keys": list(keys), "keep_audit": keep_audit}
    locks = Statement(f"SELECT FROM threadkeep.threads WHERE {mine} ORDER BY thread_key FOR UPDATE", params)
    return [locks, *checks, *(Statement(sql, params) for sql in statements)]


def delete(backend: Backend, keys: Sequence[str], *checks: Statement) -> bool:
    """False if one of the checks refused it."""
    try:
        statements = deletion(keys, keep_audit=backend.settings.keep_audit, checks=checks)
        thread_files.delete_with_files(backend, *statements)
    except Refused:
        return False
    return True

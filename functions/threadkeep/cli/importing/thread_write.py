"""Writes one imported thread: its rows, a run that has ended, its approvals and its receipt.

A thread may be larger than memory, so this is a transaction of several messages. A kill leaves nothing of it.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from threadkeep.approvals import pauses
from threadkeep.cli.importing import labels, receipts, thread_rows
from threadkeep.cli.importing.plan import Plan
from threadkeep.cli.importing.standing import Standing
from threadkeep.cli.importing.thread_rows import ThreadRows
from threadkeep.runs import lifecycle, transaction, users
from threadkeep.runs.leases import Claim
from threadkeep.runs.requests import NewRun
from threadkeep.storage.database import Connection, Statement, to_json
from threadkeep.storage.serialization.plain_data import plain

UNFINISHED = {
    "code": "mid_run",
    "type": "Unfinished",
    "detail": "Its last run in the source had failed, or had not ended. A run with no input goes on from there.",
}


def moved_on(last_run: str) -> str:
    """SQL: whether the thread has had a run, a decision or a state update since the import that made this run."""
    return f"""EXISTS (
        SELECT FROM threadkeep.threads t LEFT JOIN threadkeep.runs imported ON imported.run_id = {last_run}
        WHERE t.thread_key = %(key)s AND (
            t.lease_token IS NOT NULL OR t.rewound_at > coalesce(imported.created_at, '-infinity')
            OR EXISTS (SELECT FROM threadkeep.runs WHERE thread_key = %(key)s AND seq > coalesce(imported.seq, 0))
            OR EXISTS (
                SELECT FROM threadkeep.approvals
                WHERE thread_key = %(key)s AND run_id = imported.run_id AND status <> 'pending'
            )
        )
    )"""


# The timeout frees the thread's lock if this machine goes to sleep.
_BEGIN = """
SELECT pg_current_xact_id()::text AS id, set_config('idle_in_transaction_session_timeout', '2min', true)
"""
# After a reconnect a batch is sent again, which would be outside the transaction.
_SAME_TRANSACTION = "SELECT threadkeep.require(pg_current_xact_id()::text = %(transaction)s, 'reconnected')"
# Creates the thread, or locks it. Labels that were given here win.
_OPEN = """
INSERT INTO threadkeep.threads (thread_key, owner, thread_id, metadata)
VALUES (%(key)s, %(owner)s, %(thread_id)s, %(metadata)s)
ON CONFLICT (thread_key) DO UPDATE SET metadata = excluded.metadata || threads.metadata
"""
_REPLACE = (
    f"""SELECT threadkeep.require(NOT {moved_on("%(last_run)s::uuid")} AND (
        %(last_run)s::uuid IS NULL OR EXISTS (SELECT FROM threadkeep.runs WHERE run_id = %(last_run)s)
    ), 'moved_on')""",
    "DELETE FROM checkpoints WHERE thread_id = %(key)s",
    "DELETE FROM checkpoint_blobs WHERE thread_id = %(key)s",
    "DELETE FROM checkpoint_writes WHERE thread_id = %(key)s",
    "DELETE FROM threadkeep.inherited_calls WHERE thread_key = %(key)s",
    "DELETE FROM threadkeep.messages WHERE thread_key = %(key)s",
    # As for a copy: its messages may be of any age, and its calls are in no ledger. No memory job is due.
    """UPDATE threadkeep.threads SET graph_id = %(graph_id)s, created_at = %(created_at)s,
        updated_at = %(updated_at)s, state_updated_at = NULL, loose_ends = true, rewound_at = now(),
        index_due_at = now(), indexed_checkpoint_id = NULL, read_checkpoint_id = NULL
        WHERE thread_key = %(key)s""",
)
_INHERIT = """
INSERT INTO threadkeep.inherited_calls (thread_key, name, args, state, started_at)
VALUES (%(key)s, %(name)s, %(args)s, %(state)s, %(updated_at)s)
"""


@dataclass(frozen=True)
class ThreadWrite:
    plan: Plan
    claim: Claim
    rows: ThreadRows
    standing: Standing
    ruling: str
    # Made by the import that this one replaces.
    last_run: str | None

    @property
    def _announced(self) -> bool:
        return self.plan.notify and bool(self.standing.pauses)

    def commit(self) -> None:
        """`Refused` if the thread has moved on meanwhile."""
        backend, caller = self.plan.engine.backend, self.claim.caller
        # An address from a token is newer than one from a rule.
        if caller.email and not users.email_of(backend.db, caller.owner):
            users.note_email(backend.db, caller)
        backend.db.using(self._send)
        if self._announced:
            # Only now can the worker see the jobs that this wakes it for.
            transaction.commit(backend, self.claim.fence.thread_key)

    def _send(self, connection: Connection) -> None:
        backend, claim, summary = self.plan.engine.backend, self.claim, self.rows.summary
        key, thread = claim.fence.thread_key, summary.thread
        constant = {name: value for name, value in thread.metadata.items() if name not in thread.varying}
        with connection.transaction():
            params = {
                "transaction": connection.execute(_BEGIN).fetchall()[0]["id"],
                "key": key,
                "owner": claim.caller.owner,
                "thread_id": claim.thread_id,
                "graph_id": claim.graph_id,
                "metadata": to_json(labels.of_caller(constant)),
                "created_at": summary.created_at,
                "updated_at": summary.updated_at,
                "last_run": self.last_run,
            }
            inside = Statement(_SAME_TRANSACTION, params)
            replacing = (Statement(sql, params) for sql in _REPLACE)
            transaction.commit(
                backend, key, *replacing, lock=[inside, Statement(_OPEN, params)], wake_after=None
            )
            with closing(self.rows.read()) as rows:
                thread_rows.insert(connection, key, rows)
            transaction.commit(
                backend,
                key,
                # Unprepared: behind a pooler a stale plan fails, and only a whole transaction can be sent again.
                *(each._replace(label="") for each in self._records()),
                lock=[inside],
                announce=claim.turn_id if self._announced else None,
                paused=self._announced,
                wake_after=None,
            )

    def _records(self) -> Iterator[Statement]:
        claim, standing, summary = self.claim, self.standing, self.rows.summary
        key, settings = claim.fence.thread_key, self.plan.engine.settings
        status = "interrupted" if standing.pauses else "error" if standing.mid_run else "success"
        error = UNFINISHED if standing.mid_run else None
        yield pauses.cancel_pending(key, via="import")
        yield from lifecycle.adopt(
            NewRun(claim.run_id, claim.request), key, claim.caller, claim.graph_id, status, error
        )
        yield from (
            pauses.record(settings, claim, each, announced=self._announced) for each in standing.pauses
        )
        # So a fork cannot slip past the middleware, and no model is told that a call in doubt never ran.
        calls = [
            *((name, None, "batch") for name in sorted(self.rows.guarded_tools)),
            *((call["name"], to_json(plain(call["args"])), "unknown") for call in standing.open_calls),
        ]
        for name, args, state in calls:
            call = {"name": name, "args": args, "state": state}
            yield Statement(_INHERIT, {"key": key, "updated_at": summary.updated_at, **call})
        receipt = {
            "revision": summary.revision,
            "ruling": self.ruling,
            "run_id": claim.run_id,
            "head_id": summary.head_id,
        }
        yield receipts.writing(receipts.of_thread(summary.thread.id), key, receipt)

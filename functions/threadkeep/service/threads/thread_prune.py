"""Deletes many of a user's threads, or their earlier checkpoints."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from threadkeep.errors import Conflict
from threadkeep.identity import Caller
from threadkeep.jobs.backend import Backend
from threadkeep.runs import threads, transaction
from threadkeep.runs.thread_ttl import Strategy
from threadkeep.storage import pruning
from threadkeep.storage.database import Refused, Row, Statement
from threadkeep.storage.scoping import thread_key

# Threads that one transaction deletes.
BATCH = 50

_NAMED = f"""
SELECT thread_key, thread_id, {threads.STATE_UPDATED_AT}::text AS seen FROM threadkeep.threads
WHERE thread_key = ANY(%(keys)s) ORDER BY array_position(%(keys)s::text[], thread_key)
"""
# A thread that is gone passes these checks, since a batch may be sent twice.
_NONE = "SELECT threadkeep.require(NOT EXISTS (SELECT FROM threadkeep.threads t WHERE {}), 'in_use')"
_AT_REST = _NONE.format(f"thread_key = %(thread_key)s AND NOT ({threads.AT_REST})")
_UNCHANGED = _NONE.format(
    f"thread_key = %(thread_key)s AND {threads.STATE_UPDATED_AT} <> %(seen)s::timestamptz"
)
_LABELLED = "metadata <> '{}' AND metadata @> jsonb_build_object('assistant_id', %(assistant_id)s::text)"
_STILL_LABELLED = _NONE.format(f"thread_key = ANY(%(keys)s) AND NOT ({_LABELLED})")
_OF_ASSISTANT = f"""
SELECT thread_key, thread_id FROM threadkeep.threads
WHERE owner = %(owner)s AND {_LABELLED} AND thread_key > %(after)s ORDER BY thread_key LIMIT {BATCH}
"""


class Pruned(NamedTuple):
    done: int
    # The ids of those that were in use or damaged, or that there was no time for.
    skipped: list[str]


def prune(
    backend: Backend, caller: Caller, thread_ids: Sequence[str], strategy: Strategy, *, until: float
) -> Pruned:
    """An id that names no thread is neither done nor skipped. `until` is on the monotonic clock."""
    rows = backend.db.rows(_NAMED, keys=[thread_key(caller, each) for each in thread_ids])
    act = _keep_latest if strategy == "keep_latest" else _delete
    skipped = [row["thread_id"] for row in rows if time.monotonic() > until or not act(backend, row)]
    return Pruned(len(rows) - len(skipped), skipped)


def _delete(backend: Backend, row: Row) -> bool:
    return threads.delete(backend, [row["thread_key"]], Statement(_AT_REST, row))


def _keep_latest(backend: Backend, row: Row) -> bool:
    key = row["thread_key"]
    checks = Statement(_AT_REST, row), Statement(_UNCHANGED, row)
    try:
        changes = pruning.keeping_latest(backend.db, key, compact=backend.settings.compact_state)
        transaction.commit(backend, key, *checks, *changes, wake_after=None)
    except (Refused, Conflict):
        return False
    return True


def delete_with_assistant(
    backend: Backend, caller: Caller, assistant_id: str, may_delete: Callable[[str], bool]
) -> None:
    """The caller's own threads that this assistant was the last to run on, whatever they are doing."""
    after = ""
    while rows := backend.db.rows(_OF_ASSISTANT, owner=caller.owner, assistant_id=assistant_id, after=after):
        keys = [row["thread_key"] for row in rows if may_delete(row["thread_id"])]
        check = Statement(_STILL_LABELLED, {"keys": keys, "assistant_id": assistant_id})
        if threads.delete(backend, keys, check):
            after = rows[-1]["thread_key"]

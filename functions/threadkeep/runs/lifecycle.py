"""How an attempt at a run is recorded when it stops. Every statement here goes behind the fence."""

from collections.abc import Sequence
from typing import Any

from threadkeep.storage.database import Statement, to_json
from threadkeep.text import scrub

_REMEMBER = """memories_used = memories_used || ARRAY(
    SELECT id FROM unnest(%(memories)s::text[]) id WHERE id <> ALL(memories_used)
)"""

_FINISH = f"""
UPDATE threadkeep.runs
SET status = %(status)s, answer = %(answer)s, error = %(error)s, updated_at = now(), added_writes = NULL,
    {_REMEMBER},
    checkpoint_id = (
        SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = runs.thread_key AND checkpoint_ns = ''
    )
WHERE run_id = %(run_id)s
"""

_POSTPONE = f"""
UPDATE threadkeep.runs
SET failures = %(failures)s, deaths = 0, updated_at = now(), {_REMEMBER},
    not_before = clock_timestamp() + make_interval(secs => %(delay)s)
WHERE run_id = %(run_id)s
"""

_ROLL_BACK = (
    "DELETE FROM checkpoints WHERE thread_id = %(thread_key)s AND metadata ->> 'run_id' = %(run_id)s",
    """
    DELETE FROM checkpoint_writes w WHERE thread_id = %(thread_key)s AND NOT EXISTS (
        SELECT FROM checkpoints
        WHERE thread_id = %(thread_key)s AND (checkpoint_ns, checkpoint_id) = (w.checkpoint_ns, w.checkpoint_id)
    )
    """,
    """
    DELETE FROM checkpoint_writes w USING threadkeep.runs, jsonb_array_elements(added_writes) key
    WHERE run_id = %(run_id)s AND thread_id = %(thread_key)s
        AND (checkpoint_ns, w.checkpoint_id, task_id, idx) = (key ->> 0, key ->> 1, key ->> 2, (key ->> 3)::int)
    """,
    """
    DELETE FROM checkpoint_blobs WHERE thread_id = %(thread_key)s AND (checkpoint_ns, channel, version) IN (
        SELECT checkpoint_ns, channel, version FROM checkpoint_blobs WHERE thread_id = %(thread_key)s
        EXCEPT SELECT checkpoint_ns, key, value FROM checkpoints, jsonb_each_text(checkpoint -> 'channel_versions')
        WHERE thread_id = %(thread_key)s
    )
    """,
)

# The newest checkpoint of a namespace has no child that was built from these writes.
_UNANSWER = """
DELETE FROM checkpoint_writes
WHERE thread_id = %(thread_key)s AND channel <> '__interrupt__' AND (checkpoint_ns, checkpoint_id, task_id) IN (
    SELECT checkpoint_ns, checkpoint_id, task_id FROM checkpoint_writes paused
    WHERE thread_id = %(thread_key)s AND channel = '__interrupt__' AND checkpoint_id = (
        SELECT max(checkpoint_id) FROM checkpoints
        WHERE thread_id = %(thread_key)s AND checkpoint_ns = paused.checkpoint_ns
    )
)
"""


def finish(
    run_id: str, status: str, *, answer: str | None, error: dict[str, Any] | None, memories: Sequence[str]
) -> Statement:
    params = {"run_id": run_id, "status": status, "answer": scrub(answer), "memories": list(memories)}
    return Statement(_FINISH, {**params, "error": to_json(error) if error else None}, "finish")


def postpone(run_id: str, *, failures: int, delay: float, memories: Sequence[str]) -> Statement:
    """The run stays first in line, for whoever claims the thread after `delay`."""
    return Statement(
        _POSTPONE, {"run_id": run_id, "failures": failures, "delay": delay, "memories": list(memories)}
    )


def roll_back(thread_key: str, run_id: str) -> list[Statement]:
    """Removes the run's checkpoints, writes and blobs. Its approvals and ledger rows stay."""
    return [Statement(sql, {"thread_key": thread_key, "run_id": run_id}) for sql in _ROLL_BACK]


def unanswer(thread_key: str) -> Statement:
    """Follows `roll_back` of a resume, which wrote what came of its answers on the checkpoint that had paused."""
    return Statement(_UNANSWER, {"thread_key": thread_key})


def unless_cancelled(run_id: str, modes: Sequence[str]) -> Statement:
    """Undoes the batch if a cancel in one of these modes has come in. The refusal's reason is that mode."""
    return Statement(
        "SELECT threadkeep.require(false, cancel) FROM threadkeep.runs "
        "WHERE run_id = %(run_id)s AND cancel = ANY(%(modes)s)",
        {"run_id": run_id, "modes": list(modes)},
        "unless_cancelled",
    )

"""When a stored message was said. A run's times are the database's, and so go before those of a checkpoint."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from threadkeep.memory.messages.changes import Said
from threadkeep.memory.messages.state import as_message
from threadkeep.runs.lineage import WITH_ORIGINALS
from threadkeep.storage.database import Database, Statement

_BEGAN = f"SELECT min(created_at) AS at FROM threadkeep.threads WHERE {WITH_ORIGINALS}"
_RUNS = f"""
SELECT created_at, updated_at, request -> 'input' -> 'messages' AS sent, answer FROM threadkeep.runs
WHERE {WITH_ORIGINALS} AND attempt > 0 AND created_at <= %(until)s AND cancel IS DISTINCT FROM 'rollback' ORDER BY seq
"""


def times_of(
    made_at: datetime, asked_at: datetime | None, ended_at: datetime | None
) -> tuple[datetime, datetime]:
    """The dates of a user's message and of any other, in a checkpoint. An update or an import has no run."""
    made_at = made_at if made_at.tzinfo else made_at.replace(tzinfo=UTC)
    if asked_at is None:
        return made_at, made_at
    return asked_at, max(asked_at, min(made_at, ended_at or made_at))


def date_by_runs(db: Database, thread_key: str, found: Sequence[Said], until: datetime) -> list[Said]:
    """For messages whose own checkpoints are gone. A run still has its input and its answer.

    A message that no run has gets the earliest date that it can have, so that it overrules no other.
    """
    if not found:
        return []
    params = {"thread_key": thread_key, "until": until}
    [began], runs = db.batch(Statement(_BEGAN, params), Statement(_RUNS, params))
    times: dict[tuple[str, str], deque[datetime]] = defaultdict(deque)
    for run in runs:
        sent = run["sent"] if isinstance(run["sent"], list) else [run["sent"]]
        if sent and (message := as_message(sent[-1])) is not None:
            times["user", str(message.text)].append(run["created_at"])
        times["assistant", run["answer"]].append(run["updated_at"])
    dated, earliest = [], min(began["at"] or until, until)
    for said in found:
        possible = times[said.role, said.text]
        while possible and possible[0] < earliest:
            possible.popleft()
        earliest = possible.popleft() if possible else earliest
        dated.append(replace(said, said_at=earliest, run_id=None, may_be_repeat=True))
    return dated

"""The lease that lets one writer at a time change a thread's state. Only the database's clock is consulted."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from threadkeep.identity import Caller
from threadkeep.runs import threads
from threadkeep.runs.requests import RunRequest, unguard
from threadkeep.storage.database import Row, Statement
from threadkeep.storage.fence import Fence

# As of when the batch arrived. It may then have waited for the holder's slow write, and so has the holder's renewal.
OURS_TO_TAKE = "(lease_token IS NULL OR lease_until <= now() OR lease_token = %(token)s)"

EXTEND = "lease_until = clock_timestamp() + make_interval(secs => %(seconds)s)"

_TAKE = f"""
WITH taken AS (
    UPDATE threadkeep.threads SET lease_token = %(token)s, {EXTEND}
    WHERE thread_key = %(thread_key)s AND {OURS_TO_TAKE} RETURNING 1
)
SELECT threadkeep.require(EXISTS (TABLE taken), 'thread_busy')
"""
_FREE = "UPDATE threadkeep.threads SET lease_token = NULL, lease_until = NULL"


@dataclass(frozen=True)
class Claim:
    """A run that this process now holds the lease for."""

    fence: Fence
    run_id: str
    turn_id: str
    thread_id: str
    graph_id: str
    caller: Caller
    request: RunRequest
    attempt: int
    failures: int
    deaths: int
    cancel: str | None
    rescued: bool
    open_calls: bool
    rewound: bool
    # The thread's newest checkpoint, if it was read in the batch that made this claim.
    head_rows: Sequence[list[Row]] = field(default=(), repr=False)

    @property
    def resumes(self) -> bool:
        return self.turn_id != self.run_id

    @classmethod
    def from_rows(cls, fence: Fence, rows: list[Row], *head_rows: list[Row]) -> "Claim | None":
        if not rows:
            return None
        row: Row = {**rows[0], "caller": Caller.from_json(rows[0]["caller"])}
        row["request"] |= {name: json.loads(text) for name, text in (row.pop("request_texts") or {}).items()}
        unguard(row["request"])
        return cls(fence, **row, head_rows=head_rows)


def take(fence: Fence, seconds: float) -> Statement:
    """For a writer that is not a run. A run gets its lease from `lifecycle.claim`."""
    return Statement(_TAKE, {**vars(fence), "seconds": seconds})


def give_back(fence: Fence) -> Statement:
    """Not behind the fence, which would refuse it if it were sent twice."""
    return Statement(f"{_FREE} WHERE thread_key = %(thread_key)s AND lease_token = %(token)s", vars(fence))


def renewal(fence: Fence, seconds: float, run_id: str | None = None) -> Statement:
    """Goes behind the fence. Its row says whether the run has been cancelled."""
    return Statement(
        f"UPDATE threadkeep.threads SET {EXTEND} WHERE thread_key = %(thread_key)s "
        "RETURNING (SELECT cancel FROM threadkeep.runs WHERE run_id = %(run_id)s)",
        {"thread_key": fence.thread_key, "run_id": run_id, "seconds": seconds},
    )


def release(fence: Fence, *, open_calls: bool | None = None) -> Statement:
    """Goes behind the fence. `open_calls`: a tool call may lack its result. None leaves that as it was."""
    return Statement(
        f"{_FREE}, {threads.CHANGED}, loose_ends = coalesce(%(open_calls)s, loose_ends) "
        "WHERE thread_key = %(thread_key)s",
        {"thread_key": fence.thread_key, "open_calls": open_calls},
        "release",
    )

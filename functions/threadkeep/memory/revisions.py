"""Optimistic locking: read-then-write changes to one user's memories take turns, with no lock held in between."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar
from uuid import uuid4

from threadkeep.errors import Conflict
from threadkeep.storage.database import Refused, Row, Statement

P = ParamSpec("P")
T = TypeVar("T")

CHANGED = "memories_changed"

_READ = "SELECT revision::text FROM threadkeep.memory_revisions WHERE owner = %(owner)s"
_NONE = "00000000-0000-0000-0000-000000000000"
# The new revision is accepted too, so that the batch can be sent twice.
_ADVANCE = f"""
WITH moved AS (
    INSERT INTO threadkeep.memory_revisions AS r VALUES (%(owner)s, %(next)s)
    ON CONFLICT (owner) DO UPDATE SET revision = excluded.revision WHERE r.revision IN (%(seen)s, %(next)s)
    RETURNING 1
)
SELECT threadkeep.require(EXISTS (TABLE moved), '{CHANGED}')
"""
_STILL_THERE = f"""
SELECT threadkeep.require(%(seen)s = '{_NONE}' OR EXISTS ({_READ} FOR NO KEY UPDATE), '{CHANGED}')
"""


def select(owner: str) -> Statement:
    """Goes before the reads that it vouches for."""
    return Statement(_READ, {"owner": owner})


def compare_and_swap(owner: str, seen: list[Row], *, advance: bool = True) -> list[Statement]:
    """Undoes the batch, with `Refused(CHANGED)`, if the memories were changed or erased since `select`."""
    revision = seen[0]["revision"] if seen else _NONE
    params = {"owner": owner, "seen": revision, "next": str(uuid4()) if advance else revision}
    return [Statement(_STILL_THERE, params), Statement(_ADVANCE, params)]


def retry_on_conflict(tries: int = 50) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Repeats the function while other changes to the same user's memories get in first."""

    def decorate(change: Callable[P, T]) -> Callable[P, T]:
        @wraps(change)
        def retrying(*args: P.args, **kwargs: P.kwargs) -> T:
            for _ in range(tries):
                try:
                    return change(*args, **kwargs)
                except Refused as refusal:
                    if refusal.reason != CHANGED:
                        raise
            raise Conflict("Your memories are changing too fast. Try again.", code=CHANGED, retry_after=1)

        return retrying

    return decorate

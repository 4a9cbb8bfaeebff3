"""A thread's time to live, which counts from its last change. `worker/expired_threads.py` acts on it."""

from datetime import timedelta
from typing import Any, Literal, NamedTuple

from threadkeep.runs.threads import TOUCHED
from threadkeep.storage.database import Database, Statement

Strategy = Literal["delete", "keep_latest"]

_SET = f"""
UPDATE threadkeep.threads SET ttl_minutes = %(minutes)s, ttl_strategy = %(strategy)s, {TOUCHED}
WHERE thread_key = %(key)s"""
_READ = """
SELECT ttl_strategy AS strategy, ttl_minutes, updated_at FROM threadkeep.threads
WHERE thread_key = %(key)s AND ttl_minutes IS NOT NULL
"""


class ThreadTtl(NamedTuple):
    minutes: float
    strategy: Strategy = "delete"


def setting(key: str, ttl: ThreadTtl) -> Statement:
    return Statement(_SET, {"key": key, **ttl._asdict()})


def starting(key: str, ttl: ThreadTtl | None) -> list[Statement]:
    """For a thread that this very batch has created. Any other keeps what it has."""
    return [Statement(f"{_SET} AND created_at = now()", setting(key, ttl).params)] if ttl else []


def shown(db: Database, key: str) -> dict[str, Any] | None:
    if row := db.row(_READ, key=key):
        row["expires_at"] = row.pop("updated_at") + timedelta(minutes=row["ttl_minutes"])
    return row

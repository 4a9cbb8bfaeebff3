"""The users table: where mail goes, and the count behind the rate limit."""

from threadkeep.identity import Caller
from threadkeep.storage.database import Database, Statement

_NEW_MINUTE = "users.minute_start <= now() - interval '1 minute'"

_COUNT_RUN = f"""
INSERT INTO threadkeep.users (owner, email, minute_runs) VALUES (%(owner)s, %(email)s, 1)
ON CONFLICT (owner) DO UPDATE SET
    email = coalesce(EXCLUDED.email, users.email),
    minute_runs = CASE WHEN {_NEW_MINUTE} THEN 1 ELSE users.minute_runs + 1 END,
    minute_start = CASE WHEN {_NEW_MINUTE} THEN now() ELSE users.minute_start END
"""

_NOTE_EMAIL = """
INSERT INTO threadkeep.users (owner, email) VALUES (%(owner)s, %(email)s)
ON CONFLICT (owner) DO UPDATE SET email = EXCLUDED.email
WHERE EXCLUDED.email IS NOT NULL AND users.email IS DISTINCT FROM EXCLUDED.email
"""


def count_run(caller: Caller) -> Statement:
    """Also locks the user's row, so that two requests with one idempotency key take turns."""
    return Statement(_COUNT_RUN, {"owner": caller.owner, "email": caller.email}, "count_run")


def lock(owner: str) -> Statement:
    """Comes before the lock on any of the user's threads."""
    return Statement(
        "SELECT FROM threadkeep.users WHERE owner = %(owner)s FOR NO KEY UPDATE", {"owner": owner}
    )


def seconds_left_in_minute(db: Database, caller: Caller) -> float:
    row = db.row(
        "SELECT 60 - extract(epoch FROM now() - minute_start)::float AS seconds "
        "FROM threadkeep.users WHERE owner = %(owner)s",
        owner=caller.owner,
    )
    return max(row["seconds"], 1) if row else 1


def noting(caller: Caller) -> Statement:
    """Stores the caller's address, if they have one, and locks their row."""
    return Statement(_NOTE_EMAIL, {"owner": caller.owner, "email": caller.email})


def note_email(db: Database, caller: Caller) -> None:
    if caller.email:
        db.batch(noting(caller))


def email_of(db: Database, owner: str) -> str | None:
    row = db.row("SELECT email FROM threadkeep.users WHERE owner = %(owner)s", owner=owner)
    return row["email"] if row else None

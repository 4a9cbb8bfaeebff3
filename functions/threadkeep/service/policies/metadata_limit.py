"""Holds the metadata of a thread or an assistant to a size. Each update is merged in, so it could grow for ever."""

from typing import Any

from threadkeep.errors import TooLarge
from threadkeep.storage.database import Database, Refused, Row, Statement, to_json

MAX_BYTES = 2 * 1024 * 1024

# What is already over the limit may still be changed, as long as it does not grow.
_CHECK = """
SELECT threadkeep.require(
    octet_length((metadata || %(added)s::jsonb)::text) <= greatest({most}, octet_length(metadata::text)), 'metadata'
) FROM (SELECT metadata FROM {row} FOR NO KEY UPDATE) locked
"""


def merging(db: Database, row: Statement, added: dict[str, Any], *statements: Statement) -> list[list[Row]]:
    """Runs the statements that merge `added` in. `row` is a table, and the WHERE clause that picks the row."""
    check = Statement(_CHECK.format(most=MAX_BYTES, row=row.sql), {**row.params, "added": to_json(added)})
    try:
        return db.batch(check, *statements)[1:]
    except Refused:
        raise TooLarge(
            f"With this update the metadata would be over the limit of {MAX_BYTES >> 20} MB. "
            "Set keys that you no longer need to null.",
            code="metadata_too_large",
        ) from None

"""Stops a query once its rows are far more than one reply can hold, so that the rest stay in Postgres."""

from threadkeep import reply_size
from threadkeep.storage.database import Row

# Postgres writes JSON with spaces, and a row has columns that no reply shows.
MAX_BYTES = 2 * reply_size.MAX_BYTES


def limited(sql: str, most: int = MAX_BYTES) -> str:
    """The query's rows, up to the first that takes them past `most` bytes. Give the result to `was_cut`."""
    # The inner LIMIT ends the measuring too: no row after that one is decompressed.
    return f"""
WITH page AS MATERIALIZED ({sql}), overflow AS MATERIALIZED (
    SELECT place FROM (
        SELECT row_number() OVER so_far AS place, sum(octet_length(row_to_json(page)::text)) OVER so_far AS bytes
        FROM page WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
    ) counted WHERE bytes > {most:d} LIMIT 1
)
SELECT *, EXISTS (TABLE overflow) AND EXISTS (SELECT FROM page OFFSET (TABLE overflow)) AS cut
FROM page LIMIT (TABLE overflow)
"""


def was_cut(rows: list[Row]) -> bool:
    """Whether `limited` left rows out. Takes its column off the rows."""
    return True in [row.pop("cut") for row in rows]


def whole(rows: list[Row]) -> list[Row]:
    """For a list that pages by offset, whose client would take a short page for the last."""
    if was_cut(rows):
        raise reply_size.page_too_large(max(1, (len(rows) - 1) // 4))
    return rows

"""Stops a query once its rows are far more than one reply can hold, so that the rest stay in Postgres."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from threadkeep import reply_size
from threadkeep.storage.database import Database, Row, Statement

T = TypeVar("T")

# Postgres writes JSON with spaces, and a row has columns that no reply shows.
MAX_BYTES = 2 * reply_size.MAX_BYTES

# The query's rows and their size; or, if that is over `most`, one row of nulls. The query stops where it passes `most`.
# OFFSET 0 gives the window only the sizes, here and in `limited`. Once its rows outgrow `work_mem`, it reads them all.
_ALL_OR_NONE = """
WITH page AS MATERIALIZED ({}), counted AS MATERIALIZED (
    SELECT sum(own) OVER (ROWS UNBOUNDED PRECEDING) AS bytes
    FROM (SELECT pg_column_size(page.*) AS own FROM page OFFSET 0) sizes
), size AS MATERIALIZED (
    SELECT coalesce(
        (SELECT bytes FROM counted WHERE bytes > %(most)s::bigint LIMIT 1), (SELECT max(bytes) FROM counted)
    ) AS page_bytes
)
SELECT * FROM size LEFT JOIN LATERAL (
    SELECT * FROM page LIMIT CASE WHEN page_bytes > %(most)s::bigint THEN 0 END
) fitting ON true WHERE page_bytes IS NOT NULL
"""


def limited(sql: str, most: int = MAX_BYTES) -> str:
    """The query's rows, up to the first that takes them past `most` bytes. Give the result to `was_cut`."""
    # The inner LIMIT ends the measuring too: no row after that one is decompressed.
    return f"""
WITH page AS MATERIALIZED ({sql}), overflow AS MATERIALIZED (
    SELECT place FROM (
        SELECT row_number() OVER so_far AS place, sum(own) OVER so_far AS bytes
        FROM (SELECT octet_length(row_to_json(page)::text) AS own FROM page OFFSET 0) sizes
        WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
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


def in_parts(
    db: Database,
    items: Sequence[T],
    loading: Callable[[Sequence[T]], list[Statement]],
    at_once: int | None = None,
) -> Iterator[tuple[Sequence[T], list[list[Row]]]]:
    """The items in order, in parts, each with the rows of the statements that load it.

    For rows that are of no use without each other. A part is one round trip, and is all of the items, or `at_once` of
    them, unless a statement would bring more than `MAX_BYTES`. Only a single item may bring more.
    """
    count = at_once = at_once or len(items)
    while part := items[:count]:
        most = MAX_BYTES if len(part) > 1 else None
        results = db.batch(*(_all_or_none(each, most) for each in loading(part)))
        size = max((row.pop("page_bytes") for rows in results for row in rows), default=1)
        if most and size > most:
            count = max(1, len(part) // 4)
            continue
        yield part, results
        # Enough of that size for half of the room, so that a few larger ones do not overflow it.
        items, count = items[count:], min(at_once, max(1, count * MAX_BYTES // (2 * size)))


def _all_or_none(query: Statement, most: int | None) -> Statement:
    return Statement(_ALL_OR_NONE.format(query.sql), {**query.params, "most": most}, query.label)

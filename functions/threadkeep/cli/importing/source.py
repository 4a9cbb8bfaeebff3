"""The database that is imported. Every query runs in a read-only transaction, and needs only SELECT."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg

from threadkeep.errors import Misconfigured, ThreadkeepError
from threadkeep.storage.database import Connection, Row, connect

_COLUMNS = """
SELECT name || '.' || attname AS name
FROM unnest(%(tables)s::text[]) name JOIN pg_attribute ON attrelid = to_regclass(name) AND NOT attisdropped
"""
_TABLES = ["checkpoints", "checkpoint_blobs", "checkpoint_writes", "store", "store_vectors"]


class SourceFailed(ThreadkeepError):
    """Not the driver's own error, which would be taken for one of the target's."""


class Source:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        connection.read_only, connection.isolation_level = True, psycopg.IsolationLevel.REPEATABLE_READ
        with self.snapshot():
            self._columns = {row["name"] for row in self.rows(_COLUMNS, tables=_TABLES)}
        self.has_threads, self.has_items = self.has("checkpoints.checkpoint"), self.has("store.prefix")
        if not (self.has_threads or self.has_items):
            raise Misconfigured(
                f"{self.name} has neither a `checkpoints` nor a `store` table of LangGraph's. If they are in a "
                "schema of their own, add ?options=-csearch_path%3DNAME to the URL."
            )

    @property
    def name(self) -> str:
        return name_of(self.connection)

    def has(self, column: str) -> bool:
        """`table.column`. Older releases of LangGraph lack some."""
        return column in self._columns

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """The source may be in use, so what belongs together is read inside one of these."""
        with self.connection.transaction():
            # A policy then fails the query, where it would have hidden rows without a word.
            self.rows("SET LOCAL row_security = off")
            yield

    def rows(self, sql: str, **params: Any) -> list[Row]:
        with reading():
            cursor = self.connection.execute(sql.encode(), params)
            return cursor.fetchall() if cursor.description else []

    def stream(self, sql: str, **params: Any) -> Generator[Row]:
        """Holds one row at a time. No other query can run until it has ended, or is closed."""
        with reading(), closing(self.connection.cursor().stream(sql.encode(), params, binary=True)) as rows:  # type: ignore[type-var]
            yield from rows


@contextmanager
def open_source(url: str) -> Iterator[Source]:
    try:
        with reading():
            connection = connect(url)
    except Misconfigured as error:
        raise Misconfigured(error.detail.replace("DATABASE_URL", "--from")) from None
    with closing(connection):
        yield Source(connection)


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        said = str(error).partition("\n")[0].removeprefix("connection failed: ")
        raise SourceFailed(f"Could not read the source: {said}") from None


def name_of(connection: Connection) -> str:
    """Without the user and the password."""
    return f"{connection.info.host}:{connection.info.port}/{connection.info.dbname}"

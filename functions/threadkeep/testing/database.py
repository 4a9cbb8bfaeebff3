"""One Postgres for a session. A test's database is a copy of a migrated one, and has a clock that can be moved."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from threadkeep.local.postgres import running_postgres
from threadkeep.settings import Settings
from threadkeep.storage.database import Database, connect
from threadkeep.storage.schema import migrate

EMPTY, SAVED = "empty", "saved"
# One name for every test, since a graph's module reads DATABASE_URL only when it is first imported.
_IN_USE = "test"

# With `pg_catalog` last in the search path, these stand in for Postgres's own in every query and column default.
_CLOCK = """
CREATE TABLE public.test_clock AS SELECT interval '0' AS ahead;
CREATE FUNCTION public.now() RETURNS timestamptz LANGUAGE sql STABLE
    RETURN pg_catalog.now() + (SELECT ahead FROM public.test_clock);
CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql VOLATILE
    RETURN pg_catalog.clock_timestamp() + (SELECT ahead FROM public.test_clock);
"""


class Cluster:
    def __init__(self, url: str) -> None:
        self._admin = Database(url)
        self.url, empty_url = (urlsplit(url)._replace(path=f"/{name}").geturl() for name in (_IN_USE, EMPTY))
        self._execute(
            "ALTER ROLE CURRENT_USER SET search_path = public, pg_catalog", f"CREATE DATABASE {EMPTY}"
        )
        with connect(empty_url) as connection:
            connection.execute(_CLOCK)
        migrate(Settings.model_construct(database_url=empty_url))

    def restore(self, name: str) -> None:
        self._copy(name, _IN_USE)

    def save(self) -> None:
        self._copy(_IN_USE, SAVED)

    def close(self) -> None:
        self._admin.close()

    def _copy(self, source: str, target: str) -> None:
        # Postgres would poll for the sessions to end, a tenth of a second at a time.
        sessions = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = ANY(%(names)s)"
        while self._admin.rows(sessions, names=[source, target]):
            pass
        self._execute(
            f"DROP DATABASE IF EXISTS {target} WITH (FORCE)",
            f"CREATE DATABASE {target} TEMPLATE {source} STRATEGY file_copy",
        )

    def _execute(self, *statements: str) -> None:
        """Each by itself, outside a transaction."""
        self._admin.using(lambda connection: [connection.execute(each.encode()) for each in statements])


@contextmanager
def running_cluster() -> Iterator[Cluster]:
    with (
        tempfile.TemporaryDirectory(prefix="threadkeep-postgres-") as folder,
        running_postgres(folder, durable=False) as postgres,
        closing(Cluster(postgres.url)) as cluster,
    ):
        yield cluster

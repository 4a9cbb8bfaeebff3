"""`old` is a team's stock database. `moved` imports it, as a role that may only SELECT, and serves the result."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlsplit

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.postgres import PostgresStore
from psycopg.rows import dict_row
from typer.testing import CliRunner

from tests.support.databases import database_name, temporary_database
from threadkeep.cli.main import app
from threadkeep.graphs.project import read_graphs
from threadkeep.settings import get_settings

CONFIG = Path(__file__).parent / "project" / "langgraph.json"
PASSWORD = "s3cret-of-the-reader"


class Old:
    def __init__(self, url, graphs):
        self.connection = psycopg.connect(url, autocommit=True, row_factory=dict_row)
        self.graphs, self.store = graphs, PostgresStore(self.connection)
        self.serde = JsonPlusSerializer(allowed_msgpack_modules=True)
        parts = urlsplit(url)
        self.url = parts._replace(netloc=f"reader:{PASSWORD}@{parts.netloc.rpartition('@')[2]}").geturl()

    def graph(self, name):
        graph = getattr(self.graphs, name)
        return graph.copy({"checkpointer": PostgresSaver(self.connection, serde=self.serde)})

    def run(self, name, given, thread="t", **configurable):
        usual = {"thread_id": thread, "user_id": "alice", "graph_id": name}
        configurable = {key: value for key, value in (usual | configurable).items() if value is not None}
        return self.graph(name).invoke(given, {"configurable": configurable}, durability="sync")

    def say(self, text, thread="t", **configurable):
        return self.run("chat", {"messages": [("user", text)]}, thread, **configurable)

    def sql(self, statement, *params):
        return self.connection.execute(statement, params or None)


@dataclass
class Imported:
    status: int
    output: str
    lines: list

    @property
    def results(self):
        """By a thread's id or an item's key: the code if there is one, and otherwise the result."""
        return {
            each["source"] if each["kind"] == "thread" else each["source"][1]: each.get(
                "code", each["result"]
            )
            for each in self.lines
        }


@pytest.fixture(scope="session")
def stock_template(postgres):
    with temporary_database(postgres) as url:
        with psycopg.connect(url, autocommit=True, row_factory=dict_row) as connection:
            PostgresSaver(connection).setup()
            PostgresStore(connection).setup()
            connection.execute(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'")
            connection.execute("GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
            connection.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader")
        yield database_name(url)


@pytest.fixture(scope="module")
def loaded_graphs():
    with mock.patch.object(sys, "path", list(sys.path)):
        read_graphs(CONFIG)
        yield SimpleNamespace(**vars(sys.modules["legacy_graphs"]) | vars(sys.modules["newer_graphs"]))


@pytest.fixture
def graphs(loaded_graphs):
    loaded_graphs.done.clear()
    loaded_graphs.faults.clear()
    return loaded_graphs


@pytest.fixture
def old(postgres, stock_template, graphs):
    with temporary_database(postgres, template=stock_template) as url:
        source = Old(url, graphs)
        with source.connection:
            yield source


@pytest.fixture
def here(serve, graphs):
    return serve(config=CONFIG, runs_per_minute=0)


@pytest.fixture
def run_import(old, database_url, tmp_path, monkeypatch):
    """The command, in this process and in `tmp_path`. With no options, the user is the key `user_id`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*options, source=old.url, target=database_url, **settings):
        report = tmp_path / "report.jsonl"
        environment = {f"THREADKEEP_{name.upper()}": str(value) for name, value in settings.items()}
        arguments = ["import", "--from", source, "--report", str(report)]
        with mock.patch.dict(os.environ, DATABASE_URL=target, THREADKEEP_CONFIG=str(CONFIG), **environment):
            get_settings.cache_clear()
            ran = CliRunner().invoke(
                app, [*arguments, *(options or ("--user-key", "user_id"))], catch_exceptions=False
            )
        return Imported(
            ran.exit_code, ran.output, [json.loads(each) for each in report.read_text().splitlines()]
        )

    return run

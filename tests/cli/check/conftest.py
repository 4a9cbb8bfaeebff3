"""One database with a thread waiting in each graph of `shop.py`, which no test may change."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from tests.support.app import ServedApp
from tests.support.databases import temporary_database
from tests.support.sdk import run, says, sdk

SOURCE = (Path(__file__).parent / "shop.py").read_text()
GRAPHS = """
plain question other_gate stop nested stateful called sent beside per_config per_runtime unbuildable typed delta
typed_inside functional functional_inside ours batch per_call in_tool supplied by_module by_local_import
tasks_in_node by_computed_name
by_globals by_coroutine by_decorator by_object by_partial by_table by_edge by_state by_new_graph
""".split()  # noqa: SIM905


class Shop:
    graphs = GRAPHS

    def __init__(self, folders):
        self._folders = folders

    def write(self, *changes, without=()):
        folder = self._folders.mktemp("my shop")
        (folder / "shop.py").write_text(SOURCE.replace("CHANGES = set()", f"CHANGES = {set(changes)!r}"))
        graphs = {name: f"./shop.py:{name}" for name in GRAPHS if name not in without}
        (folder / "langgraph.json").write_text(json.dumps({"graphs": graphs}))
        return folder

    @contextmanager
    def version(self, *changes, without=()):
        """Gives its folder. What is imported from there is forgotten afterwards."""
        with mock.patch.object(sys, "path", list(sys.path)), mock.patch.dict(os.environ):
            try:
                yield self.write(*changes, without=without)
            finally:
                sys.modules.pop("shop", None)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory)


@pytest.fixture(scope="session")
def waiting_url(postgres, template_database, shop):
    with temporary_database(postgres, template=template_database) as url:
        with shop.version() as folder, ServedApp(database_url=url, config=folder, runs_per_minute=0) as app:
            client = sdk(app)
            for name in GRAPHS:
                run(client, name, says("SECRET"), name)
            waiting = app.db.rows("SELECT DISTINCT thread_id FROM threadkeep.approvals")
            assert {each["thread_id"] for each in waiting} == set(GRAPHS)
        yield url

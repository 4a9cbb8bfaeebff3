"""Imports a large stock database with the real command, and checks the copy with LangGraph's own readers.

    python -m tests.benchmarks.importing [--checkpoints 100000] [--items 10000]

A few threads are made by running graphs on the stock saver. The rest are copies of them under other ids and owners.
"""

import argparse
import itertools
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.postgres import PostgresStore
from psycopg.rows import dict_row

from tests.support.app import ServedApp
from tests.support.databases import temporary_database
from tests.support.environment import confine_to_loopback
from threadkeep.aws.telemetry import logger
from threadkeep.graphs.project import read_graphs
from threadkeep.identity import Caller
from threadkeep.local.postgres import running_postgres
from threadkeep.settings import Settings
from threadkeep.storage.schema import migrate
from threadkeep.storage.scoping import thread_key
from threadkeep.storage.store import ScopedStore

CONFIG = Path(__file__).parents[1] / "cli" / "importing" / "project" / "langgraph.json"
USERS, RESUMED = 500, 200
SERDE = JsonPlusSerializer(allowed_msgpack_modules=True)
COLUMNS = {
    "checkpoints": "checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, "
    "metadata || jsonb_build_object('user_id', 'user-' || n %% {users})",
    "checkpoint_blobs": "checkpoint_ns, channel, version, type, blob",
    "checkpoint_writes": "checkpoint_ns, checkpoint_id, task_id, idx, channel, type, blob, task_path",
}
# A child's peak includes its parent's size when it was started, so a small process stands between.
MEASURE = """
import json, resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)]))
"""


def fill(connection, checkpoints, items):
    saver, (graphs, *_) = PostgresSaver(connection, serde=SERDE), read_graphs(CONFIG)
    saver.setup()
    PostgresStore(connection).setup()

    def run(name, thread, inputs):
        config = {"configurable": {"thread_id": thread, "graph_id": name, "user_id": "user-0"}}
        for given in inputs:
            graphs[name].copy({"checkpointer": saver}).invoke(given, config, durability="sync")

    def turns(count, size):
        return ({"messages": [("user", secrets.token_hex(size // 2))]} for _ in range(count))

    for count in (2, 10, 30):
        run("chat", f"chat{count}", turns(count, 300))
    run("journal", "journal", ({"log": [number]} for number in range(10)))
    run("nested", "nested", [{"text": "A long string. " * 10}])
    run("orders", "orders", [{}])
    [each] = connection.execute("SELECT count(*) FROM checkpoints").fetchone().values()
    for table, columns in COLUMNS.items():
        connection.execute(
            f"INSERT INTO {table} SELECT thread_id || '-' || n, {columns.format(users=USERS)} "
            f"FROM {table}, generate_series(1, %s) n",
            [checkpoints // each],
        )
    # One thread that is larger than the import's memory.
    run("chat", "large", turns(checkpoints // 1250, 100_000))
    connection.execute(
        "INSERT INTO store (prefix, key, value) SELECT 'notes.user-' || n %% %s, n, "
        "jsonb_build_object('text', 'A note about ' || md5(n::text)) FROM generate_series(1, %s) n",
        [USERS, items],
    )
    connection.execute("ANALYZE")
    sizes = connection.execute(
        "SELECT (SELECT count(*) FROM checkpoints) AS checkpoints, count(DISTINCT thread_id) AS threads, "
        "sum(octet_length(blob)) >> 20 AS mb, sum(octet_length(blob)) FILTER (WHERE thread_id = 'large') >> 20 "
        "AS mb_in_one_thread FROM (SELECT thread_id, blob FROM checkpoint_blobs "
        "UNION ALL SELECT thread_id, blob FROM checkpoint_writes) stored"
    )
    print("Source:", sizes.fetchone())


def measure(label, source, target, *options):
    rules = "--user-key", "user_id", "--namespace-pattern", "notes.{user}"
    command = [sys.executable, "-m", "threadkeep", "import", "--from", source, *rules, *options]
    began = time.monotonic()
    output = subprocess.check_output(
        [sys.executable, "-c", MEASURE, *command],
        cwd=CONFIG.parent,
        env=os.environ | {"DATABASE_URL": target},
    )
    cpu, peak = json.loads(output)
    seconds, load = time.monotonic() - began, os.getloadavg()[0]
    print(
        f"{label}: {seconds:.0f} s, {cpu:.0f} s of its own CPU, {peak:.0f} MB at most; load average {load:.1f}"
    )


def comparable(saved):
    metadata = {name: value for name, value in saved.metadata.items() if name != "run_id"}
    parent = saved.parent_config and saved.parent_config["configurable"]["checkpoint_id"]
    return saved.checkpoint, metadata, parent, saved.pending_writes


def verify(source, target, app):
    theirs, ours = PostgresSaver(source, serde=SERDE), PostgresSaver(target, serde=SERDE)
    threads = source.execute(
        "SELECT DISTINCT thread_id, metadata ->> 'user_id' AS user FROM checkpoints"
    ).fetchall()
    checkpoints = 0
    for row in threads:
        names = row["thread_id"], thread_key(Caller(row["user"]), row["thread_id"])
        there, here = (
            sorted(
                map(comparable, saver.list({"configurable": {"thread_id": name}})),
                key=lambda each: each[0]["id"],
            )
            for saver, name in zip((theirs, ours), names, strict=True)
        )
        assert there == here, row
        checkpoints += len(here)
    items = source.execute("SELECT prefix, key, value, updated_at FROM store").fetchall()
    for row in items:
        namespace = tuple(row["prefix"].split("."))
        item = ScopedStore(app.db, Caller(namespace[1])).get(namespace, row["key"])
        assert (item.value, item.updated_at) == (row["value"], row["updated_at"]), row
    pending = app.db.rows("SELECT id, requested_by FROM threadkeep.approvals WHERE status = 'pending'")
    assert len(pending) == sum(row["thread_id"].startswith(("nested", "orders")) for row in threads)
    resumed = list(itertools.islice(pending, 0, None, len(pending) // RESUMED + 1))
    for row in resumed:
        assert app.client(row["requested_by"]).decide(row, "respond", value="yes")["status"] == "success"
    print(
        f"Equal: {checkpoints:,} checkpoints, {len(items):,} items. Resumed {len(resumed)} of {len(pending):,} pauses."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=10_000)
    given = parser.parse_args()
    confine_to_loopback()
    logger.setLevel("WARNING")
    with (
        tempfile.TemporaryDirectory(prefix="threadkeep-import-") as folder,
        running_postgres(folder) as postgres,
        temporary_database(postgres) as source_url,
        temporary_database(postgres) as target_url,
        psycopg.connect(source_url, autocommit=True, row_factory=dict_row) as source,
        psycopg.connect(target_url, autocommit=True, row_factory=dict_row) as target,
    ):
        fill(source, given.checkpoints, given.items)
        migrate(Settings(database_url=target_url))
        measure("Dry run", source_url, target_url, "--dry-run")
        measure("Import", source_url, target_url)
        measure("Again, with nothing changed", source_url, target_url)
        with ServedApp(database_url=target_url, config=CONFIG, runs_per_minute=0) as app:
            verify(source, target, app)


if __name__ == "__main__":
    main()

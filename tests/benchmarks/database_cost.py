"""What a turn costs Postgres itself."""

from contextlib import suppress
from pathlib import Path
from statistics import mean, median

from tests.benchmarks.bench import ON_LAMBDA, each
from tests.benchmarks.rig import interleaved

# The server's counters are shared, so contenders alternate by whole threads.
TURNS_IN_A_THREAD = 10

_PROCESSES = """
SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND coalesce(datname = current_database(), true)
"""
_WRITTEN = """
SELECT pg_current_wal_insert_lsn() - '0/0' AS wal, pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS ids
"""


def server_cpu(db, which="true"):
    """Milliseconds by process, for the server's own and for the sessions of this database but ours."""
    spent = {}
    for row in db.rows(f"{_PROCESSES} AND {which}"):
        with suppress(OSError):
            spent[row["pid"]] = int(Path(f"/proc/{row['pid']}/schedstat").read_text().split()[0]) / 1e6
    return spent


def spent_since(before, db):
    return sum(ms - before.get(pid, 0) for pid, ms in server_cpu(db).items())


def _per_turn(rig, number):
    """CPU in ms, write-ahead log in kB, and transactions and subtransactions that wrote."""
    cpu, before = server_cpu(rig.db), rig.db.row(_WRITTEN)
    for _ in range(TURNS_IN_A_THREAD):
        rig.turn(f"cost-{number}")
    spent, after = spent_since(cpu, rig.db), rig.db.row(_WRITTEN)
    wal, ids = (float(after[name] - before[name]) for name in ("wal", "ids"))
    return [total / TURNS_IN_A_THREAD for total in (spent, wal / 1000, ids)]


def _first_turn_ms(rig, number):
    """The CPU of a new sandbox's session up to the end of its first turn: the login, and cold caches and plans."""
    known = server_cpu(rig.db)
    with rig.sandbox() as sandbox:
        rig.turn(f"cost-cold-{number}", sandbox=sandbox)
        sessions = server_cpu(rig.db, "backend_type = 'client backend'")
    return sum(ms for pid, ms in sessions.items() if pid not in known)


def database(bench):
    with bench.rigs("aegra", *ON_LAMBDA) as rigs:
        interleaved(rigs, bench.count(20), lambda rig, number: rig.turn(f"warm-up-{number // 10}"))
        threads = interleaved(rigs, bench.count(30), _per_turn)
        rigs.pop("aegra", None)
        first = interleaved(rigs, bench.count(5), _first_turn_ms)
    cpu, wal, ids = (
        {name: mean(thread[field] for thread in threads[name]) for name in threads} for field in range(3)
    )
    bench.report("Postgres CPU in a warm turn", cpu, "ms")
    bench.report("Postgres CPU in a sandbox's first turn", each(first, median), "ms")
    bench.report("Write-ahead log in a turn", wal, "kB")
    bench.report("Transaction ids in a turn", ids)

"""What a turn costs Postgres itself."""

from pathlib import Path

TURNS = 300

_WRITTEN = """
SELECT pg_current_wal_insert_lsn() - '0/0' AS wal, pg_snapshot_xmax(pg_current_snapshot())::text::bigint AS commits
"""


def _cpu_ms(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def _counters(db):
    """The CPU is that of every process of the server but our own session's."""
    pids = [row["pid"] for row in db.rows("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")]
    return {pid: _cpu_ms(pid) for pid in pids if Path(f"/proc/{pid}").exists()}, db.row(_WRITTEN)


def per_turn(rig):
    """CPU in ms, write-ahead log in kB, and transactions and subtransactions that wrote."""
    for number in range(20):
        rig.turn(f"cost-warm-up-{number // 10}")
    cpu, written = _counters(rig.db)
    for number in range(TURNS):
        rig.turn(f"cost-{number // 10}")
    cpu_after, after = _counters(rig.db)
    spent = sum(ms - cpu.get(pid, 0) for pid, ms in cpu_after.items())
    wal, commits = (float(after[name] - written[name]) for name in ("wal", "commits"))
    return spent / TURNS, wal / 1000 / TURNS, commits / TURNS


def first_turn_ms(rig, number):
    """The CPU of a new sandbox's session up to the end of its first turn: the login, and cold caches and plans."""
    known = {row["pid"] for row in rig.db.rows("SELECT pid FROM pg_stat_activity")}
    with rig.sandbox() as sandbox:
        rig.turn(f"cost-cold-{number}", sandbox=sandbox)
        sessions = rig.db.rows("SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'")
        return sum(_cpu_ms(row["pid"]) for row in sessions if row["pid"] not in known)

"""SnapStart: from a restore to the first answer, beside a cold start of the same function.

A restore here is a fork, so Lambda's own time to fetch and resume a snapshot is in none of these figures.
"""

from statistics import median

from tests.benchmarks.rig import interleaved
from tests.benchmarks.tables import figure, ratio
from tests.support.snapshot import Snapshot

_GRAPHS = {"plain": "The plain graph", "shipped": "The shipped agent"}


def restore(bench):
    with bench.rigs(*_GRAPHS) as rigs:
        rows = [[_GRAPHS[name], *_cells(rig, bench.count(11))] for name, rig in rigs.items()]
    if rows:
        headings = ["Cold start to first answer", "Restore to first answer", "Ratio", "Before the request"]
        bench.tables.add_table("SnapStart", headings, rows)


def _cells(rig, rounds):
    def first_answer(new_sandbox, _):
        with new_sandbox() as sandbox:
            return rig.turn(sandbox.id, sandbox=sandbox) * 1000, sandbox.init_seconds * 1000

    with Snapshot("threadkeep.handlers.api.handler", env=rig.env).start() as snapshot:
        starts, restores = interleaved([rig.sandbox, snapshot.restore], rounds, first_answer)
    cold = median(total for total, _ in starts)
    restored, before = map(median, zip(*restores, strict=True))
    return figure(cold, "ms", 0), figure(restored, "ms", 0), ratio(restored, cold), figure(before, "ms", 0)

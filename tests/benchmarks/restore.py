"""The time from a restore to the first answer, beside a cold start: `python -m tests.benchmarks.restore`.

A restore here is a fork, so Lambda's own time to fetch and resume a snapshot is in none of these figures.
"""

import statistics

from tests.benchmarks.rig import interleaved
from tests.support.snapshot import Snapshot

ROUNDS = 11


def first_answers(rig, rounds=ROUNDS):
    """The medians, in seconds: of a cold start, of a restore, of its part before the request, and of the next turn."""
    snapshot = rig.enter_context(Snapshot("threadkeep.handlers.api.handler", env=rig.env))
    snapshot.start()

    def measure(new_sandbox, number):
        sandbox = new_sandbox()
        first = rig.turn(sandbox.id, sandbox=sandbox)
        second = rig.turn(sandbox.id, sandbox=sandbox)
        sandbox.kill()
        return first, sandbox.init_seconds, second

    cold, restored = interleaved([rig.sandbox, snapshot.restore], rounds, measure)
    return statistics.median(each[0] for each in cold), *map(statistics.median, zip(*restored, strict=True))

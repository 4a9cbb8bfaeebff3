"""What each part of the benchmark is given: the Postgres, the model, the chosen contenders and the tables."""

from collections import deque
from contextlib import ExitStack, contextmanager
from functools import partial

from tests.benchmarks.aegra_rig import AegraRig, Unavailable
from tests.benchmarks.rig import Rig, prose
from tests.benchmarks.tables import Tables

CONTENDERS = {
    "baseline": partial(Rig, ours=False),
    "aegra": AegraRig,
    "plain": partial(Rig, ours=True, plain=True),
    "uncompacted": partial(Rig, ours=True, plain=True, compact_state=False),
    "shipped": partial(Rig, ours=True),
}
ON_LAMBDA = ("baseline", "plain", "shipped")


class Bench:
    def __init__(self, postgres, model, contenders, size=1):
        self.postgres, self.model = postgres, model
        self.contenders = list(contenders)
        self.size = size
        self.tables = Tables()
        self.report = self.tables.add
        model.rule = lambda request: prose(200)
        # Kept for ever, they would fill the memory, and collecting garbage would stall the proxy.
        model.requests = deque(maxlen=8)

    def count(self, full):
        """How many turns, rounds or threads to take, where a run of full size takes `full`."""
        return max(1, round(full * self.size))

    @contextmanager
    def rigs(self, *names):
        """By name, a new rig for each of these contenders that was chosen."""
        with ExitStack() as stack:
            rigs = {}
            for name in [name for name in names if name in self.contenders]:
                try:
                    rigs[name] = stack.enter_context(CONTENDERS[name](self.postgres, self.model))
                except Unavailable as reason:
                    print(f"\n{reason}", flush=True)
                    self.contenders.remove(name)
            yield rigs


def each(values, function):
    """The same contenders, with `function` of each one's value."""
    return {name: function(value) for name, value in values.items()}

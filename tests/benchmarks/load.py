"""How long quiet users wait, alone and beside one user who floods every lane: `make bench ARGS=load`."""

import math
import random
import time
import uuid
from dataclasses import dataclass, field

from tests.benchmarks.load_rig import FLOODER, LoadRig, address_of
from tests.benchmarks.rig import interleaved

# A title, how it is deployed, and the number of rounds.
SETUPS = [
    ("As deployed: lanes, cap and fair queues", {"lanes": True, "cap": True, "fair": True}, 5),
    ("Lanes and cap, first in first out", {"lanes": True, "cap": True, "fair": False}, 2),
    ("One queue, no cap", {"lanes": False, "cap": False, "fair": False}, 1),
]
SAMPLES_IN_A_ROUND = 20
ATTENDED, BACKGROUND, MAIL = MEASURES = ("Attended answer", "Background answer", "Approval mail")
# How long a round waits, after its last request, for the answers and mails that are still missing.
PATIENCE_SECONDS = 15
# For the flood to take its sandboxes, after the queues start to deliver.
_RAMP_SECONDS = 0.5

_ANSWERED = """
SELECT run_id::text, extract(epoch FROM updated_at)::float AS at FROM threadkeep.runs
WHERE run_id = ANY(%(ids)s::uuid[]) AND status = 'success'
"""


@dataclass
class Sample:
    """`key` is the id of its run, or the address of its mail. One that has not `arrived` took `seconds` at least."""

    measure: str
    key: str
    asked_at: float
    seconds: float = 0
    arrived: bool = False


@dataclass
class Round:
    samples: list[Sample] = field(default_factory=list)
    backlogs: list[dict[str, int]] = field(default_factory=list)


def load(bench):
    postgres, model = bench.postgres, bench.model
    for title, setup, rounds in SETUPS:
        with LoadRig(postgres, model, **setup) as quiet, LoadRig(postgres, model, **setup) as flooded:
            alone, beside = interleaved(
                [quiet, flooded], rounds, lambda rig, _: measure_round(rig, flood=rig is flooded)
            )
            report(title, alone, beside, flooded.ses.refused)


def measure_round(rig, *, flood):
    """Requests do not wait for earlier answers and mails, or else a slow spell would get fewer samples."""
    result = Round()
    if flood:
        rig.flood()
    with rig.delivering():
        time.sleep(_RAMP_SECONDS)
        for _ in range(SAMPLES_IN_A_ROUND):
            for measure in random.sample(MEASURES, len(MEASURES)):
                # At random, so as not to fall into step with the flood.
                time.sleep(random.uniform(0.05, 0.15))
                result.samples.append(ask(rig, measure))
            messages = {f"messages in {name}": each.backlog() for name, each in rig.queues.items()}
            result.backlogs.append(rig.backlog() | messages)
        give_up = time.time() + PATIENCE_SECONDS
        while not collect(rig, result.samples) and time.time() < give_up:
            time.sleep(0.2)
    return result


def ask(rig, measure):
    """Each request is from a new user."""
    user, began = f"quiet-{uuid.uuid4()}", time.time()
    if measure == BACKGROUND:
        return Sample(measure, rig.run(user, {}, wait=False)["run_id"], began)
    if measure == MAIL:
        assert "__interrupt__" in rig.run(user, {"approvals": 1}, wait=True)
        return Sample(measure, address_of(user), began)
    assert rig.run(user, {}, wait=True) == {"answer": "Done."}
    return Sample(measure, user, began, time.time() - began, arrived=True)


def collect(rig, samples):
    """Whether all have arrived."""
    now, missing = time.time(), [each for each in samples if not each.arrived]
    runs = rig.db.rows(_ANSWERED, ids=[each.key for each in missing if each.measure == BACKGROUND])
    arrivals = rig.ses.accepted | {row["run_id"]: row["at"] for row in runs}
    for each in missing:
        each.arrived, each.seconds = each.key in arrivals, arrivals.get(each.key, now) - each.asked_at
    return all(each.arrived for each in missing)


def percentile(rounds, measure, share):
    """In milliseconds, by nearest rank; and "over " if samples that never arrived make that a lower bound."""
    samples = [each for one in rounds for each in one.samples if each.measure == measure]
    rank = math.ceil(share * len(samples)) - 1
    least = sorted(each.seconds for each in samples)[rank]
    most = sorted(each.seconds if each.arrived else math.inf for each in samples)[rank]
    return least * 1000, "over " if most > least else ""


def report(title, alone, beside, refused):
    assert all(each.arrived for one in alone for each in one.samples), "Work was lost with no flood"
    print(f"\n{title}. {len(alone) * SAMPLES_IN_A_ROUND} samples of each.")
    print("\n| Measure | Alone | Beside the flood | Ratio |\n|---|--:|--:|--:|")
    for measure in MEASURES:
        for name, share in (("median", 0.5), ("95th percentile", 0.95)):
            (base, _), (ms, over) = (percentile(each, measure, share) for each in (alone, beside))
            print(f"| {measure}, {name} | {base:,.0f} ms | {over}{ms:,.0f} ms | {over}{ms / base:,.2f}x |")
    backlogs = [each for one in beside for each in one.backlogs]
    counts = {name: [each[name] for each in backlogs] for name in backlogs[0]}
    print(
        "\nBacklog: " + ", ".join(f"{min(each)} to {max(each)} {name}" for name, each in counts.items()) + "."
    )
    own = refused.count(address_of(FLOODER))
    print(
        f"Over SES's rate: {own} of the flood's sends, and {len(refused) - own} of quiet users'.", flush=True
    )
    assert all(min(counts[name]) for name in ("runs", "mails", "webhooks")), "The flood ran dry"

"""What a turn takes and stores as one thread grows: to 300 turns, to 1,000 and to 3,000."""

from itertools import pairwise
from statistics import mean

from tests.benchmarks.bench import CONTENDERS, ON_LAMBDA, each
from tests.benchmarks.rig import interleaved, stored_bytes
from tests.benchmarks.short_threads import on_two_sandboxes
from tests.benchmarks.tables import figure

# Times are means, since a median would hide work that is done only every so many turns.


def _turn_ms(rig, number):
    return rig.turn("long") * 1000


def _grow(rigs, turns, turn=_turn_ms):
    """What `turn` gave each time, and the kB that a turn stored."""
    before = each(rigs, lambda rig: stored_bytes(rig.db))
    results = interleaved(rigs, turns, turn)
    return results, {name: (stored_bytes(rig.db) - before[name]) / turns / 1000 for name, rig in rigs.items()}


def long(bench):
    turns, margin = bench.count(300), bench.count(25)
    with bench.rigs(*CONTENDERS) as rigs:
        interleaved(rigs, 1, lambda rig, _: rig.turn("warm-up"))
        earlier, stored = _grow(rigs, turns)
        later = interleaved(rigs, margin, _turn_ms)
        bench.report(f"Stored per turn, over {turns} turns", stored, "kB")
        bench.report(
            f"Turn {turns}", {name: mean(earlier[name][-margin:] + later[name]) for name in rigs}, "ms"
        )
        rigs.pop("uncompacted", None)
        times = on_two_sandboxes(bench, rigs, margin, lambda number: "long")
        bench.report(
            f"Turns {turns + margin + 1} to {turns + 2 * margin} on alternating sandboxes",
            each(times, mean),
            "ms",
        )


def longer(bench):
    early, late, compared = bench.count(100), bench.count(1000), bench.count(60)
    largest, memory = {}, {}

    def turn(rig, number):
        bench.model.requests.clear()
        milliseconds = _turn_ms(rig, number)
        largest[rig] = max(largest.get(rig, 0), *(request.size for request in bench.model.requests))
        memory.setdefault(rig, []).append(rig.memory_mb("VmRSS"))
        return milliseconds

    with bench.rigs(*ON_LAMBDA) as rigs:
        _, stored = _grow(rigs, late - compared, turn)
        # The machine's speed drifts over minutes, so the early turns are taken again, beside the late ones.
        interleaved(rigs, early - compared // 2, lambda rig, _: rig.turn("short"))
        takes = {(name, thread): (rig, thread) for name, rig in rigs.items() for thread in ("short", "long")}
        times = interleaved(
            takes,
            compared,
            lambda take, n: turn(take[0], n) if take[1] == "long" else take[0].turn("short") * 1000,
        )
        first, last = ({name: mean(times[name, thread]) for name in rigs} for thread in ("short", "long"))
        bench.report(f"Stored per turn, over {late - compared} turns", stored, "kB")
        bench.report(f"Turn {early}", first, "ms")
        bench.report(f"Turns {late - compared + 1} to {late:,}", last, "ms")
        bench.report(
            f"Turn {late:,} against turn {early}", {name: last[name] / first[name] for name in rigs}, "x", 2
        )
        bench.report("Largest model request", each(rigs, lambda rig: largest[rig] / 1000), "kB")
        for number in (early, late):
            sizes = {name: memory[rig][number - 1] for name, rig in rigs.items()}
            bench.report(f"Memory after turn {number:,}", sizes, "MB", 0)
        bench.report("Peak memory", each(rigs, lambda rig: rig.memory_mb("VmHWM")), "MB", 0)


def longest(bench):
    """Threadkeep alone: the stock saver would store gigabytes."""
    with bench.rigs("plain") as rigs:
        if not rigs:
            return
        rigs["plain"].turn("warm-up")
        # The table is printed even if a later stretch fails.
        rows = []
        bench.tables.add_table(
            "Threadkeep and the plain graph, in one long thread",
            ["Stored per turn", "Turn, mean", "Memory"],
            rows,
        )
        for start, end in pairwise([0, *map(bench.count, (300, 1000, 1500, 2000, 2500, 3000))]):
            times, stored = _grow(rigs, end - start)
            cells = (
                (stored["plain"], "kB"),
                (mean(times["plain"]), "ms"),
                (rigs["plain"].memory_mb("VmRSS"), "MB", 0),
            )
            rows.append([f"Turns {start + 1:,} to {end:,}", *(figure(*cell) for cell in cells)])

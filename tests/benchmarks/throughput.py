"""How many turns a second the machine carries, when every sandbox is busy."""

import time
from typing import NamedTuple

from tests.benchmarks.bench import ON_LAMBDA, each
from tests.benchmarks.database_cost import server_cpu, spent_since
from tests.benchmarks.rig import cpu_ms, interleaved
from tests.support.waiting import at_once

TURNS_IN_A_ROUND = 8
WARM_UP_TURNS = 3


class Round(NamedTuple):
    seconds: float
    turns: int
    errors: int
    process_ms: float
    postgres_ms: float
    bench_ms: float


def _round(rig, pool, thread, turns):
    def errors(number):
        failed = 0
        for _ in range(turns):
            try:
                rig.turn(f"{thread}-{number}", sandbox=pool[number])
            except Exception:
                failed += 1
        return failed

    def process_ms():
        return sum(cpu_ms(pid) for pid in {sandbox.pid for sandbox in pool})

    postgres, process = server_cpu(rig.db), process_ms()
    began, own = time.perf_counter(), time.process_time()
    failed = sum(at_once(len(pool), errors))
    seconds, own = time.perf_counter() - began, time.process_time() - own
    spent = process_ms() - process, spent_since(postgres, rig.db), own * 1000
    return Round(seconds, len(pool) * turns - failed, failed, *spent)


def throughput(bench):
    sandboxes, rounds = bench.count(16), bench.count(5)
    with bench.rigs("aegra", *ON_LAMBDA) as rigs:
        pools = {rig: rig.pool(sandboxes) for rig in rigs.values()}
        for rig, pool in pools.items():
            for number, sandbox in enumerate(pool):
                rig.turn(f"warm-up-{number}", sandbox=sandbox)
            _round(rig, pool, "warm-up", WARM_UP_TURNS)
        results = interleaved(rigs, rounds, lambda rig, _: _round(rig, pools[rig], "busy", TURNS_IN_A_ROUND))
        connections = each(rigs, lambda rig: rig.wire.open_connections)
    totals = each(results, lambda all_rounds: Round(*map(sum, zip(*all_rounds, strict=True))))
    bench.report(f"Turns a second, {sandboxes} at once", each(totals, lambda one: one.turns / one.seconds))
    bench.report("The same, in the slowest and fastest round", each(results, _spread))
    bench.report(
        "Turns for a second of CPU, without the benchmark's own",
        each(totals, lambda one: one.turns * 1000 / (one.process_ms + one.postgres_ms)),
    )
    for field, whose in (
        ("process_ms", "The processes'"),
        ("postgres_ms", "Postgres"),
        ("bench_ms", "The benchmark's own"),
    ):
        values = {name: getattr(one, field) / one.turns for name, one in totals.items()}
        bench.report(f"{whose} CPU in one of those turns", values, "ms")
    errors = each(totals, lambda one: one.errors)
    bench.report(f"Errors in {sandboxes * rounds * TURNS_IN_A_ROUND} turns", errors, digits=0)
    bench.report(f"Connections, {sandboxes} at once", connections, digits=0)


def _spread(rounds):
    rates = [one.turns / one.seconds for one in rounds]
    return f"{min(rates):.1f} to {max(rates):.1f}"

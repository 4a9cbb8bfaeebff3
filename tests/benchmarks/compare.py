"""Threadkeep beside the plain handler, interleaved in one run: `make bench`, or `make bench ARGS="warm cold"`."""

import argparse
import compileall
import os
import platform
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from tests.benchmarks import crowd, database_cost
from tests.benchmarks.large_user import large
from tests.benchmarks.load import load
from tests.benchmarks.rig import Rig, interleaved, prose, stored_bytes, timed
from tests.support.environment import confine_to_loopback
from tests.support.gateway import http_event
from tests.support.model import ScriptedModel
from tests.support.sandbox import SOURCE_ROOT
from tests.support.waiting import at_once
from threadkeep.local.postgres import running_postgres


def report(measure, baseline, ours, unit="", digits=1):
    cells = ["" if value is None else f"{value:,.{digits}f} {unit}".strip() for value in (baseline, ours)]
    ratio = f"{ours / baseline:.2f}x" if baseline and unit != "x" else ""
    print(f"| {measure} | {cells[0]} | {cells[1]} | {ratio} |", flush=True)


def heading(first, second):
    print(f"\n| Measure | {first} | {second} | Ratio |\n|---|--:|--:|--:|")


def warm(rigs, postgres, model):
    interleaved(rigs, 20, lambda rig, number: rig.turn(f"warm-up-{number // 10}"))
    for rig in rigs:
        rig.wire.reset()
    times = interleaved(rigs, 300, lambda rig, number: rig.turn(f"warm-{number // 10}") * 1000)
    report("Round trips in a warm turn", *(rig.wire.round_trips / 300 for rig in rigs))
    report("Warm turn, median", *map(median, times), "ms")
    report("Warm turn, 95th percentile", *(sorted(each)[285] for each in times), "ms")


def database(rigs, postgres, model):
    cpu, wal, commits = zip(*map(database_cost.per_turn, rigs), strict=True)
    report("Postgres CPU in a warm turn", *cpu, "ms")
    first = interleaved(rigs, 5, database_cost.first_turn_ms)
    report("Postgres CPU in a sandbox's first turn", *map(median, first), "ms")
    report("Write-ahead log in a turn", *wal, "kB")
    report("Transaction ids in a turn", *commits)


def cold(rigs, postgres, model):
    def first_answer(rig, number):
        with rig.sandbox() as sandbox:
            return rig.turn(f"cold-{number}", sandbox=sandbox)

    def link_page(rig, number):
        with rig.sandbox("links") as sandbox:
            seconds, reply = timed(sandbox, http_event("GET", f"/links/{token}"))
            assert reply["statusCode"] == 200, reply
            return seconds

    token = rigs[1].pending_link(model)
    starts = [(first_answer, rigs[0]), (first_answer, rigs[1]), (link_page, rigs[1])]
    baseline, ours, page = map(median, interleaved(starts, 11, lambda each, number: each[0](each[1], number)))
    report("Cold start to first answer", baseline, ours, "s", 2)
    report("Cold start of the link page, against the baseline's first answer", baseline, page, "s", 2)


def long(rigs, postgres, model):
    before = [stored_bytes(rig.db) for rig in rigs]
    largest = dict.fromkeys(rigs, 0)
    memory = {}

    def turn(rig, number):
        model.requests.clear()
        seconds = rig.turn("long")
        largest[rig] = max(largest[rig], *(request.size for request in model.requests))
        memory[rig, number + 1] = rig.memory_mb("VmRSS")
        return seconds * 1000

    # The machine's speed drifts over minutes, so turn 100 is measured again, on a second thread, beside turn 1,000.
    interleaved(rigs, 940, turn)
    grown = [
        (stored_bytes(rig.db) - bytes_before) / 940 for rig, bytes_before in zip(rigs, before, strict=True)
    ]
    interleaved(rigs, 70, lambda rig, number: rig.turn("short"))
    pairs = interleaved(rigs, 60, lambda rig, number: (rig.turn("short") * 1000, turn(rig, 940 + number)))
    early, late = ([mean(pair[side] for pair in each) for each in pairs] for side in (0, 1))
    report("Stored per turn", *(each / 1000 for each in grown), "kB")
    report("Turns 71 to 130, mean", *early, "ms")
    report("Turns 941 to 1,000, mean", *late, "ms")
    report("Turn 1,000 against turn 100", *(b / a for a, b in zip(early, late, strict=True)), "x", 2)
    report("Largest model request", *(largest[rig] / 1000 for rig in rigs), "kB")
    for number in (100, 1000):
        report(f"Memory after turn {number:,}", *(memory[rig, number] for rig in rigs), "MB", 0)
    report("Peak memory", *(rig.memory_mb("VmHWM") for rig in rigs), "MB", 0)


def scale(rigs, postgres, model):
    with Rig(postgres, model, ours=True) as small, Rig(postgres, model, ours=True) as large:
        sweepers = {}
        for rig, threads in ((small, 10_000), (large, 100_000)):
            rig.turn("seed")
            rig.pause("paused", model)
            crowd.fill(rig.db, "seed", 1, threads * 99 // 100)
            crowd.fill(rig.db, "paused", threads * 99 // 100 + 1, threads)
            for _ in range(25):
                rig.turn("read")
            sweepers[rig] = rig.sandbox("schedule")
        measures = {
            "A page of history": lambda rig, _: rig.request("GET", "/chat/history?thread_id=read")[0],
            "A page of threads": lambda rig, _: rig.request("POST", "/threads/search", {"limit": 10})[0],
            "An ask": lambda rig, number: rig.turn(f"new-{number // 10}"),
            "The sweep": lambda rig, _: timed(sweepers[rig], {"task": "sweep"})[0],
        }
        heading("10,000 threads", "100,000 threads")
        for name, measure in measures.items():
            times = interleaved([small, large], 60, measure)
            report(name, *(median(each) * 1000 for each in times), "ms")


def throughput(rigs, postgres, model, sandboxes=16, turns=40):
    def saturate(rig):
        rig.api.kill()
        pool = [rig.sandbox() for _ in range(sandboxes)]
        for number, sandbox in enumerate(pool):
            rig.turn(f"busy-{number}", sandbox=sandbox)

        def failures(number):
            failed = 0
            for _ in range(turns):
                try:
                    rig.turn(f"busy-{number}", sandbox=pool[number])
                except Exception:
                    failed += 1
            return failed

        began = time.perf_counter()
        failed = sum(at_once(sandboxes, failures))
        result = (
            sandboxes * turns / (time.perf_counter() - began),
            failed,
            rig.wire.open_connections / sandboxes,
        )
        for sandbox in pool:
            sandbox.kill()
        return result

    rates, errors, connections = zip(*map(saturate, rigs), strict=True)
    report(f"Turns a second, {sandboxes} sandboxes", *rates)
    report(f"Errors in {sandboxes * turns} turns", *errors, digits=0)
    report("Connections per sandbox", *connections)


PARTS = {part.__name__: part for part in (warm, database, cold, long, throughput, scale, large, load)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Some of: {', '.join(PARTS)}. By default, all.")
    parser.add_argument("--plain", action="store_true", help="Threadkeep serves the baseline's graph.")
    arguments = parser.parse_args()
    chosen = arguments.parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    confine_to_loopback()
    for folder in (SOURCE_ROOT, Path(__file__).parent):
        compileall.compile_dir(folder, quiet=1)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    if set(chosen) - {"scale", "large", "load"}:
        heading("Baseline", "Threadkeep")
    with (
        tempfile.TemporaryDirectory() as folder,
        running_postgres(folder) as postgres,
        ScriptedModel() as model,
    ):
        model.rule = lambda request: prose(200)
        for name in sorted(chosen, key=list(PARTS).index):
            with (
                Rig(postgres, model, ours=False) as baseline,
                Rig(postgres, model, ours=True, plain=arguments.plain) as ours,
            ):
                PARTS[name]([baseline, ours], postgres, model)


if __name__ == "__main__":
    main()

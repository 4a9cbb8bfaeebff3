"""Threadkeep alone, when its database holds ten times as many threads."""

import json
import struct
from statistics import median

from tests.benchmarks import crowd
from tests.benchmarks.bench import CONTENDERS
from tests.benchmarks.rig import interleaved, timed
from tests.benchmarks.tables import figure, ratio


def _fill(bench, rig, threads):
    rig.turn("seed")
    rig.pause("paused", bench.model)
    crowd.fill(rig.db, "seed", 1, threads * 99 // 100)
    crowd.fill(rig.db, "paused", threads * 99 // 100 + 1, threads)
    for _ in range(bench.count(25)):
        rig.turn("read")


def _page(rig, limit=10):
    seconds, body = rig.request("POST", "/threads/search", {"limit": limit})
    assert all(thread["values"]["messages"] for thread in json.loads(body)), "A copy lacks its state"
    return seconds


def _page_counts(rig, limit):
    """Round trips, and the statements that Postgres said it had completed."""
    _page(rig, limit)  # Any PREPARE goes with this one.
    rig.wire.reset()
    _page(rig, limit)
    replies, at, statements = b"".join(rig.wire.received), 0, 0
    while at < len(replies):
        kind, length = struct.unpack_from("!cI", replies, at)
        statements += kind == b"C"
        at += 1 + length
    return rig.wire.round_trips, statements


def scale(bench):
    name, graph = ("shipped", "shipped agent") if "shipped" in bench.contenders else ("plain", "plain graph")
    sizes = bench.count(10_000), bench.count(100_000)
    with (
        CONTENDERS[name](bench.postgres, bench.model) as small,
        CONTENDERS[name](bench.postgres, bench.model) as large,
    ):
        rigs = small, large
        for rig, threads in zip(rigs, sizes, strict=True):
            _fill(bench, rig, threads)
        sweepers = {rig: rig.sandbox("schedule").start() for rig in rigs}
        counts = []
        for limit in (10, 50):
            trips, statements = zip(*(_page_counts(rig, limit) for rig in rigs), strict=True)
            counts.append(_row(f"Round trips for a page of {limit} threads", trips, digits=0))
            counts.append(_row(f"Statements for a page of {limit} threads", statements, digits=0))
        measures = {
            "A page of history": lambda rig, _: rig.request("GET", "/chat/history?thread_id=read")[0],
            "A page of 10 threads": lambda rig, _: _page(rig),
            "An ask": lambda rig, number: rig.turn(f"new-{number // 10}"),
            "The sweep": lambda rig, _: timed(sweepers[rig], {"task": "sweep"})[0],
        }
        times = [
            _row(
                title,
                [median(seconds) * 1000 for seconds in interleaved(rigs, bench.count(60), measure)],
                "ms",
            )
            for title, measure in measures.items()
        ]
    headings = [*(f"{threads:,} threads" for threads in sizes), "Ratio"]
    bench.tables.add_table(f"Threadkeep and the {graph}, with many threads", headings, times + counts)


def _row(measure, values, unit="", digits=1):
    small, large = values
    return [measure, figure(small, unit, digits), figure(large, unit, digits), ratio(large, small)]

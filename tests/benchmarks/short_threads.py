"""A turn in a short thread: on a warm sandbox, and on a new one."""

from statistics import mean, median

from tests.benchmarks.bench import ON_LAMBDA, each
from tests.benchmarks.rig import cpu_ms, interleaved, timed
from tests.benchmarks.tables import figure, ratio
from tests.support.gateway import http_event


def warm(bench):
    turns = bench.count(300)
    with bench.rigs("aegra", *ON_LAMBDA) as rigs:
        interleaved(rigs, bench.count(20), lambda rig, number: rig.turn(f"warm-up-{number // 10}"))
        for rig in rigs.values():
            rig.wire.reset()
        before = each(rigs, lambda rig: cpu_ms(rig.api.pid))
        times = interleaved(rigs, turns, lambda rig, number: rig.turn(f"warm-{number // 10}") * 1000)
        cpu = {name: (cpu_ms(rig.api.pid) - before[name]) / turns for name, rig in rigs.items()}
        bench.report("Round trips in a warm turn", each(rigs, lambda rig: rig.wire.round_trips / turns))
        bench.report("Warm turn, median", each(times, median), "ms")
        bench.report("Warm turn, mean", each(times, mean), "ms")
        bench.report(
            "Warm turn, 95th percentile", each(times, lambda ms: sorted(ms)[turns * 95 // 100]), "ms"
        )
        bench.report("The process's CPU in a warm turn", cpu, "ms")
        times = on_two_sandboxes(bench, rigs, bench.count(100), lambda number: f"shared-{number // 10}")
        bench.report("Warm turn on alternating sandboxes, median", each(times, median), "ms")


def distance(bench):
    """What bounds a warm turn: the graph and its model's client alone, and the way to the database."""
    headings = {
        "baseline": "Baseline",
        "bare": "With no database",
        "plain": "Plain graph",
        "shipped": "Shipped agent",
    }
    with bench.rigs(*ON_LAMBDA) as rigs:
        if "baseline" not in rigs:
            return
        takes = each(rigs, lambda rig: (rig, rig.api))
        takes["bare"] = rigs["baseline"], rigs["baseline"].sandbox("in_memory")
        names, sleep, rows = [name for name in headings if name in takes], rigs["baseline"].wire.latency, []

        def medians(label, turns):
            def turn(take, number):
                return take[0].turn(f"{label}-{number // 10}", sandbox=take[1]) * 1000

            return each(interleaved(takes, bench.count(turns), turn), median)

        medians("warm-up", 20)
        for ms in (1, 3, 10):
            for rig in rigs.values():
                rig.wire.latency = sleep + (ms - 1) / 1000
            times = medians(ms, 100)
            cells = [
                figure(times["baseline"], "ms"),
                *(ratio(times[name], times["baseline"]) for name in names[1:]),
            ]
            rows.append([f"Warm turn, with {ms} ms to the database", *cells])
        bench.tables.add_table("What bounds a warm turn", [headings[name] for name in names], rows)


def on_two_sandboxes(bench, rigs, turns, thread_of):
    """Milliseconds for turns that never go to the sandbox of the last one, so that what it kept is of no use."""
    rigs = {name: rig for name, rig in rigs.items() if name != "aegra"}
    pairs = {rig: (rig.sandbox(), rig.api) for rig in rigs.values()}
    interleaved(rigs, bench.count(10), lambda rig, _: rig.turn("second-warm-up", sandbox=pairs[rig][0]))
    return interleaved(
        rigs, turns, lambda rig, number: rig.turn(thread_of(number), sandbox=pairs[rig][number % 2]) * 1000
    )


def cold(bench):
    def first_answer(rig, number):
        with rig.sandbox() as sandbox:
            return rig.turn(f"cold-{number}", sandbox=sandbox)

    def link_page(rig, number):
        with rig.sandbox("links") as sandbox:
            seconds, reply = timed(sandbox, http_event("GET", f"/links/{token}"))
            assert reply["statusCode"] == 200, reply
            return seconds

    with bench.rigs(*ON_LAMBDA) as rigs:
        starts = each(rigs, lambda rig: (first_answer, rig))
        if "shipped" in rigs:
            token = rigs["shipped"].pending_link(bench.model)
            starts["page"] = link_page, rigs["shipped"]
        seconds = each(interleaved(starts, bench.count(11), lambda start, n: start[0](start[1], n)), median)
    page = seconds.pop("page", None)
    bench.report("Cold start to first answer", seconds, "s", 2)
    if page:
        values = {"baseline": seconds.get("baseline"), "shipped": page}
        bench.report("Cold start of the link page, against the baseline's first answer", values, "s", 2)

"""Keeps `make bench` working, at a size where its times mean nothing."""

from collections import Counter
from itertools import pairwise

from tests.benchmarks import aegra_rig
from tests.benchmarks.bench import Bench
from tests.benchmarks.long_threads import longer
from tests.benchmarks.many_threads import scale
from tests.benchmarks.rig import interleaved
from tests.benchmarks.tables import Tables


def test_the_baseline_and_threadkeep_are_measured_on_the_plain_graph(postgres, model):
    bench = Bench(postgres, model, ["baseline", "plain"], size=0.01)
    longer(bench)
    printed = str(bench.tables)
    assert "| Measure | Baseline, plain graph | Threadkeep, plain graph | Ratio |" in printed
    assert "| Stored per turn, over 9 turns |" in printed
    assert "shipped" not in printed


def test_the_copies_of_a_thread_can_be_listed(postgres, model):
    bench = Bench(postgres, model, ["shipped"], size=0.01)
    scale(bench)
    [row] = [line for line in str(bench.tables).splitlines() if "Statements for a page of 10" in line]
    assert int(row.split("|")[2]) > 0


def test_the_benchmark_goes_on_without_aegra(postgres, model, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(aegra_rig, "PYTHON", python := tmp_path / "python")
    for reason in ("is not installed", "did not start"):
        with Bench(postgres, model, ["aegra"]).rigs("aegra") as rigs:
            assert rigs == {}
        assert reason in capsys.readouterr().out
        python.write_text("#!/bin/sh\nexit 1\n")
        python.chmod(0o755)


def test_each_figure_goes_in_the_table_of_its_graph():
    tables = Tables()
    tables.add("Stored", {"baseline": 80, "aegra": 120, "plain": 8, "uncompacted": 88, "shipped": 4}, "kB", 0)
    plain, shipped = str(tables).split("### The shipped agent")
    assert "| Stored | 80 kB | 120 kB | 1.50x | 8 kB | 0.10x |" in plain
    assert "| Stored, with `COMPACT_STATE` off | 80 kB |  |  | 88 kB | 1.10x |" in plain
    assert shipped.endswith("--:|\n| Stored | 80 kB | 4 kB | 0.05x |")


def test_every_contender_follows_every_other_about_as_often():
    order = []
    results = interleaved({name: name for name in "abcd"}, 300, lambda name, _: order.append(name) or name)
    assert results == {name: [name] * 300 for name in "abcd"}
    follows = Counter(pairwise(order))
    assert len(follows) == 16
    assert max(follows.values()) < 3 * min(follows.values())

"""The scores, for a person and for a program."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from threadkeep.cli.scoring.results import Result

_ROW = "{:{width}}  {:>12}  {:>10}  {:>10}  {:>12}"


def as_text(results: Sequence[Result]) -> str:
    rows = [*_by_category(results).items(), ("All", _scores(results))]
    width = max(len("Category"), *(len(name) for name, _ in rows))
    table = [_ROW.format("Category", "Cases passed", "Kept", "Left out", "Failed calls", width=width)]
    for name, scores in rows:
        shares = ("{passed} of {of}".format(**scores[each]) for each in ("cases", "kept", "left_out"))
        table.append(_ROW.format(name, *shares, scores["failed_calls"], width=width))
    idle = sum(not any(each.keep for each in result.case.conversations) for result in results)
    baseline = f"A model that keeps nothing would pass {idle} of {len(results)} cases."
    misses = "\n".join(line for result in results for line in _misses(result))
    return "\n\n".join(filter(None, [misses, "\n".join(table), baseline]))


def as_json(model: str, results: Sequence[Result]) -> dict[str, Any]:
    cases = [
        {
            "name": each.case.name,
            "category": each.case.category,
            "passed": each.verdict == "ok",
            "seconds": round(each.seconds, 1),
            "conversations": [asdict(reading) for reading in each.readings],
        }
        for each in results
    ]
    return {"model": model, "total": _scores(results), "categories": _by_category(results), "cases": cases}


def _by_category(results: Sequence[Result]) -> dict[str, dict[str, Any]]:
    names = dict.fromkeys(each.case.category for each in results)
    return {name: _scores([each for each in results if each.case.category == name]) for name in names}


def _scores(results: Sequence[Result]) -> dict[str, Any]:
    checks = [check for each in results for check in each.checks]
    passes = {
        "cases": [each.verdict == "ok" for each in results],
        "kept": [each.passed for each in checks if each.expected == "keep"],
        "left_out": [each.passed for each in checks if each.expected == "never"],
    }
    shares = {name: {"passed": sum(each), "of": len(each)} for name, each in passes.items()}
    return {**shares, "failed_calls": sum(each.failed_calls for each in results)}


def _misses(result: Result) -> Iterator[str]:
    for number, reading in enumerate(result.readings, 1):
        place = result.case.name + (f", conversation {number}" if len(result.readings) > 1 else "")
        if reading.error:
            yield f"{place}: the call failed. {reading.error}"
            continue
        for check in reading.checks:
            if not check.passed and check.expected == "keep":
                yield f"{place}: did not keep {check.pattern}. It has {reading.facts or 'no facts'}"
            elif not check.passed:
                yield f"{place}: should not have kept {check.found}"

"""Shows an import's progress, what it could not take, and its totals."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import IO, get_args

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from threadkeep.cli.importing.outcomes import Outcome, Result

# For each reason. The rest are counted, and are all in the file.
SHOWN = 20


class Report:
    def __init__(self, file: IO[str] | None, *, dry_run: bool) -> None:
        self._file, self._dry_run = file, dry_run
        self._results: dict[str, Counter[str]] = {}
        self._reasons: Counter[tuple[str, str]] = Counter()
        self._checkpoints = self._approvals = 0

    @property
    def took_all(self) -> bool:
        return not any(each["not_taken"] for each in self._results.values())

    def follow(self, kind: str, total: int, outcomes: Iterator[Outcome | None]) -> None:
        self._results[kind] = Counter()
        console = Console(stderr=True)
        columns = *Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn()
        # Where the output goes to a file, its lines must not follow the bar to the terminal.
        with Progress(*columns, console=console, redirect_stdout=Console().is_terminal) as progress:
            task = progress.add_task(f"{kind.capitalize()}s", total=total)
            for outcome in outcomes:
                if outcome:
                    self._add(kind, outcome)
                progress.advance(task)

    def print_totals(self) -> None:
        for kind, results in self._results.items():
            counts = [f"{results[each]:,} {_spoken(each)}" for each in get_args(Result) if results[each]]
            print(f"{kind.capitalize()}s: {', '.join(counts) or 'none'}.")
            for (of, code), count in sorted(self._reasons.items()):
                if of == kind:
                    print(f"  {code}: {count:,}")
            if kind == "thread" and self._checkpoints:
                print(f"Checkpoints: {self._checkpoints:,}. Pending approvals: {self._approvals:,}.")
        if not self._file and max(self._reasons.values(), default=0) > SHOWN:
            print(f"Only the first {SHOWN} of each reason are listed. --report FILE lists all.")
        if self._dry_run:
            print("This was a dry run: nothing was copied.")

    def _add(self, kind: str, outcome: Outcome) -> None:
        self._results[kind][outcome.result] += 1
        self._checkpoints += outcome.checkpoints
        self._approvals += outcome.approvals
        if self._file:
            fields = {name: value for name, value in vars(outcome).items() if value not in (None, 0)}
            print(json.dumps({"kind": kind, **fields}, ensure_ascii=False), file=self._file, flush=True)
        if outcome.code:
            self._reasons[kind, outcome.code] += 1
            if outcome.result != "skipped" and self._reasons[kind, outcome.code] <= SHOWN:
                name = json.dumps(outcome.source, ensure_ascii=False)[:300]
                line = (
                    f"{_spoken(outcome.result).capitalize()}: {kind} {name}: {outcome.code}: {outcome.detail}"
                )
                # An id or a class's name is outside text, which must not steer the terminal.
                print("".join(each if each.isprintable() else ascii(each)[1:-1] for each in line))


def _spoken(result: str) -> str:
    return result.replace("_", " ")

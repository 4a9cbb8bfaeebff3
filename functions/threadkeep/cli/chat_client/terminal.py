"""The chat's screen and keyboard. What a server or a model wrote is shown as text, never run as a code."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from threadkeep.text import scrub

# Whole sequences first, so that their parameters go too; then whatever control character is left.
_SEQUENCES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|(?:\x1b[]PX^_]|\x9d)[^\x07\x1b\x9c\x9d\n]*(?:\x07|\x1b\\|\x9c)"
)
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def strip_controls(text: str) -> str:
    return _CONTROLS.sub("", _SEQUENCES.sub("", text))


def visible_json(value: Any) -> str:
    """JSON on one line, with invisible characters spelled out: an approver must see all that is there."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def visible_name(name: str) -> str:
    return visible_json(name)[1:-1]


class Terminal:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._progress: Progress | None = None
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401  Gives input() history, and erases wide characters whole.

    def say(self, text: str, style: str | None = None) -> None:
        self._console.print(strip_controls(text), style=style)

    def read(self, prompt: str) -> str:
        """Raises EOFError at the end of input."""
        line = scrub(input(strip_controls(prompt))).strip()
        if not sys.stdin.isatty():
            self.say(line)
        return line

    @contextmanager
    def waiting(self) -> Iterator[None]:
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        hidden = not self._console.is_terminal
        with Progress(*columns, console=self._console, transient=True, disable=hidden) as self._progress:
            self._progress.add_task("Working")
            try:
                yield
            finally:
                self._progress = None

    def progress(self, text: str) -> None:
        """Replaces the spinner's words, or writes a line where there is no spinner."""
        if self._progress is None or self._progress.disable:
            self.say(text, "dim")
        else:
            self._progress.update(self._progress.task_ids[0], description=strip_controls(text))

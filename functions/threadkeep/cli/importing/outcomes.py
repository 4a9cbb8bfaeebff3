"""What became of one thread or Store item."""

from dataclasses import dataclass
from typing import Any, Literal

from threadkeep.errors import ThreadkeepError

Result = Literal["copied", "updated", "unchanged", "skipped", "not_taken"]


class NotTaken(Exception):
    """This thread or item cannot be imported. The others still can."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code, self.detail = code, detail

    @classmethod
    def of(cls, error: ThreadkeepError) -> "NotTaken":
        return cls(error.code, error.detail)


class Skipped(NotTaken):
    """Left out on purpose, which is no failure."""


@dataclass
class Outcome:
    """A line of the report. `source` is the thread's id, or the item's namespace and key."""

    source: Any
    result: Result = "not_taken"
    code: str | None = None
    detail: str | None = None
    user: str | None = None
    tenant: str | None = None
    # The same as `source`, as it is named here.
    target: Any = None
    graph: str | None = None
    checkpoints: int = 0
    approvals: int = 0

    def left_out(self, reason: NotTaken) -> None:
        self.result = "skipped" if isinstance(reason, Skipped) else "not_taken"
        self.code, self.detail = reason.code, reason.detail


def changed_on_both_sides() -> NotTaken:
    return NotTaken(
        "changed_on_both_sides",
        "It has changed both in the source and here since the last import. What is here was kept.",
    )


def deleted_here() -> NotTaken:
    return NotTaken(
        "deleted_here",
        "It has changed in the source, but was deleted here after the last import. --restore-deleted brings it back.",
    )

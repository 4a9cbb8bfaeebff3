"""A chore is work of any size that is done a batch at a time."""

from collections.abc import Callable
from typing import NamedTuple

from threadkeep.jobs.backend import Backend


class Batch(NamedTuple):
    """How much one batch did, and where the next starts. `after` is None once nothing is left."""

    done: int
    after: str | None


# It is given the last batch's `after`, or "" at first.
Chore = Callable[[Backend, str], Batch]


def until_short(work: Callable[[Backend, int], int], size: int) -> Chore:
    """For work that takes its rows out of its own way. It is given a limit, and returns how many it did."""

    def chore(backend: Backend, after: str) -> Batch:
        done = work(backend, size)
        return Batch(done, "" if done >= size else None)

    return chore

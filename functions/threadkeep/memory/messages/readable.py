"""Searches only the threads that a project's auth handlers let the caller read."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from threadkeep.memory.messages.search import Hit

# `search`, with only the keywords `limit`, `offset` and `hidden` left to give.
Search = Callable[..., list[Hit]]


@dataclass(frozen=True)
class Readable:
    """`hidden` has the keys that a filter leaves out. A handler may also refuse a thread by its id, one at a time."""

    hidden: Collection[str] = ()
    allows: Callable[[str], bool] = lambda thread_id: True

    def scan(self, search: Search, size: int, start: int, most: int) -> "Scan":
        return Scan(self, search, range(start, start + most, size))


@dataclass
class Scan:
    """Pages of readable hits, each hit with its place in the ranking. A page is fetched when it is asked for."""

    readable: Readable
    search: Search
    offsets: range
    # Where to go on from, if the offsets ran out before the hits did.
    stopped_at: int | None = None

    def __iter__(self) -> Iterator[list[tuple[int, Hit]]]:
        size = self.offsets.step
        for offset in self.offsets:
            hits = self.search(limit=size, offset=offset, hidden=self.readable.hidden)
            yield [each for each in enumerate(hits, offset) if self.readable.allows(each[1].thread_id)]
            if len(hits) < size:
                return
        self.stopped_at = self.offsets[-1] + size

"""Holds a graph's state to a size, counted in the bytes that the stock format stores."""

from collections.abc import Iterable, Mapping, Sequence

from langgraph.checkpoint.serde.types import TASKS

from threadkeep.errors import TooLarge
from threadkeep.storage.checkpoints.stored import Blob, Write

MAX_BYTES = 50 * 1024 * 1024
# A fan-out often sends each of its tasks the whole state.
MAX_SENT_BYTES = 150 * 1024 * 1024
# A state that an earlier version stored may be over the limit. Each run may add this much to it.
_LEEWAY_BYTES = 1024 * 1024


class StateLimit:
    """Of one attempt or one update. A graph and each of its subgraphs have a state of their own."""

    def __init__(self) -> None:
        self._channels: dict[str, dict[str, int]] = {}
        # What a state that was already too large may reach, also in the subgraphs that it is passed to.
        self._loaded_bytes = 0
        self._written: dict[str, dict[str, int]] = {}
        self._refusal: TooLarge | None = None

    def loaded(self, ns: str, blobs: Mapping[str, Blob]) -> None:
        sizes = self._channels[ns] = {name: len(blob.data) for name, blob in blobs.items()}
        if (total := sum(sizes.values())) > MAX_BYTES:
            self._loaded_bytes = max(self._loaded_bytes, total + _LEEWAY_BYTES)

    def check_checkpoint(self, ns: str, channels: Iterable[str], changed: Mapping[str, int]) -> None:
        known = {**self._channels.get(ns, {}), **changed}
        self._channels[ns] = {name: known.get(name, 0) for name in channels}
        self._written.pop(ns, None)
        self._check(self._channels[ns], "The graph's state would take")

    def check_writes(self, rows: Sequence[Write]) -> None:
        """What the tasks of one step have written, in all. An interrupt is held to the limit of a pause instead."""
        for row in rows:
            if row.idx >= 0:
                step = self._written.setdefault(row.ns, {})
                step[row.channel] = step.get(row.channel, 0) + len(row.blob)
                self._check(step, "One step of the graph wrote")

    def _check(self, sizes: Mapping[str, int], what: str) -> None:
        own = {name: size for name, size in sizes.items() if name != TASKS}
        if (total := sum(own.values())) > max(MAX_BYTES, self._loaded_bytes):
            largest = max(own, key=own.__getitem__)
            self._refuse(
                f"{what} {total:,} bytes, most of them in {largest[:100]!r}, and the limit is {MAX_BYTES >> 20} MB. "
                "Keep large content outside the state."
            )
        if (sent := sizes.get(TASKS, 0)) > max(MAX_SENT_BYTES, self._loaded_bytes):
            self._refuse(
                f"The `Send`s of one step take {sent:,} bytes, and the limit is {MAX_SENT_BYTES >> 20} MB. "
                "Each stores a copy of its argument, so send a node only what it needs."
            )
        # No later checkpoint may be stored either: it would lack what was refused.
        if self._refusal:
            raise self._refusal

    def _refuse(self, detail: str) -> None:
        kept = "The thread keeps its last checkpoint."
        self._refusal = self._refusal or TooLarge(f"{detail} {kept}", code="state_too_large")

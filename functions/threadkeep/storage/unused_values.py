"""The stored values that no node of a run will see. It is no fault if one of those cannot be rebuilt."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, TASKS

from threadkeep.storage.checkpoints.stored import StoredCheckpoint


@dataclass(frozen=True)
class UnusedValues:
    """Of the root graph: `channels`, the writes of a step that is dropped, or the whole `head` after a fork."""

    channels: Collection[str] = ()
    unfinished_step: bool = False
    head: bool = False

    def left_out_of(self, stored: StoredCheckpoint, *, is_head: bool) -> StoredCheckpoint:
        """The checkpoint with only the values that a node may get."""
        unused = UnusedValues() if stored.key.ns else self
        blobs, writes = ({}, []) if unused.head and is_head else (stored.blobs, stored.writes)
        channels = unused.channels
        if unused.unfinished_step:
            channels, writes = {*channels, TASKS}, []
        # A pause's value and a task's error are only shown.
        writes = [each for each in writes if each.channel not in (INTERRUPT, ERROR)]
        blobs = {name: blob for name, blob in blobs.items() if name not in channels}
        return replace(stored, blobs=blobs, writes=writes)

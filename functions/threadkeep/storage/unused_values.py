"""The stored values that no node of a run will see. It is no fault if one of those cannot be rebuilt."""

from collections.abc import Collection
from dataclasses import dataclass

from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, TASKS

from threadkeep.storage.database import Row


@dataclass(frozen=True)
class UnusedValues:
    """Of the root graph: `channels`, the writes of a step that is dropped, or the whole `head` after a fork."""

    channels: Collection[str] = ()
    unfinished_step: bool = False
    head: bool = False

    def left_out_of(self, row: Row, *, is_head: bool) -> Row:
        """A checkpoint's row, with only the values that a node may get."""
        unused = UnusedValues() if row["checkpoint_ns"] else self
        blobs, writes = row["channel_values"] or [], row["pending_writes"] or []
        if unused.head and is_head:
            blobs = writes = []
        channels = unused.channels
        if unused.unfinished_step:
            channels, writes = {*channels, TASKS}, []
        # A pause's value and a task's error are only shown.
        writes = [each for each in writes if each[1].decode() not in (INTERRUPT, ERROR)]
        blobs = [each for each in blobs if each[0].decode() not in channels]
        return {**row, "channel_values": blobs, "pending_writes": writes}

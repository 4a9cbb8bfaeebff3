"""A checkpoint as it is stored, in either format, with its values still in bytes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    PendingWrite,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

if TYPE_CHECKING:
    from threadkeep.storage.compact.packs import Pack
    from threadkeep.storage.compact.rope import Rope


# The keys of its metadata that no query finds in a compact row. `parents` is there unless it is empty.
PACKED_LABELS = frozenset(
    {"assistant_id", "graph_id", "ls_integration", "parents", "counters_since_delta_snapshot"}
)


class Key(NamedTuple):
    thread_key: str
    ns: str
    checkpoint_id: str


class Blob(NamedTuple):
    type: str
    data: "bytes | Rope"

    def decoded(self, serde: SerializerProtocol) -> Any:
        return serde.loads_typed((self.type, bytes(self.data)))


class Write(NamedTuple):
    """A row of `checkpoint_writes`. A negative `idx` is a mark, which a later one replaces."""

    thread_key: str
    ns: str
    checkpoint_id: str
    task_id: str
    task_path: str
    idx: int
    channel: str
    type: str
    blob: bytes

    @property
    def key(self) -> Key:
        """Of its checkpoint."""
        return Key(self.thread_key, self.ns, self.checkpoint_id)

    def decoded(self, serde: SerializerProtocol) -> PendingWrite:
        return self.task_id, self.channel, serde.loads_typed((self.type, self.blob))


def in_order(writes: Iterable[Write]) -> list[Write]:
    """As LangGraph applies them."""
    return sorted(writes, key=lambda each: writes_sort_key(each.task_path, each.task_id, each.idx))


@dataclass
class StoredCheckpoint:
    key: Key
    parent_id: str | None
    # As the stock `checkpoint` column has it: with the values that are short, and without `blobs`.
    document: dict[str, Any]
    metadata: dict[str, Any]
    blobs: dict[str, Blob]
    writes: list[Write]
    pack: "Pack | None" = None

    @property
    def open_deltas(self) -> set[str]:
        """The delta channels that have no whole value here, and are rebuilt from the writes before."""
        short = self.document.get("channel_values") or {}
        counted = self.metadata.get("counters_since_delta_snapshot", ())
        return {name for name in counted if name not in self.blobs and short.get(name) is None}

    def decoded(self, serde: SerializerProtocol, thread_id: str) -> CheckpointTuple:
        def config(checkpoint_id: str) -> RunnableConfig:
            place = {"thread_id": thread_id, "checkpoint_ns": self.key.ns, "checkpoint_id": checkpoint_id}
            return {"configurable": place}

        apart = {name: blob.decoded(serde) for name, blob in self.blobs.items()}
        values = {**(self.document.get("channel_values") or {}), **apart}
        return CheckpointTuple(
            config(self.key.checkpoint_id),
            cast(Checkpoint, {**self.document, "channel_values": values}),
            cast(CheckpointMetadata, self.metadata),
            config(self.parent_id) if self.parent_id else None,
            [each.decoded(serde) for each in self.writes],
        )

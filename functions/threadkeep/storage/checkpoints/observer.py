"""What a checkpointer shows to the index of messages, so that indexing needs no query."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from langgraph.checkpoint.base import ChannelVersions, Checkpoint, CheckpointTuple, DeltaChannelHistory


class Observer(Protocol):
    """Is shown what the root graph loads and stores, as objects. It must be quick, and must not raise."""

    def loaded(self, saved: CheckpointTuple, newest_id: str) -> None: ...
    def rebuilt(self, checkpoint_id: str, histories: Mapping[str, DeltaChannelHistory]) -> None: ...
    def wrote(self, checkpoint_id: str, task: tuple[str, str], writes: Sequence[tuple[str, Any]]) -> None: ...
    def saved(
        self, parent_id: str | None, checkpoint: Checkpoint, source: str, changed: ChannelVersions
    ) -> None: ...

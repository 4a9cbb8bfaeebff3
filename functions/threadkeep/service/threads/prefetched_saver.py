"""A checkpointer for reading a page, whose checkpoints were loaded together."""

from collections.abc import Sequence

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from threadkeep.storage.checkpoints.loaded import LoadedCheckpoints
from threadkeep.storage.checkpoints.stored import Key
from threadkeep.storage.database import Database
from threadkeep.storage.saver import ThreadSaver


class PrefetchedSaver(ThreadSaver):
    """Gives the checkpoints that it holds as often as they are asked for, and loads any other."""

    def __init__(self, db: Database, thread_key: str) -> None:
        super().__init__(db, thread_key)
        # By namespace and id, with no id for the head. Shared with the copies that LangGraph makes.
        self._held: dict[tuple[str, str | None], LoadedCheckpoints] = {}

    def hold(self, found: LoadedCheckpoints, *, is_head: bool = False) -> None:
        """In place of what it held. `found` must have the history of its checkpoints' delta channels."""
        self._held.clear()
        self._held.update({(key.ns, key.checkpoint_id): found for key in found.asked})
        if is_head:
            self._held["", None] = found

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = super().get_tuple(config)
        if saved:
            # LangGraph changes these as it reads, and the row may serve again.
            saved.checkpoint["channel_versions"] = saved.checkpoint["channel_versions"].copy()
            seen = saved.checkpoint["versions_seen"]
            saved.checkpoint["versions_seen"] = {node: versions.copy() for node, versions in seen.items()}
        return saved

    def _has_rows_for(self, config: RunnableConfig) -> bool:
        wanted = config["configurable"]
        return (wanted.get("checkpoint_ns", ""), wanted.get("checkpoint_id")) in self._held

    def _find(self, ns: str, checkpoint_id: str | None) -> tuple[LoadedCheckpoints, Sequence[str]]:
        if (found := self._held.get((ns, checkpoint_id))) is None:
            return super()._find(ns, checkpoint_id)
        return (found.narrowed(Key(self.thread_key, ns, checkpoint_id)) if checkpoint_id else found), []

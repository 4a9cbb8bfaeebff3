"""Makes checkpoints of the rows that a statement of `storage/head.py` has found."""

import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from langgraph.checkpoint.base import DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol

from threadkeep.errors import Conflict
from threadkeep.storage import head
from threadkeep.storage.database import Database, Row
from threadkeep.storage.stored_checkpoint import Blob, Key, StoredCheckpoint, Write, in_order

if TYPE_CHECKING:
    from threadkeep.storage.compact.packs import Pack

# Each row of the stock format brings a whole state.
_PAGE = 16
# A few bytes of a compact row can unpack to a whole state.
_MOST_UNPACKED_BYTES = 32 * 1024 * 1024


class LoadedCheckpoints:
    """Each is rebuilt only when it is wanted. The compact format is imported only for a row that has it."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows = {Key(row["thread_key"], row["ns"], row["checkpoint_id"]): row for row in rows}
        # Those that the statement asked for. The other rows only serve to rebuild them.
        self.asked = [key for key, row in self._rows.items() if row["metadata"] is not None]
        self._packs: dict[Key, Pack] = {}
        # Only a checkpoint's first child can hold its writes.
        self._first_child: dict[Key, Key] = {}
        for key in sorted(self._rows, reverse=True):
            if self._rows[key]["packed"] is not None:
                self._first_child[Key(key.thread_key, key.ns, self._rows[key]["parent_id"])] = key

    def narrowed(self, key: Key) -> "LoadedCheckpoints":
        """As if only that one had been asked for. What either has unpacked serves the other."""
        one = copy.copy(self)
        one.asked = [key]
        return one

    def __getitem__(self, key: Key) -> StoredCheckpoint:
        row = self._rows[key]
        own = (each.weight - (each.base.weight if each.base else 0) for each in self._packs.values())
        if sum(own) > _MOST_UNPACKED_BYTES:
            self._packs.clear()
        with _intact():
            document, blobs, pack = self._state(key)
            return StoredCheckpoint(
                key, row["parent_id"], document, row["metadata"], blobs, self._writes(key), pack
            )

    def history(self, key: Key, channel: str, serde: SerializerProtocol) -> DeltaChannelHistory:
        """The last whole value of a delta channel before that checkpoint, and the writes since."""
        steps, blobs, short = [], dict[str, Blob](), None
        with _intact():
            while channel not in blobs and short is None:
                key = Key(key.thread_key, key.ns, self._rows[key]["parent_id"])
                if key not in self._rows:
                    break
                steps.append(self._writes(key, channel))
                if self._rows[key]["checkpoint"]:
                    document, blobs, _ = self._state(key)
                    short = (document.get("channel_values") or {}).get(channel)
        history: DeltaChannelHistory = {
            "writes": [each.decoded(serde) for step in steps[::-1] for each in step]
        }
        if channel in blobs or short is not None:
            history["seed"] = blobs[channel].decoded(serde) if channel in blobs else short
        return history

    def _state(self, key: Key) -> tuple[dict[str, Any], dict[str, Blob], "Pack | None"]:
        row = self._rows[key]
        if row["packed"] is None:
            if "channel_versions" not in row["checkpoint"]:
                raise ValueError("a compact row was copied without its pack")
            blobs = {
                name.decode(): Blob(kind.decode(), data or b"") for name, kind, data in row["blobs"] or ()
            }
            return row["checkpoint"], blobs, None
        from threadkeep.storage.compact import rows

        pack = self._pack(key)
        return rows.document_of(pack, row["checkpoint"]), rows.blobs_of(pack), pack

    def _writes(self, key: Key, channel: str | None = None) -> list[Write]:
        row = self._rows[key]
        writes = [
            Write(*key, task.decode(), path.decode(), int(idx), name.decode(), kind.decode(), blob)
            for task, path, idx, name, kind, blob in row["writes"] or ()
        ]
        if row["packed"] is not None:
            from threadkeep.storage.compact import rows

            writes = [rows.unpacked_write(each, self._pack(key)) for each in writes]
            if child := self._first_child.get(key):
                # A replay may have added a row with the same task and index. The first write is the one that counts.
                first = {(task, idx) for (task, _, idx, _), _ in self._pack(child).writes}
                writes = [each for each in writes if (each.task_id, each.idx) not in first]
                writes += rows.writes_of(self._pack(child), key, channel)
        return in_order(each for each in writes if channel in (None, each.channel))

    def _pack(self, key: Key) -> "Pack":
        if key not in self._packs:
            from threadkeep.storage.compact.packs import unpack

            chain: list[Key] = []
            at: Key | None = key
            while at and at not in self._packs:
                chain.append(at)
                row = self._rows[at]
                base = json.loads(row["base"]) if row["base"] else (at.ns, row["parent_id"])
                at = base and Key(at.thread_key, *base)
            pack = self._packs[at] if at else None
            for each in reversed(chain):
                pack = self._packs[each] = unpack(each[1:], pack, self._rows[each]["packed"])
        return self._packs[key]


def each_of(db: Database, keys: Sequence[Key]) -> Iterator[StoredCheckpoint]:
    """In the order of `keys`, but for any that has gone."""
    for start in range(0, len(keys), _PAGE):
        page = keys[start : start + _PAGE]
        found = LoadedCheckpoints(db.batch(head.load_listed(page))[0])
        yield from (found[key] for key in page if key in found.asked)


@contextmanager
def _intact() -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError) as error:
        raise Conflict(
            "This checkpoint is stored as changes to earlier ones, and one of those is missing or damaged. "
            "Restore the thread from a backup, or delete it.",
            code="checkpoint_damaged",
        ) from error

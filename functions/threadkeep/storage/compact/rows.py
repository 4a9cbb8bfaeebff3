"""How a pack stands for a checkpoint, in a row of `checkpoints`.

The pack holds the checkpoint's document and blobs. It also holds the writes that led to it, which belong to its parent,
if it is the next row after that parent. `metadata` leaves to the pack the labels that every row would repeat. The
`checkpoint` column keeps only what queries need, and leaves out what is empty:

    channel_values  the short values
    deltas          each delta channel that has no whole value here, and whether it has ever been written
    base            the namespace and id of the pack's base, or null for none. Left out, it is the parent, and this is
                    the next row after it

It has no `v` and no `channel_versions`, so a stock reader fails on it and does not take the thread for an empty one.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from threadkeep.storage.checkpoints.stored import PACKED_LABELS, Blob, Key, StoredCheckpoint, Write
from threadkeep.storage.compact import bases, packs
from threadkeep.storage.compact.packs import Labelled, Pack
from threadkeep.storage.database import to_json

# The `type` of a row of `checkpoint_writes` that is a pack, made from that of its checkpoint.
PACKED = "packed"
# No channel has this name: Postgres could not store it.
_DOCUMENT = "\0"
_SHORTEST_PACKED_WRITE = 2048


class Columns(NamedTuple):
    checkpoint: dict[str, Any]
    metadata: dict[str, Any]
    packed: bytes


def to_row(
    new: StoredCheckpoint, parent: Pack | None, enclosing: Pack | None, led_here: Sequence[Write] | None
) -> tuple[Columns, Pack]:
    """`led_here` is None unless this is the next row after its parent's."""
    document = {name: value for name, value in new.document.items() if name != "id"}
    labels = {name: value for name, value in new.metadata.items() if name in PACKED_LABELS}
    metadata = {name: value for name, value in new.metadata.items() if name not in labels}
    if labels.get("parents"):
        metadata["parents"] = labels.pop("parents")
    values = {_DOCUMENT: Blob("json", to_json([document, labels]).encode()), **new.blobs}
    base, number = bases.base_for(parent, enclosing, sum(len(each.data) for each in values.values()))
    stored, pack = packs.pack(new.key[1:], base, number, values, [*map(_labelled, led_here or ())])
    short = {name: value for name, value in document.get("channel_values", {}).items() if value is not None}
    deltas = {name: name in document["channel_versions"] for name in new.open_deltas}
    column: dict[str, Any] = {
        name: each for name, each in (("channel_values", short), ("deltas", deltas)) if each
    }
    if base is None or base is not parent or led_here is None:
        column["base"] = base and base.place
    return Columns(column, metadata, stored), pack


def document_and_labels(pack: Pack) -> tuple[dict[str, Any], dict[str, Any]]:
    document, labels = json.loads(bytes(pack.values[_DOCUMENT].data))
    return {**document, "id": pack.place[1]}, labels


def blobs_of(pack: Pack) -> dict[str, Blob]:
    return {name: blob for name, blob in pack.values.items() if name != _DOCUMENT}


def writes_of(pack: Pack, key: Key, channel: str | None) -> list[Write]:
    """As writes on the checkpoint `key`: all of them, or those of one channel."""
    return [
        Write(*key, task_id, path, idx, name, blob.type, bytes(blob.data))
        for (task_id, path, idx, name), blob in pack.writes
        if channel in (None, name)
    ]


def packed_write(write: Write, checkpoint: Pack) -> Write:
    """For one that needs a row of its own. Queries read the marks, so those stay as they are."""
    if write.idx < 0 or len(write.blob) < _SHORTEST_PACKED_WRITE:
        return write
    stored, _ = packs.pack(checkpoint.place, checkpoint, 0, {}, [_labelled(write)])
    return write._replace(type=PACKED, blob=stored)


def unpacked_write(write: Write, checkpoint: Pack) -> Write:
    if write.type != PACKED:
        return write
    return writes_of(packs.unpack(checkpoint.place, checkpoint, write.blob), write.key, None)[0]


def _labelled(write: Write) -> Labelled:
    return Labelled((write.task_id, write.task_path, write.idx, write.channel), Blob(write.type, write.blob))

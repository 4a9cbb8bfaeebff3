"""Adds a caller's own keys to the metadata of a stored checkpoint."""

from typing import Any

from threadkeep.engine.run_config import OF_CHECKPOINTS
from threadkeep.errors import Invalid, NotFound
from threadkeep.service.policies import metadata_limit
from threadkeep.service.policies.config_policy import admitted
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState
from threadkeep.storage.checkpoints.loaded import each_of
from threadkeep.storage.checkpoints.stored import Key
from threadkeep.storage.database import Statement, to_json

# Beside the reserved keys of any metadata. Old checkpoints have `writes`, and `user_id` is always the caller's.
_FIXED = (*OF_CHECKPOINTS, "writes", "user_id")

_WHERE = (
    "WHERE thread_id = %(key)s AND checkpoint_ns = %(checkpoint_ns)s AND checkpoint_id = %(checkpoint_id)s"
)
_MERGE = f"UPDATE checkpoints SET metadata = metadata || %(added)s::jsonb {_WHERE}"

# For the export, on `threads t`: each set of a caller's own keys that its checkpoints have.
EXPORTED = f"""ARRAY(
    SELECT DISTINCT own FROM checkpoints, LATERAL (
        SELECT metadata - '{{{",".join(_FIXED)},thread_id,run_id,graph_id,assistant_id}}'::text[] AS own
    ) _ WHERE checkpoints.thread_id = t.thread_key AND own <> '{{}}' ORDER BY own
)"""


def merge(state: ThreadState, place: CheckpointAddress, metadata: dict[str, Any]) -> None:
    """A key that is not the caller's to change may be sent back as it was read."""
    db, located = state.engine.db, state.locate(place)
    params = {**located.coordinates, "key": state.thread.key} if located else {}
    keys = [Key(params["key"], params["checkpoint_ns"], params["checkpoint_id"])] if located else []
    # A compact row's `metadata` column lacks some of the keys.
    stored = next(each_of(db, keys), None)
    if stored is None:
        raise NotFound(
            "This thread has no checkpoint yet. Update the thread's own metadata.",
            code="checkpoint_not_found",
        )
    own = {name: value for name, value in admitted(metadata, "metadata").items() if name not in _FIXED}
    for name in sorted(metadata.keys() - own.keys()):
        if name not in stored.metadata or stored.metadata[name] != metadata[name]:
            raise Invalid(
                f"`metadata`: the key {name[:100]!a} is LangGraph's or Threadkeep's, and cannot be changed.",
                code="reserved_key",
            )
    row = Statement(f"checkpoints {_WHERE}", params)
    metadata_limit.merging(db, row, own, Statement(_MERGE, {**params, "added": to_json(own)}))

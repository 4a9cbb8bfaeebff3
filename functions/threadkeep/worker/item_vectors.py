"""Has the worker embed the Store items that lack vectors for today's `store.index`. It imports no graph."""

from threadkeep.graphs.storage_keys import store_keys
from threadkeep.jobs import kinds, queue
from threadkeep.jobs.backend import Backend
from threadkeep.storage.database import Statement
from threadkeep.storage.store_items import PROJECT_ITEM

# Two ranges, since `<>` cannot use an index. An item's old vectors count for nothing even before this.
_OUTDATE = f"""
UPDATE threadkeep.store_index SET unembedded_since = now() WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM threadkeep.store_index
    WHERE unembedded_since IS NULL AND fields <> '{{}}' AND {PROJECT_ITEM}
        AND (embedded_by < %(name)s OR embedded_by > %(name)s) LIMIT %(limit)s FOR NO KEY UPDATE SKIP LOCKED
)) RETURNING 1
"""
_IF_DUE = f"""
SELECT '{kinds.EMBEDDING}', '', NULL, '{{}}'::jsonb
WHERE EXISTS (SELECT FROM threadkeep.store_index WHERE unembedded_since <= now() AND {PROJECT_ITEM})
"""


def stage(backend: Backend, limit: int) -> int:
    """Returns how many items it found with the vectors of another index. The worker takes those too."""
    index = store_keys(backend.settings).index
    outdated, *jobs = backend.db.batch(
        Statement(_OUTDATE, {"name": index.name if index else "", "limit": limit}),
        *([queue.enqueue(kinds.EMBEDDING, Statement(_IF_DUE))] if index else []),
    )
    if any(jobs):
        backend.waker.wake(kinds.wake_up(kinds.EMBEDDING, kinds.EMBEDDING, ""))
    return len(outdated)

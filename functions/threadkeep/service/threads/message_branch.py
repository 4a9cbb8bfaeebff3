"""Finds a branch of a thread that holds a given message."""

import time

from threadkeep.engine.engine import Engine
from threadkeep.errors import NotFound
from threadkeep.runs.threads import Thread
from threadkeep.service.threads import transcript
from threadkeep.service.threads.transcript import Position

_PAGE = 500
_SECONDS = 15

# The ends of the old branches that could have it, and then the checkpoint that first held it, in case its graph has
# dropped it since. Of a message that is not indexed, nothing is known.
_PLACES = """
WITH steps AS (
    SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints WHERE thread_id = %(key)s AND checkpoint_ns = ''
), first AS (
    SELECT min(checkpoint_id) FROM threadkeep.messages WHERE thread_key = %(key)s AND message_id = %(message_id)s
)
(SELECT checkpoint_id FROM steps s
    WHERE NOT EXISTS (SELECT FROM steps WHERE parent_checkpoint_id = s.checkpoint_id)
        AND checkpoint_id >= coalesce((TABLE first), '') AND checkpoint_id < (SELECT max(checkpoint_id) FROM steps)
    ORDER BY checkpoint_id LIMIT 50)
UNION ALL
(SELECT checkpoint_id FROM steps WHERE checkpoint_id = (TABLE first))
"""


def branch_with(engine: Engine, thread: Thread, message_id: str) -> str | None:
    """The checkpoint that ends such a branch, or None if the current branch has the message."""
    until = time.monotonic() + _SECONDS
    if _holds(engine, thread, None, message_id):
        return None
    for row in engine.db.rows(_PLACES, key=thread.key, message_id=message_id):
        if time.monotonic() > until:
            break
        end, _ = transcript.end_of(engine, thread, row["checkpoint_id"])
        if _holds(engine, thread, end, message_id):
            return end.checkpoint_id
    raise NotFound(
        "No stored branch of this thread was found to have this message.", code="message_not_found"
    )


def _holds(engine: Engine, thread: Thread, before: Position | None, message_id: str) -> bool:
    while True:
        messages, before = transcript.page(engine, thread, _PAGE, before)
        if any(each.id == message_id for each in messages):
            return True
        if before is None:
            return False

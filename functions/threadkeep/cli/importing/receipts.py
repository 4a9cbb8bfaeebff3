"""A receipt says what the last import wrote, so that the next can tell which side has changed since.

It is a row of the Store that no namespace reaches. It holds digests, ids and times, and outlives what it describes:
that is how a thread or an item that was deleted here stays deleted.
"""

from typing import Any

from threadkeep.storage.database import Statement, to_json
from threadkeep.storage.scoping import IMPORTS
from threadkeep.text import digest

_WRITE = """
INSERT INTO store (prefix, key, value) VALUES (%(prefix)s, %(key)s, %(value)s)
ON CONFLICT (prefix, key) DO UPDATE SET value = excluded.value, updated_at = now()
"""


def of_thread(source_id: str) -> str:
    """The prefix for a thread of the source. Its receipts are keyed by the thread key that each import gave it."""
    return f"{IMPORTS}.{digest('import', source_id)}"


def of_item(prefix: str, key: str) -> str:
    """A prefix for each, with an empty key. On a young table, the planner finds a row by its prefix alone."""
    return f"{IMPORTS}.{digest('item', prefix, key)}"


def writing(prefix: str, key: str, receipt: dict[str, Any]) -> Statement:
    return Statement(_WRITE, {"prefix": prefix, "key": key, "value": to_json(receipt)})

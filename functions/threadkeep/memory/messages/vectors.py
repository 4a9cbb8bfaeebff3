"""Gives messages their vectors, in the background: a turn does not wait for them."""

from langchain_core.embeddings import Embeddings

from threadkeep.storage.database import Database, Statement
from threadkeep.storage.store_items import Entry, embed_what_can_be

WAITING = "EXISTS (SELECT FROM threadkeep.message_vectors WHERE unembedded_since IS NOT NULL)"

# Taking a message sends it to the back of the line, so one that always fails cannot hold up the rest.
_TAKE = """
UPDATE threadkeep.message_vectors v SET unembedded_since = now() + interval '1 minute'
FROM threadkeep.messages m WHERE m.id = v.id AND v.id IN (
    SELECT id FROM threadkeep.message_vectors WHERE unembedded_since IS NOT NULL
    ORDER BY unembedded_since LIMIT %(limit)s FOR NO KEY UPDATE SKIP LOCKED
)
RETURNING v.id, content
"""
_STORE = """
UPDATE threadkeep.message_vectors SET embedding = %(vector)s::real[], unembedded_since = NULL WHERE id = %(id)s
"""


def fill_message_vectors(db: Database, embedder: Embeddings, limit: int = 32) -> int:
    """Embeds some of the messages that wait for it, and returns how many."""
    rows = db.rows(_TAKE, limit=limit)
    entries = [Entry("", "", {"content": row["content"]}, ["content"], index="messages") for row in rows]
    embed_what_can_be(embedder, entries)
    statements = [
        Statement(_STORE, {**row, "vector": entry.vectors["content"]})
        for entry, row in zip(entries, rows, strict=True)
        if entry.vectors
    ]
    if statements:
        db.batch(*statements)
    return len(statements)

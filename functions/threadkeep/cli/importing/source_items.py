"""Reads the source's Store items, a bounded batch at a time."""

from collections.abc import Iterator

from threadkeep.cli.importing.source import Source
from threadkeep.storage.database import Row
from threadkeep.storage.store import MAX_VALUE_BYTES

BATCH_ITEMS, BATCH_BYTES = 100, 4 * 1024 * 1024

# The first item comes whatever its size, but without its value if that is over the limit.
_BATCH = f"""
SELECT prefix, key, CASE WHEN size <= {MAX_VALUE_BYTES} THEN value::text END AS value,
    coalesce(created_at, 'epoch') AS created_at, coalesce(updated_at, created_at, 'epoch') AS updated_at,
    {{expiry}}, {{indexed}} AS indexed
FROM (
    SELECT *, sum(size) OVER (ORDER BY prefix, key) - size AS bytes_before FROM (
        SELECT *, octet_length(value::text) AS size FROM store
        WHERE %(prefix)s::text IS NULL OR (prefix, key) > (%(prefix)s, %(key)s)
        ORDER BY prefix, key LIMIT {BATCH_ITEMS}
    ) page
) s WHERE bytes_before < {BATCH_BYTES} ORDER BY prefix, key
"""
# Where the others have vectors, an item with none was stored with `index=False`.
_INDEXED = "EXISTS (SELECT FROM store_vectors WHERE prefix = s.prefix AND key = s.key)"
# The source may be this very database, where our own vectors say nothing of its index.
_ANY_VECTOR = (
    "SELECT true FROM store_vectors WHERE prefix !~ '^(users|tenants|memories)[.][0-9a-f]{32}' LIMIT 1"
)


def count(source: Source) -> int:
    with source.snapshot():
        return int(source.rows("SELECT count(*) FROM store")[0]["count"])


def batches(source: Source) -> Iterator[list[Row]]:
    with source.snapshot():
        has_vectors = source.has("store_vectors.key") and source.rows(_ANY_VECTOR)
    has_ttl = source.has("store.expires_at")
    sql = _BATCH.format(
        expiry="expires_at, ttl_minutes AS ttl" if has_ttl else "NULL AS expires_at, NULL AS ttl",
        indexed=_INDEXED if has_vectors else "true",
    )
    last: Row = {"prefix": None, "key": None}
    while True:
        with source.snapshot():
            rows = source.rows(sql, prefix=last["prefix"], key=last["key"])
        if not rows:
            return
        yield rows
        last = rows[-1]

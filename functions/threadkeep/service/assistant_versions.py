"""The versions of an assistant. A trigger on its table keeps the one that a write replaces, and numbers the new."""

from typing import Any
from uuid import uuid4

from threadkeep.errors import NotFound
from threadkeep.identity import Caller
from threadkeep.service.assistants import Assistant
from threadkeep.storage import metadata_filter, page_bytes
from threadkeep.storage.database import Database, Refused, Statement, to_json
from threadkeep.storage.metadata_filter import MetadataFilter

_MINE = "tenant_key = %(tenant)s AND assistant_id = %(id)s"
_SETTINGS = "version, graph_id, name, description, config, context, metadata"
_KEPT = f"FROM threadkeep.assistant_versions WHERE {_MINE}"
# The latest is given as a parameter, since a graph's own assistant has no row.
_ALL = f"""
SELECT {_SETTINGS}, created_at {_KEPT}
UNION ALL
SELECT {_SETTINGS}, %(updated_at)s FROM jsonb_populate_record(NULL::threadkeep.assistants, %(latest)s)
WHERE version NOT IN (SELECT version {_KEPT})
"""
_LOCK = f"SELECT FROM threadkeep.assistants WHERE {_MINE} FOR NO KEY UPDATE"
_EXISTS = f"SELECT threadkeep.require(EXISTS (SELECT {_KEPT} AND version = %(version)s), 'missing')"
_RESTORE = f"""
UPDATE threadkeep.assistants
SET ({_SETTINGS}) = (SELECT {_SETTINGS} {_KEPT} AND version = %(version)s),
    updated_at = now(), change_token = %(token)s, restore_token = %(token)s
WHERE {_MINE} AND change_token <> %(token)s
"""


def page(
    db: Database,
    caller: Caller,
    latest: Assistant,
    *,
    metadata: dict[str, Any],
    limit: int,
    offset: int,
    allowed: MetadataFilter | None = None,
) -> list[Assistant]:
    """Highest number first. Each has the time when it was made."""
    condition = metadata_filter.condition(allowed)
    found = f"SELECT * FROM ({_ALL}) versions WHERE metadata @> %(metadata)s::jsonb AND {condition.sql}"
    rows = db.rows(
        page_bytes.limited(f"{found} ORDER BY version DESC LIMIT {limit:d} OFFSET {offset:d}"),
        **condition.params,
        tenant=caller.tenant_key,
        id=latest.assistant_id,
        latest=to_json({name: getattr(latest, name) for name in _SETTINGS.split(", ")}),
        updated_at=latest.updated_at,
        metadata=to_json(metadata),
    )
    return [
        Assistant(latest.assistant_id, **row, updated_at=row["created_at"]) for row in page_bytes.whole(rows)
    ]


def restore(db: Database, caller: Caller, latest: Assistant, version: int) -> None:
    """Makes that version the latest, under its own number."""
    if version == latest.version:
        return
    params = {
        "tenant": caller.tenant_key,
        "id": latest.assistant_id,
        "version": version,
        "token": str(uuid4()),
    }
    try:
        db.batch(*(Statement(sql, params) for sql in (_LOCK, _EXISTS, _RESTORE)))
    except Refused:
        raise NotFound(
            f"This assistant has no version {version}. `get_versions` lists those that it has.",
            code="version_not_found",
        ) from None

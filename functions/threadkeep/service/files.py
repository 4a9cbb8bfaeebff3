"""Makes, deletes and refers to a caller's files."""

import unicodedata
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from threadkeep.errors import TooMany
from threadkeep.files import limits, objects, records
from threadkeep.files.attachments import seal
from threadkeep.files.records import FileRecord
from threadkeep.files.references import PREFIX
from threadkeep.identity import Caller
from threadkeep.jobs.backend import Backend
from threadkeep.runs import users
from threadkeep.runs.thread_files import delete_with_files
from threadkeep.storage.database import Refused, Statement

_HAS_ROOM = """
SELECT threadkeep.require(%(most)s = 0 OR count(*) < %(most)s, 'full')
FROM threadkeep.files WHERE owner = %(owner)s AND file_id <> %(id)s
"""
_CREATE = f"""
INSERT INTO threadkeep.files (file_id, owner, content_type, size, filename)
VALUES (%(id)s, %(owner)s, %(content_type)s, %(size)s, %(filename)s)
ON CONFLICT (file_id) DO UPDATE SET size = files.size RETURNING {records.COLUMNS}
"""
_DELETE = "DELETE FROM threadkeep.files WHERE file_id = %(id)s"


def create(
    backend: Backend, caller: Caller, content_type: str, size: int, filename: str | None
) -> FileRecord:
    settings = backend.settings
    objects.object_store(settings)
    content_type = limits.standard_type(content_type)
    limits.check_declared(settings, content_type, size)
    params = {
        "id": PREFIX + uuid4().hex,
        "owner": caller.owner,
        "content_type": content_type,
        "size": size,
        "filename": _safe_name(filename or "", content_type),
        "most": settings.files_per_user,
    }
    try:
        *_, [row] = backend.db.batch(
            users.noting(caller), Statement(_HAS_ROOM, params), Statement(_CREATE, params)
        )
    except Refused:
        raise TooMany(
            f"You have {settings.files_per_user:,} files, which is the limit. Delete some, or their threads.",
            code="file_quota_reached",
        ) from None
    return FileRecord(**row)


def delete(backend: Backend, caller: Caller, file_id: str) -> None:
    file = records.find(backend.db, caller.owner, file_id)
    delete_with_files(backend, Statement(_DELETE, {"id": file.id}))


def message_content(backend: Backend, caller: Caller, text: str, ids: Sequence[str]) -> list[dict[str, Any]]:
    """The files come first, which is the order that models read best."""
    files = [records.find(backend.db, caller.owner, each) for each in dict.fromkeys(ids)]
    # Only a sealed file is sure of its type and name.
    references = [seal(backend, each).reference for each in files]
    return [*references, *([{"type": "text", "text": text}] if text.strip() else [])]


def _safe_name(given: str, content_type: str) -> str:
    """With no folder and no invisible character, and ending as its type does: a saved `x.html` would open as a page."""
    name = given.replace("\\", "/").rpartition("/")[2]
    name = (
        "".join(each for each in name if not unicodedata.category(each).startswith("C")).strip(" .") or "file"
    )
    extension = limits.FORMATS[content_type].extension
    return name if name.lower().replace(".jpeg", ".jpg").endswith(extension) else name + extension

"""The files table."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from threadkeep.errors import NotFound
from threadkeep.files.references import is_file_id
from threadkeep.storage.database import Database

COLUMNS = "file_id AS id, content_type, size, filename, sealed, created_at"


@dataclass(frozen=True)
class FileRecord:
    id: str
    content_type: str
    size: int
    filename: str
    sealed: bool
    created_at: datetime

    @property
    def reference(self) -> dict[str, Any]:
        """Also a photo is a `file`: LangChain's converters raise for an `image` that has only an id."""
        return {"type": "file", "file_id": self.id, "mime_type": self.content_type, "filename": self.filename}


def missing(file_id: str) -> NotFound:
    return NotFound(
        f"You have no file {file_id[:50]!r}. A file goes with its last thread, or after a day if it has none.",
        code="file_not_found",
        file_id=file_id if is_file_id(file_id) else None,
    )


def find(db: Database, owner: str, file_id: str) -> FileRecord:
    query = f"SELECT {COLUMNS} FROM threadkeep.files WHERE file_id = %(id)s AND owner = %(owner)s"
    if not (row := is_file_id(file_id) and db.row(query, id=file_id, owner=owner)):
        raise missing(file_id)
    return FileRecord(**row)

"""Where the bytes are. A client can write only below `uploads/`, and models and downloads read only `files/`."""

from typing import Protocol
from urllib.parse import quote

from threadkeep.aws.bucket import Bucket
from threadkeep.errors import Invalid
from threadkeep.files.folder import Folder
from threadkeep.files.records import FileRecord
from threadkeep.settings import PREFIX, Settings

URL_SECONDS = 900


class ObjectStore(Protocol):
    def upload_url(self, key: str, content_type: str, size: int, seconds: int) -> str:
        """For a PUT of exactly that type and size. It may be relative to the API."""

    def download_url(self, key: str, content_type: str, disposition: str, seconds: int) -> str: ...

    def read(self, key: str, limit: int) -> bytes | None:
        """At most `limit` bytes; None if there is no such object."""

    def create(self, key: str, data: bytes, content_type: str) -> None:
        """An object that exists already is left as it is."""

    def delete(self, keys: list[str]) -> None: ...


def object_store(settings: Settings) -> ObjectStore:
    if settings.files_bucket:
        return Bucket(settings.files_bucket)
    if settings.files_folder:
        return Folder(settings.files_folder)
    raise Invalid(f"This deployment takes no files. Deploy it with {PREFIX}FILES=true.", code="unsupported")


def upload_key(file_id: str) -> str:
    return f"uploads/{file_id}"


def sealed_key(file_id: str) -> str:
    return f"files/{file_id}"


def upload_url(settings: Settings, file: FileRecord) -> str:
    return object_store(settings).upload_url(upload_key(file.id), file.content_type, file.size, URL_SECONDS)


def download_url(settings: Settings, file: FileRecord) -> str | None:
    """None until its bytes have been checked."""
    if not (file.sealed and settings.takes_files):
        return None
    disposition = f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}"
    return object_store(settings).download_url(
        sealed_key(file.id), file.content_type, disposition, URL_SECONDS
    )

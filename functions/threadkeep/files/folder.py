"""A folder in place of S3, for `dev` and for tests. `http.files.folder` answers its signed URLs."""

import os
import secrets
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import jwt

from threadkeep.errors import Forbidden

ROUTE = "/file-folder/"
_SECRET = "signing-secret"


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def upload_url(self, key: str, content_type: str, size: int, seconds: int) -> str:
        return self._signed(seconds, method="PUT", key=key, content_type=content_type, size=size)

    def download_url(self, key: str, content_type: str, disposition: str, seconds: int) -> str:
        return self._signed(
            seconds, method="GET", key=key, content_type=content_type, disposition=disposition
        )

    def grant(self, method: str, path: str) -> dict[str, Any]:
        """What was signed into this URL."""
        with suppress(jwt.InvalidTokenError):
            claims: dict[str, Any] = jwt.decode(path.removeprefix(ROUTE), self._secret(), ["HS256"])
            if claims["method"] == method:
                return claims
        raise Forbidden("This address has expired, or was not signed for this request.")

    def read(self, key: str, limit: int = -1) -> bytes | None:
        with suppress(FileNotFoundError), (self._path / key).open("rb") as file:
            return file.read(limit)
        return None

    def create(self, key: str, data: bytes, content_type: str = "") -> None:
        target = self._path / key
        target.parent.mkdir(parents=True, exist_ok=True)
        # Linked into place whole, so that nobody reads half of it.
        with tempfile.NamedTemporaryFile(dir=target.parent) as draft, suppress(FileExistsError):
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, target)

    def replace(self, key: str, data: bytes) -> None:
        self.delete([key])
        self.create(key, data)

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            (self._path / key).unlink(missing_ok=True)

    def _signed(self, seconds: int, **claims: Any) -> str:
        return ROUTE + jwt.encode({**claims, "exp": int(time.time()) + seconds}, self._secret(), "HS256")

    def _secret(self) -> bytes:
        """Kept in the folder, so that a URL outlives a reload."""
        if not (self._path / _SECRET).exists():
            self.create(_SECRET, secrets.token_hex(32).encode())
        return (self._path / _SECRET).read_bytes()

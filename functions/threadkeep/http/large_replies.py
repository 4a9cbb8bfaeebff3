"""The ways to send a reply that is over Lambda's limit: compressed, in parts, or without its largest fields."""

import hashlib
import json
import re
import zlib
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import Headers, QueryParams
from starlette.responses import Response
from starlette.types import Scope

from threadkeep import reply_size
from threadkeep.errors import Conflict, Invalid
from threadkeep.graphs.client_json import as_text
from threadkeep.http import problems
from threadkeep.http.paging import make_cursor, read_cursor
from threadkeep.http.reply_guard import PART

# Any other POST is taken to have changed something, so a new route is safe until it is listed.
_READS_BY_POST = re.compile(r".*/(search|history|state/checkpoint|namespaces|versions)")
_WRITES_BY_GET = re.compile(r"/chat/ask")
_RUN_VALUES = re.compile(r".*/runs/(wait|[^/]+/join)")
_TURN = re.compile(r"/chat/runs/[^/]+")
_GZIP = re.compile(r"gzip(?!\s*;\s*q=0(?![.0]*[1-9]))")
_CHUNK_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Reply:
    """What a route has answered to the request in `scope`."""

    scope: Scope
    status: int
    headers: Headers
    body: bytes

    def part(self) -> Response | None:
        """The part that a read has asked for. Nothing is stored between two parts: each makes the reply again."""
        wanted = QueryParams(self.scope["query_string"]).get(PART)
        if wanted is None or not (self._is_read and self.status == 200 and self._is_json):
            return None
        version = hashlib.sha256(self.body).hexdigest()[:32]
        try:
            seen, start = (version, 0) if wanted == "first" else read_cursor(wanted, str, int)
        except Invalid:
            detail = f"`{PART}` must be `first`, or the `next` of the part before."
            return _refusal(Invalid(detail, code="invalid_cursor"))
        if seen != version:
            detail = f"The data has changed since the first part. Start again with `{PART}=first`."
            return _refusal(Conflict(detail, code="reply_changed"))
        text = self.body.decode()[start:]
        length = reply_size.PAGE_BYTES
        while (size := reply_size.of_json(text[:length])) > reply_size.PAGE_BYTES:
            length = int(min(length, len(text)) * 0.95 * reply_size.PAGE_BYTES / size)
        following = make_cursor(version, start + length) if length < len(text) else None
        return self._as(as_text({"text": text[:length], "next": following}).encode())

    def smaller(self) -> Response:
        """Only a plain read is refused. Whatever tells how a request or a run went keeps its status."""
        if compressed := self._compressed():
            return self._as(compressed, {"content-encoding": "gzip", "vary": "Accept-Encoding"})
        path = self.scope["path"]
        if self._is_read and self.status < 300 and not (_TURN.fullmatch(path) or _RUN_VALUES.fullmatch(path)):
            detail = (
                f"The reply has {len(self.body):,} bytes, which is more than Lambda can send at once. Ask for less, "
                f"or send this request again with `{PART}=first` in its query, and follow `next`."
            )
            return _refusal(Invalid(detail, code="reply_too_large"))
        document = json.loads(self.body) if self._is_json else None
        if not isinstance(document, dict):
            document = {"__root__": self.body.decode(errors="replace")}
        gives_values = self.status == 200 and _RUN_VALUES.fullmatch(path)
        body = as_text(_abridged_values(document) if gives_values else reply_size.abridged(document)).encode()
        if not reply_size.fits(body) or len(body) >= len(self.body):
            # Its bulk is in the names of its fields.
            body = as_text({"__omitted__" if gives_values else "omitted": ["__root__"]}).encode()
        return self._as(body, {} if self._is_json else {"content-type": "application/json"})

    @property
    def _is_read(self) -> bool:
        method, path = self.scope["method"], self.scope["path"]
        if method == "POST":
            return bool(_READS_BY_POST.fullmatch(path))
        return method == "GET" and not _WRITES_BY_GET.fullmatch(path)

    @property
    def _is_json(self) -> bool:
        return self.headers.get("content-type", "").startswith(("application/json", problems.MEDIA_TYPE))

    def _compressed(self) -> bytes | None:
        """None as soon as it is clear that gzip will not be enough."""
        if not _GZIP.search(Headers(scope=self.scope).get("accept-encoding", "")):
            return None
        compressor, packed = zlib.compressobj(3, wbits=zlib.MAX_WBITS + 16), b""
        for start in range(0, len(self.body), _CHUNK_BYTES):
            packed += compressor.compress(self.body[start : start + _CHUNK_BYTES])
            if not reply_size.fits(packed, binary=True):
                return None
        packed += compressor.flush()
        return packed if reply_size.fits(packed, binary=True) else None

    def _as(self, body: bytes, headers: dict[str, str] | None = None) -> Response:
        kept = {name: value for name, value in self.headers.items() if name != "content-length"}
        return Response(body, self.status, kept | (headers or {}))


def _refusal(error: Exception) -> Response:
    response = problems.response_for(error)
    response.headers["cache-control"] = "no-store"
    return response


def _abridged_values(values: dict[str, Any]) -> dict[str, Any]:
    """A key is left out, not emptied: an empty list would pass for the graph's own. A pause keeps its ids."""
    marks = {}
    if isinstance(pauses := values.get("__interrupt__"), list):
        marks["__interrupt__"] = [{"id": each["id"], "value": None} for each in pauses]
    omitted = reply_size.fields_to_omit(values, reply_size.PAGE_BYTES - reply_size.of_json(marks))
    kept = {name: value for name, value in values.items() if name not in omitted}
    return {**marks, **kept, "__omitted__": omitted}

"""The console as one document, with its script and styles inside, and a policy that allows only those."""

import base64
import gzip
import hashlib
import html
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response

from threadkeep.aws.bucket import Bucket
from threadkeep.http.console.modules import joined
from threadkeep.settings import Settings

WEB = Path(__file__).with_name("web")
# Later ones refine earlier ones.
_STYLES = (
    "base",
    "chat/chat",
    "chat/panels",
    "chat/memories",
    "chat/attachments",
    "approvals/approvals",
    "staff/staff",
)
_CLOSED = "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
HEADERS = {
    "content-security-policy": f"default-src 'none'; {_CLOSED}",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Page:
    def __init__(
        self, settings: Settings, entry: Path, facts: Mapping[str, Any], calls: Iterable[str] = ()
    ) -> None:
        """The script reads `facts`. `calls` are addresses on other hosts that it may fetch."""
        script, style = joined(entry), _style(*_STYLES)
        given = html.escape(json.dumps({"files": settings.takes_files, **facts}))
        self._body = _filled("index.html", script=script, style=style, facts=given)
        self._zipped = gzip.compress(self._body, 6, mtime=0)
        files = _file_hosts(settings)
        policy = (
            f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}",
            " ".join(["img-src 'self' data:", *files]),
            " ".join(["connect-src 'self'", *files, *map(origin_of, calls)]),
            f"{_CLOSED}; require-trusted-types-for 'script'; trusted-types 'none'",
        )
        self._headers = HEADERS | {
            "content-security-policy": "; ".join(policy),
            # Checked at each visit, so that a deploy shows at once.
            "cache-control": "private, no-cache",
            "etag": f'W/"{hashlib.sha256(self._body + repr(policy).encode()).hexdigest()[:32]}"',
            "vary": "accept-encoding",
        }

    def response(self, asked: Headers, *, store: bool = True) -> Response:
        headers = self._headers if store else self._headers | {"cache-control": "no-store"}
        if headers["etag"] in asked.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        if "gzip" in asked.get("accept-encoding", ""):
            return Response(self._zipped, 200, headers | {"content-encoding": "gzip"}, "text/html")
        return Response(self._body, 200, headers, "text/html")


def unavailable(reason: str) -> Response:
    """For a person, where there can be no console."""
    style = _style("base")
    policy = f"default-src 'none'; style-src {_hash(style)}; img-src data:; {_CLOSED}"
    body = _filled("unavailable.html", style=style, reason=html.escape(reason))
    return Response(body, 503, HEADERS | {"content-security-policy": policy}, "text/html")


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def _file_hosts(settings: Settings) -> list[str]:
    if not settings.files_bucket:
        return []
    # The host depends on the region, the partition and the bucket's name. Signing calls nothing.
    return [origin_of(Bucket(settings.files_bucket).upload_url("any", "image/png", 1, 1))]


def _style(*names: str) -> str:
    return "\n".join((WEB / f"{name}.css").read_text("utf-8") for name in names)


def _filled(name: str, **parts: str) -> bytes:
    icon = "data:image/svg+xml;base64," + base64.b64encode((WEB / "icon.svg").read_bytes()).decode()
    return Template((WEB / name).read_text("utf-8")).substitute(parts, icon=icon).encode()


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

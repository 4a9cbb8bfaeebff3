"""Answers the signed URLs of `FILES_FOLDER` as S3 answers its own. The signature is the only credential."""

from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from threadkeep.errors import Forbidden, NotFound, ThreadkeepError
from threadkeep.files.folder import Folder
from threadkeep.http import problems

_HEADERS = {
    "access-control-allow-origin": "*",
    "access-control-allow-methods": "GET, PUT",
    "access-control-allow-headers": "content-type",
    "cache-control": "private",
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
}


async def serve(path: Path, scope: Scope, receive: Receive, send: Send) -> None:
    try:
        response = await _answer(Folder(path), Request(scope, receive))
    except ClientDisconnect:
        return
    except ThreadkeepError as error:
        response = problems.response_for(error)
    response.headers.update(_HEADERS)
    await response(scope, receive, send)


async def _answer(folder: Folder, request: Request) -> Response:
    if request.method == "OPTIONS":
        return Response(status_code=204)
    grant = folder.grant(request.method, request.scope["path"])
    if request.method == "PUT":
        signed = {"content-type": grant["content_type"], "content-length": str(grant["size"])}
        # With a transfer encoding, the length would not bound the body.
        if not signed.items() <= dict(request.headers).items() or "transfer-encoding" in request.headers:
            raise Forbidden(f"This address takes exactly {grant['size']:,} bytes of {grant['content_type']}.")
        await run_in_threadpool(folder.replace, grant["key"], await request.body())
        return Response()
    if (data := await run_in_threadpool(folder.read, grant["key"])) is None:
        raise NotFound("This file has been deleted.", code="file_not_found")
    return Response(
        data, media_type=grant["content_type"], headers={"content-disposition": grant["disposition"]}
    )

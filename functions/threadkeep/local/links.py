"""`/links/*` in local mode, where there is no links function."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from threadkeep.channels import link_forms, link_pages

router = APIRouter()


@router.api_route("/links/{token:path}", methods=["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
async def link(token: str, request: Request) -> Response:
    body = b""
    async for chunk in request.stream():
        # Enough to be refused as too long.
        body += chunk if len(body) <= link_forms.MAX_BODY_BYTES else b""
    language = request.headers.get("accept-language", "")
    asked = link_pages.Request(request.method, token, request.url.query, language, body)
    page = await run_in_threadpool(link_pages.respond, request.app.state.engine.backend, asked)
    return Response(page.body, page.status, page.headers)

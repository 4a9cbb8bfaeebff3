"""The web console: its files, its token, and the button that runs the memory job."""

from dataclasses import replace
from pathlib import Path

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from threadkeep.jobs.backend import Backend
from threadkeep.local.environment import LocalEnvironment, is_direct
from threadkeep.local.tokens import mint, uses_identity_provider
from threadkeep.worker.sweep import stage_memories

USER = "dev"

_FOLDER = Path(__file__).with_suffix("")
# Not left to `mimetypes`, which follows the machine's settings: a browser refuses a module of the wrong type.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {file.name: file for file in _FOLDER.iterdir() if file.suffix in _TYPES}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def _from_the_console(request: Request) -> None:
    """A browser names the calling page in every POST, port included, and no page can change that."""
    headers = request.headers
    if not is_direct(headers) or headers.get("origin") != f"http://{headers['host']}":
        raise HTTPException(403, "The console works only at 127.0.0.1 or localhost, and from its own page.")


router = APIRouter()


@router.get("/")
def page() -> Response:
    return Response((_FOLDER / "index.html").read_bytes(), media_type="text/html", headers=_HEADERS)


@router.get("/console/{name}")
def static_file(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404, "The console has no such file.")
    file = _FILES[name]
    return Response(file.read_bytes(), media_type=_TYPES[file.suffix], headers=_HEADERS)


@router.post("/console/session", dependencies=[Depends(_from_the_console)])
def session(request: Request) -> JSONResponse:
    """`token` is null where tokens come from an identity provider, or the project checks them itself."""
    local: LocalEnvironment = request.app.state.local
    settings = local.settings
    own_sign_in = request.app.state.auth and request.app.state.api.own_sign_in
    from_elsewhere = uses_identity_provider(settings) or own_sign_in
    facts = {
        "token": None if from_elsewhere else mint(settings, local.folder, USER, days=1),
        "demo_model": local.demo_model,
        "shipped_agent": not settings.config,
        "real_transfers": bool(settings.transfer_url),
        "mailbox": local.mailbox is not None,
    }
    return JSONResponse(facts, headers=_HEADERS)


@router.post("/console/memory-job", dependencies=[Depends(_from_the_console)])
def run_memory_job(request: Request) -> JSONResponse:
    """The scheduled task, as if every thread had been quiet for long enough."""
    backend: Backend = request.app.state.engine.backend
    at_once = backend.settings.model_copy(update={"memory_idle_seconds": 0})
    return JSONResponse(stage_memories(replace(backend, settings=at_once)), headers=_HEADERS)

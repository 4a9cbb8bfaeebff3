"""The console in local mode: its page, its token, and the button that runs the memory job."""

from dataclasses import replace
from pathlib import Path

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from threadkeep.http.console.page import HEADERS, WEB, Page
from threadkeep.jobs.backend import Backend
from threadkeep.local.environment import LocalEnvironment, is_direct
from threadkeep.local.tokens import mint, uses_identity_provider
from threadkeep.memory.job_status import retry_now
from threadkeep.worker.sweep import stage_memories

USER = "dev"

_ENTRY = Path(__file__).with_suffix("") / "start.js"


def _from_the_console(request: Request) -> None:
    """A browser names the calling page in every POST, port included, and no page can change that."""
    headers = request.headers
    if not is_direct(headers) or headers.get("origin") != f"http://{headers['host']}":
        raise HTTPException(403, "The console works only at 127.0.0.1 or localhost, and from its own page.")


router = APIRouter()
# Left out where the console is set up to sign in with a provider, so that this can be tried before a deploy.
without_sign_in = APIRouter()


@router.get("/")
def page(request: Request) -> Response:
    return Page(request.app.state.local.settings, _ENTRY, {"base": ""}).response(request.headers)


@without_sign_in.get("/console")
def as_deployed() -> Response:
    """Mails point here. A browser keeps the fragment, which names the approval."""
    return RedirectResponse("/", headers=HEADERS)


@router.get("/console/api.js")
def client() -> Response:
    """For an adopter to copy. The page has it inside."""
    return Response((WEB / "api.js").read_bytes(), media_type="text/javascript", headers=HEADERS)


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
    return JSONResponse(facts, headers=HEADERS)


@router.post("/console/memory-job", dependencies=[Depends(_from_the_console)])
def run_memory_job(request: Request) -> JSONResponse:
    """The scheduled task, as if every thread had been quiet for long enough and every retry were due."""
    backend: Backend = request.app.state.engine.backend
    at_once = backend.settings.model_copy(update={"memory_idle_seconds": 0})
    retried = {"threads_retried": retry_now(backend.db)}
    return JSONResponse(stage_memories(replace(backend, settings=at_once)) | retried, headers=HEADERS)

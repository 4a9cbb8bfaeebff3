"""What `dev` allows a front end on this machine: CORS, and with `--no-auth`, requests that have no token."""

import re
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from threadkeep.engine.profile import Profile
from threadkeep.errors import Unauthenticated
from threadkeep.http.app import App
from threadkeep.http.auth import Verifier
from threadkeep.http.project.options import Cors
from threadkeep.http.sign_in import SIGNED_IN
from threadkeep.identity import Caller
from threadkeep.local.console import USER
from threadkeep.local.environment import is_direct
from threadkeep.settings import Settings

_LOOPBACK_ORIGIN = re.compile(r"https?://(127\.0\.0\.1|\[::1\]|localhost)(:\d+)?")


class LoopbackCors:
    """Answers for pages on this machine. A request from any other origin goes on untouched."""

    def __init__(self, app: ASGIApp) -> None:
        cors = Cors(allow_origin_regex=_LOOPBACK_ORIGIN, allow_credentials=True)
        self._app, self._with_cors = app, CORSMiddleware(app, **cors.arguments())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from_here = _LOOPBACK_ORIGIN.fullmatch(Headers(scope=scope).get("origin", ""))
        await (self._with_cors if from_here else self._app)(scope, receive, send)


def has_own_cors(api: App) -> bool:
    if not (front := api.front):
        return False
    middleware: list[object] = (
        [each.cls for each in front.web_app.app.user_middleware] if front.web_app else []
    )
    return bool(front.options.cors) or CORSMiddleware in middleware


class LocalUser:
    """Signs in whoever calls from this machine. Any other request needs a token, as it always does."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._verifier = app, Verifier(settings)
        tenant = USER if settings.tenant_claim else None
        self._user = Caller(USER, tenant, email=f"{USER}@example.com", operator=True)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _is_from_this_machine(Headers(scope=scope)):
            scope = {**scope, SIGNED_IN: await self._profile(Request(scope))}
        await self._app(scope, receive, send)

    async def _profile(self, request: Request) -> Profile:
        """A good token still counts, so that a named approver can be tried. The SDKs may send a LangSmith key."""
        with suppress(Unauthenticated):
            return await self._verifier.identify(request)
        return Profile(self._user)


def _is_from_this_machine(headers: Headers) -> bool:
    """Any web page can make a browser post a form here, or load `GET /chat/ask` as an image, with no preflight."""
    if not is_direct(headers):
        return False
    if "origin" in headers:
        return bool(_LOOPBACK_ORIGIN.fullmatch(headers["origin"]))
    if "sec-fetch-site" in headers:
        # Not `same-site`: a chat page on another port shows the images that a model's answer names.
        return headers["sec-fetch-site"] in ("none", "same-origin")
    return "referer" not in headers

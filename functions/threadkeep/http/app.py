"""Puts the API together."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from starlette.types import Receive, Scope, Send

from threadkeep.engine.engine import Engine
from threadkeep.http import approvals, chat, problems
from threadkeep.http.auth import Verifier
from threadkeep.http.reply_guard import ReplyGuard
from threadkeep.http.request_guard import RequestGuard

public = APIRouter(tags=["service"])


@public.get("/ok")
async def ok() -> dict[str, bool]:
    """Does not touch the database, so that a health check never keeps it awake."""
    return {"ok": True}


# Loading the other routes would add a tenth to the cold start of a chat request, which needs none of them.
_READY_AT_START = ("/chat/", "/approvals", "/ok")


class App(FastAPI):
    _is_complete = False

    def include_private(self, *routers: APIRouter) -> None:
        for router in routers:
            self.include_router(router, responses=problems.documented(401, 413, 422, 503))

    def _complete(self) -> None:
        if self._is_complete:
            return
        from threadkeep.http import docs_page, me, memories
        from threadkeep.http.protocol import routes as protocol

        self.include_router(docs_page.router)
        self.include_router(protocol.public)
        self.include_private(memories.router, me.router, *protocol.ROUTERS)
        self._is_complete = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not scope["path"].startswith(_READY_AT_START):
            self._complete()
        await super().__call__(scope, receive, send)

    def openapi(self) -> dict[str, Any]:
        self._complete()
        document = super().openapi()
        problem = problems.Problem.model_json_schema(
            ref_template="#/components/schemas/{model}", mode="serialization"
        )
        problem.pop("$defs", None)
        document["components"]["schemas"]["Problem"] = problem
        return document


def create_app(engine: Engine) -> FastAPI:
    """Raises `Misconfigured` if the settings give no way to verify tokens."""
    app = App(
        title="Threadkeep",
        version=version("threadkeep"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine = engine
    app.include_router(public)
    app.include_private(chat.router, approvals.router)
    problems.install(app)
    app.add_middleware(RequestGuard, verifier=Verifier(engine.settings))
    app.add_middleware(ReplyGuard)
    return app

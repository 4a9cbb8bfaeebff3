"""Connects a node's `get_client()` to this deployment. Nothing more is loaded until a node calls it."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import httpx

from threadkeep.engine.engine import Engine

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def connect(engine: Engine, app: Callable[[], "ASGIApp"]) -> None:
    async def answer(request: httpx.Request) -> httpx.Response:
        from threadkeep.http import loopback

        return await loopback.from_node(engine, app(), request)

    engine.graphs.loopback = answer


def connect_worker(engine: Engine) -> None:
    """The worker serves no routes, so it makes them only for its graphs."""

    @cache
    def app() -> "ASGIApp":
        from threadkeep.http.app import create_app

        return create_app(engine, for_graphs_only=True)

    connect(engine, app)
    # The graphs may rely on what its lifespan sets up.
    if engine.graphs.config and engine.graphs.config.section("http").get("app"):
        app()

"""Connects a node's `get_client()` and the search tool to this deployment. Each loads its code when it is used."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import httpx

from threadkeep.engine.engine import Engine

if TYPE_CHECKING:
    from threadkeep.http.app import App
    from threadkeep.memory.messages.readable import Readable


def connect(engine: Engine, app: Callable[[], "App"]) -> None:
    async def answer(request: httpx.Request) -> httpx.Response:
        from threadkeep.http import loopback

        return await loopback.from_node(engine, app(), request)

    def readable_threads() -> "Readable":
        from threadkeep.http.search.access import of_run

        return of_run(engine, app().state.handlers)

    engine.graphs.loopback = answer
    if engine.graphs.config and engine.graphs.config.section("auth").get("path") is not None:
        engine.graphs.readable_threads = readable_threads


def connect_worker(engine: Engine) -> None:
    """The worker serves no routes, so it makes them only for its graphs."""

    @cache
    def app() -> "App":
        from threadkeep.http.app import create_app

        return create_app(engine, for_graphs_only=True)

    connect(engine, app)
    # The graphs may rely on what its lifespan sets up.
    if engine.graphs.config and engine.graphs.config.section("http").get("app"):
        app()

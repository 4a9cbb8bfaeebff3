"""The lifespan of a project's `http.app`: once for each process, on the graphs' event loop."""

import asyncio
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from starlette.applications import Starlette

from threadkeep.aws.telemetry import log_failure
from threadkeep.errors import Misconfigured
from threadkeep.graphs.event_loop import graph_loop

SHUTDOWN_SECONDS = 10


class Lifespan:
    def __init__(self, app: Starlette) -> None:
        """Returns once the app has started."""
        self._ending, started = asyncio.Event(), Future[dict[str, Any]]()

        async def live() -> None:
            # In one task from start to end, as a task group inside it requires.
            async with app.router.lifespan_context(app) as state:
                started.set_result(dict(state or {}))
                await self._ending.wait()

        self._living = asyncio.run_coroutine_threadsafe(live(), graph_loop())
        both: list[Future[Any]] = [started, self._living]
        wait(both, return_when=FIRST_COMPLETED)
        if not started.done():
            error = self._living.exception()
            raise Misconfigured(
                f"The lifespan of `http.app` failed: {type(error).__name__}: {error}"
            ) from error
        # What it has yielded. Each request gets a copy as its `state`.
        self.state = started.result()

    def end(self) -> None:
        graph_loop().call_soon_threadsafe(self._ending.set)
        try:
            self._living.result(SHUTDOWN_SECONDS)
        except Exception as error:
            log_failure("The lifespan of `http.app` did not end well", error)

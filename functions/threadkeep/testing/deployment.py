"""The engine, the worker and the API of one test, on its database."""

import shutil
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message

from threadkeep.engine.profile import Profile
from threadkeep.graphs.event_loop import run_on_loop
from threadkeep.graphs.storage_keys import migrate
from threadkeep.http.app import create_app
from threadkeep.identity import Caller
from threadkeep.local.listener import url_of
from threadkeep.local.mailbox import Mailbox
from threadkeep.service import turns
from threadkeep.service.submit import Accepted
from threadkeep.service.turns import Turn
from threadkeep.settings import Settings
from threadkeep.testing.database import SAVED, Cluster
from threadkeep.testing.processes import KillableEngine
from threadkeep.testing.worker import Worker
from threadkeep.worker import dispatch

_OWNER = "SELECT caller FROM threadkeep.runs WHERE run_id = %(id)s"
_PATIENCE_SECONDS = 120


class Deployment:
    def __init__(
        self,
        stack: ExitStack,
        settings: Settings,
        graphs: Mapping[str, Any] | None,
        listener: socket.socket,
        folder: Path,
    ) -> None:
        """It lasts until `stack` closes."""
        self._stack, self._listener, self.folder = stack, listener, folder
        # Each is called when the work has ended, and raises if the test cannot go on.
        self.checks: list[Callable[[], None]] = []
        self.mailbox, self.worker = Mailbox(folder / "mail"), Worker()
        # The settings and the project may ask for more than the empty database has, such as vectors.
        migrate(settings)
        self.engine = KillableEngine(settings, waker=self.worker, mailer=self.mailbox.deliver, graphs=graphs)
        self.db = self.engine.db
        stack.callback(self.db.close)
        self.api = create_app(self.engine)
        stack.callback(self.api.close)
        stack.callback(self._kill_all)
        stack.enter_context(self.engine.logging_only_faults())
        stack.enter_context(self.worker.delivering_to(partial(dispatch.handle, self.engine)))

    @cached_property
    def url(self) -> str:
        """Starts the API."""
        from threadkeep.local.server import web_server

        self._stack.enter_context(web_server(self.api, self._listener))
        return url_of(self._listener)

    def sign_in(self, headers: Mapping[str, str]) -> Profile:
        """By the project's `@auth.authenticate`."""
        scope = {"type": "http", "method": "POST", "path": "/threads", "query_string": b""}

        async def no_body() -> Message:
            return {"type": "http.request"}

        async def identify() -> Profile:
            assert self.api.own_sign_in
            return await self.api.own_sign_in(Request({**scope, "headers": Headers(headers).raw}, no_body))

        return run_on_loop(identify())

    def wait(self) -> None:
        """Until every run has ended or paused and every job that is due is done. Then raises what went wrong."""
        self.wait_until_idle()
        if self.worker.faults:
            raise self.worker.faults.pop()
        for check in self.checks:
            check()

    def wait_until_idle(self) -> None:
        with self._idle():
            pass

    def follow(self, caller: Caller, run: Accepted) -> None:
        turns.wait_for(self.engine, caller, run, time.monotonic() + _PATIENCE_SECONDS)

    def turn(self, run_id: str) -> tuple[Turn, Caller]:
        """With the owner of its thread."""
        self.wait()
        owner = Caller.from_json(self.db.rows(_OWNER, id=run_id)[0]["caller"])
        return turns.read(self.db, owner, run_id), owner

    def save(self, cluster: Cluster) -> Callable[[], None]:
        """Returns what puts the database, the wake-ups, the mail and the files back as they are now."""
        folders = [(self.folder / name, self.folder / f"saved-{name}") for name in ("mail", "files")]
        with self._idle():
            self.db.close()
            cluster.save()
            waiting = list(self.worker.waiting)
            for live, saved in folders:
                _copy_folder(live, saved)

        def restore() -> None:
            with self._idle():
                self.db.close()
                cluster.restore(SAVED)
                self.worker.waiting = list(waiting)
                for live, saved in folders:
                    _copy_folder(saved, live)
                for cache in self.engine.caches:
                    cache.clear()

        return restore

    @contextmanager
    def _idle(self) -> Iterator[None]:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while True:
            with self.worker.held() as idle:
                if idle and not self.engine.processes:
                    yield
                    return
            if time.monotonic() > give_up:
                raise TimeoutError(f"A run or a job is still under way after {_PATIENCE_SECONDS} seconds.")
            time.sleep(0.002)

    def _kill_all(self) -> None:
        """A run that a test has left behind must not reach the next test's database or mocks."""
        self.engine.begin_invocation(0)
        for process in list(self.engine.processes):
            process.dead = True


def _copy_folder(source: Path, target: Path) -> None:
    source.mkdir(exist_ok=True)
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)

"""Keeps the port and Postgres, and starts a new server process on them whenever the project changes.

The old process finishes its steps beside the new one, as an old sandbox does during a deploy. Connections that come in
between wait in the socket's backlog. `reloaded.py` is the server's side.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing import Pipe
from pathlib import Path
from queue import SimpleQueue

from threadkeep.local.data_folder import DataFolder


class _Server:
    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], listener: socket.socket
    ) -> None:
        self.serves = False
        self.line, theirs = Pipe()
        passed = (theirs.fileno(), listener.fileno())
        # It inherits the mask, and so prints no traceback for a Ctrl-C that comes before it has a handler.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process = subprocess.Popen([*command, *map(str, passed)], env=environment, pass_fds=passed)
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})

    def tell(self, message: object) -> None:
        # It may have ended, which is reported apart.
        with suppress(OSError):
            self.line.send(message)

    def end(self, how: str) -> None:
        if self.serves:
            self.tell(how)
        else:
            self.process.kill()


class Reloader:
    """Use it in a `with`, whose end cuts off any server that is left, and then stops Postgres."""

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        listener: socket.socket,
        folder: DataFolder,
    ) -> None:
        """`command` starts a server, given two more arguments: the descriptors of its line and of the listener."""
        self._command, self._environment, self._listener, self._folder = (
            command,
            environment,
            listener,
            folder,
        )
        self.has_served = False
        self._servers: list[_Server] = []
        self._events: SimpleQueue[Callable[[], int | None]] = SimpleQueue()
        self._generated: set[Path] = set()
        self._database_url = ""
        self._stack = ExitStack()

    def __enter__(self) -> "Reloader":
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            for server in self._servers:
                server.process.kill()
                server.process.wait()

    def run(self) -> int:
        """Returns only if the first start fails, with its exit status."""
        self._start()
        # Imported while the server starts.
        from threadkeep.local.project_files import ProjectFiles

        files = ProjectFiles(self._environment, self._folder.path)
        with files.watching(lambda changed: self._events.put(partial(self._reload, changed))):
            while (status := self._events.get()()) is None:
                pass
        return status

    def finish_steps(self) -> None:
        for server in self._servers:
            server.end("stop")
        for server in self._servers:
            server.process.wait()

    def _start(self) -> None:
        server = _Server(self._command, self._environment, self._listener)
        self._servers = [*(each for each in self._servers if each.process.poll() is None), server]
        server.tell((sys.argv[0], self.has_served))
        threading.Thread(target=self._listen_to, args=(server,), name="server", daemon=True).start()

    def _listen_to(self, server: _Server) -> None:
        with suppress(EOFError, OSError):
            while True:
                match server.line.recv():
                    case "serving":
                        server.serves = self.has_served = True
                    case "database":
                        self._events.put(partial(self._give_database, server))
                    case ("writes", name):
                        self._generated.add(Path(name))
        self._events.put(partial(self._ended, server, server.process.wait()))

    def _give_database(self, server: _Server) -> None:
        from threadkeep.local.postgres import running_postgres

        if not self._database_url:
            self._database_url = self._stack.enter_context(running_postgres(self._folder.path)).url
        server.tell(self._database_url)

    def _reload(self, changed: set[Path]) -> None:
        if names := sorted(map(os.path.relpath, changed - self._generated)):
            more = f" and {len(names) - 1} more" if names[1:] else ""
            print(f"\n{names[0]}{more} changed. Reloading...")
            self._servers[-1].end("retire")
            self._start()

    def _ended(self, server: _Server, status: int) -> int | None:
        server.line.close()
        if server is not self._servers[-1]:
            return None
        if not self.has_served:
            return max(status, 1)
        what = f"The server ended with status {status}" if server.serves else "The reload failed"
        print(f"{what}. Save a file to try again. Requests wait until then.")
        return None

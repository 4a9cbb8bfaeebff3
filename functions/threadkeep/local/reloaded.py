"""A server process's side of `reloader.py`."""

import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any


class Parent:
    """The `dev` that started this process. However that ends, this process ends with it."""

    def __init__(self, line: int, listener: int) -> None:
        for descriptor in (line, listener):
            os.set_inheritable(descriptor, False)
        self.listener = socket.socket(fileno=listener)
        self._line, self._sending, self._pid = Connection(line), threading.RLock(), os.getpid()
        self._received: SimpleQueue[str] = SimpleQueue()
        self.program, self.is_reload = self._line.recv()
        # A terminal sends Ctrl-C to both processes, and it is the parent that counts them.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
        threading.Thread(target=self._receive, name="parent", daemon=True).start()
        sys.addaudithook(self._report_written_code)

    def database_url(self) -> str:
        self._send("database")
        import_module("threadkeep.local.server")  # The slow imports, while Postgres starts.
        return self._received.get()

    def report_serving(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self._received.put("stop"))
        self._send("serving")

    def wait_for_end(self) -> bool:
        """True if another server is taking over."""
        return self._received.get() == "retire"

    def _receive(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._received.put(self._line.recv())
        os._exit(1)

    def _send(self, message: object) -> None:
        with self._sending, suppress(OSError):
            self._line.send(message)

    def _report_written_code(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A graph may write Python files, and reloading for those could go on for ever."""
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            target = arguments[0]
        elif event == "os.rename":
            target = arguments[1]
        else:
            return
        if not isinstance(target, int) and os.fsdecode(target).endswith(".py") and os.getpid() == self._pid:
            self._send(("writes", os.path.realpath(os.fsdecode(target))))

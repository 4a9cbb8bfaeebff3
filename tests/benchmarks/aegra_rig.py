"""Aegra serving the plain graph: one resident process, as its guide deploys a single instance."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from tests.benchmarks.rig import PLAIN, Contender, prose
from tests.support.environment import CONFINED

PYTHON = Path(sys.prefix, "aegra", "bin", "python")
_START_SECONDS = 90
_SETTINGS = {
    "AEGRA_CONFIG": str(PLAIN),
    # As the other contenders. By default, it starts a step before the last is stored.
    "AEGRA_CHECKPOINT_DURABILITY": "sync",
    "AUTH_TYPE": "noop",
    "ENV_MODE": "PRODUCTION",
    # With Redis, a request that waits for its run looks for the answer only every 2 seconds.
    "REDIS_BROKER_ENABLED": "false",
    "OTEL_TARGETS": "",
    "OTEL_SDK_DISABLED": "true",
}


class Unavailable(Exception):
    """The benchmark goes on without this contender."""


class AegraRig(Contender):
    def __init__(self, postgres, model):
        if not PYTHON.exists():
            raise Unavailable("Aegra is left out, because it is not installed. `make aegra` installs it.")
        super().__init__(postgres)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        log = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            self._start(model, log)
            self.turn("first")
        except Exception as error:
            log.seek(0)
            last_words = log.read()[-1000:].decode(errors="replace")
            self.close()
            raise Unavailable(
                f"Aegra is left out, because it did not start: {error}\n{last_words}"
            ) from error

    def _start(self, model, log):
        address = {"HOST": "127.0.0.1", "PORT": str(self._port)}
        env = CONFINED | model.env | _SETTINGS | address | {"DATABASE_URL": self.wire.url, "PATH": os.defpath}
        command = [
            PYTHON,
            "-m",
            "uvicorn",
            "aegra_api.main:app",
            "--host",
            "127.0.0.1",
            "--port",
            env["PORT"],
        ]
        self.api = self.enter_context(
            subprocess.Popen(
                command, cwd=PLAIN.parent, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        )
        self.callback(self.api.kill)
        deadline = time.monotonic() + _START_SECONDS
        while self.api.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.1)
        raise RuntimeError("it never listened.")

    def pool(self, size):
        """Every client talks to the one server."""
        return [self.api] * size

    def turn(self, thread_id, sandbox=None):
        """Seconds until the reply has been read. What the server does after that is not counted."""
        body = {"assistant_id": "agent", "input": {"messages": [{"role": "user", "content": prose(100)}]}}
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.connect()
            began = time.perf_counter()
            connection.request(
                "POST",
                f"/threads/{thread_id}/runs/wait",
                json.dumps(body),
                {"Content-Type": "application/json"},
            )
            reply = connection.getresponse().read()
            seconds = time.perf_counter() - began
        messages = json.loads(reply).get("messages")
        assert messages and messages[-1]["type"] == "ai", reply[-1000:]
        return seconds

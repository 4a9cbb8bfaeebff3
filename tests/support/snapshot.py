"""SnapStart: a handler that is initialised once, and sandboxes that are restored from it.

    with Snapshot("threadkeep.handlers.api.handler", env=env) as snapshot:
        sandbox = snapshot.restore()          # a `Sandbox`, which is restored on first use or on `start()`
        snapshot.restore(hooks=False)         # without any of the hooks that run after a restore
        sandbox.init_seconds                  # how long the restore took
        sandbox.credential_reads

awslambdaric runs its own hooks and calls `/runtime/restore/next`, and `restoring` says how the process is copied. As on
Lambda, the snapshot waits until each extension has asked for an event, and credentials come from an endpoint and not
from the environment. Unlike Lambda's, a restore has no limit of 10 s.
"""

import os
import queue
import select
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.support.loopback import Response
from tests.support.sandbox import FunctionError, Sandbox

_CREDENTIALS = "/2021-04-23/credentials"


class _WithCredentials(Sandbox):
    credential_reads = 0

    def handle(self, request):
        if request.path != _CREDENTIALS:
            return super().handle(request)
        self.credential_reads += 1
        keys = dict.fromkeys(["AccessKeyId", "SecretAccessKey", "Token"], "testing")
        return Response.json(keys | {"Expiration": "2100-01-01T00:00:00Z"})


class Snapshot(_WithCredentials):
    def __init__(self, handler, *, env=None, python=sys.executable, **options):
        python = [str(python), "-P", str(Path(__file__).with_name("restoring.py"))]
        super().__init__(handler, env=env, python=python, **options)
        self._env = self._env | {
            "AWS_LAMBDA_INITIALIZATION_TYPE": "snap-start",
            "AWS_ACCESS_KEY_ID": None,
            "AWS_SECRET_ACCESS_KEY": None,
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": self.origin + _CREDENTIALS,
        }
        self._orders, self._pids, self._copying = queue.SimpleQueue(), queue.SimpleQueue(), threading.Lock()
        self._copies, self._closing = {}, ExitStack()

    def restore(self, *, hooks=True):
        return self._closing.enter_context(Restored(self.start(), hooks))

    def copy(self, sandbox, order):
        with self._copying:
            self._orders.put(order)
            pid = self._pids.get(timeout=60)
            self._copies[pid] = sandbox
        return pid

    def handle(self, request):
        if request.path != "/copies":
            return super().handle(request)
        if pid := request.json():
            self._pids.put(pid)
        with self._changed:
            self._changed.wait_for(lambda: len(self._asking) == len(self._subscribed) - 1 or self._death)
            self.init_seconds = self.init_seconds or time.monotonic() - self._spawned_at
            self._changed.notify_all()
        order = self._orders.get()
        return order and Response.json(order)

    def serve(self, connection):
        """Every copy calls the address that it found in the snapshot."""
        name = _socket_at(connection.getpeername()[1], self.port)
        if self.init_seconds is None or _holds(self.pid, name):
            return super().serve(connection)
        with self._copying:
            owners = [each for pid, each in self._copies.items() if each.alive and _holds(pid, name)]
        return owners[0].serve(connection) if owners else None

    def close(self):
        self._closing.close()
        self._orders.put(None)
        super().close()


class Restored(_WithCredentials):
    def __init__(self, snapshot, hooks):
        super().__init__(snapshot.handler, timeout=snapshot.timeout)
        self._snapshot, self._hooks = snapshot, hooks
        self._subscribed = dict(snapshot._subscribed)

    def handle(self, request):
        if request.path == "/2018-06-01/runtime/restore/next":
            return Response()
        if request.path == "/2018-06-01/runtime/restore/error":
            with self._changed:
                return self._die(FunctionError(request.json()))
        return super().handle(request)

    def _spawn(self):
        self._spawned_at = time.monotonic()
        order = {"log": f"/proc/{os.getpid()}/fd/{self._log.fileno()}", "hooks": self._hooks}
        self._process = _Copy(self._snapshot.copy(self, order))
        threading.Thread(target=self._notice_exit, daemon=True).start()


class _Copy:
    """As much of `subprocess.Popen` as a sandbox uses."""

    def __init__(self, pid):
        self.pid, self.returncode = pid, None

    def wait(self):
        with suppress(ProcessLookupError):
            if self.returncode is None:
                with os.fdopen(os.pidfd_open(self.pid)) as process:
                    poll = select.poll()
                    poll.register(process, select.POLLIN)
                    poll.poll()
        self.returncode = "unknown"
        return self.returncode


def _socket_at(port, peer_port):
    """What /proc calls the client's end of a loopback connection."""
    ends = f":{port:04X} 0100007F:{peer_port:04X} "
    with Path("/proc/net/tcp").open() as table:
        return next((f"socket:[{line.split()[9]}]" for line in table if ends in line), None)


def _holds(pid, name):
    for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):
            if str(descriptor.readlink()) == name:
                return True
    return False

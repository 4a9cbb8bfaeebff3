"""Runs awslambdaric in a process that is copied where Lambda would take its snapshot. `snapshot` starts it.

The copy is made with libc's `fork`. `os.fork` would run Python's fork handlers, which reseed `random` and
uuid_utils as no restore does. A fork also drops every other thread, and shares the kernel's side of each event loop.
Lambda copies both, so they are made again here.

It still differs from a restore. The process id changes, so OpenSSL and `tempfile` reseed themselves. A thread starts
again from its top, without its thread-local values. Connections stay alive, memory is in RAM, and no clock jumps.
"""

import asyncio
import ctypes
import gc
import http.client
import json
import os
import select
import selectors
import signal
import socket
import sys
import threading

import snapshot_restore_py
from awslambdaric.__main__ import main
from awslambdaric.lambda_runtime_client import LambdaRuntimeClient

_restore_next = LambdaRuntimeClient.restore_next


def _be_copied(client):
    """Returns only in a copy."""
    threads = [each for each in threading.enumerate() if each is not threading.current_thread()]
    loops, pid = _event_loops(), None
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        order = _next_order(pid)
        # PyDLL keeps the GIL, so no other thread is in the middle of anything.
        if (pid := ctypes.PyDLL(None).fork()) == 0:
            break
        os.setpgid(pid, pid)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    log = os.open(order["log"], os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    for loop in loops:
        _unshare(loop)
    for each in threads:
        threading.Thread(target=each.run, name=each.name, daemon=True).start()
    if not order["hooks"]:
        snapshot_restore_py.get_after_restore().clear()
    _restore_next(client)


def _next_order(last_pid):
    connection = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    try:
        connection.request("POST", "/copies", json.dumps(last_pid))
        return json.load(connection.getresponse())
    except (OSError, http.client.HTTPException):
        os._exit(0)  # The test is over, or was killed.
    finally:
        connection.close()


def _event_loops():
    was_frozen = gc.get_freeze_count()
    gc.unfreeze()
    loops = [each for each in gc.get_objects() if issubclass(type(each), asyncio.BaseEventLoop)]
    if was_frozen:
        gc.freeze()
    return [each for each in loops if not each.is_closed()]


def _unshare(loop):
    reader, writer = socket.socketpair()
    with reader, writer, select.epoll() as epoll:
        for new, old in ((reader, loop._ssock), (writer, loop._csock), (epoll, loop._selector)):
            os.dup2(new.fileno(), old.fileno())
            os.set_blocking(old.fileno(), False)
        for key in loop._selector.get_map().values():
            epoll.register(key.fd, select.EPOLLIN if key.events & selectors.EVENT_READ else select.EPOLLOUT)
    loop._thread_id = None


if __name__ == "__main__":
    LambdaRuntimeClient.restore_next = _be_copied
    sys.path.insert(0, os.environ["LAMBDA_TASK_ROOT"])
    main(["awslambdaric", sys.argv[-1]])

"""The socket that `dev` serves on."""

import errno
import os
import socket

from threadkeep.errors import Misconfigured

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        if error.errno == errno.EADDRINUSE:
            cause = "it is taken, perhaps by another `threadkeep dev`"
        raise Misconfigured(
            f"Cannot serve on port {port}: {cause}. Choose another with --port N "
            '(with make: make dev ARGS="--port N").'
        ) from None
    # Connections inherit it. asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"

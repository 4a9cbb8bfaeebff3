"""Ends the connections that were opened during init, such as by a graph's module that calls an API.

Every restored sandbox would hold the same one, and would wait on it in vain until a timeout.
"""

import os
import socket
from contextlib import suppress
from pathlib import Path


def hang_up() -> None:
    """A client's pool sees that its connection has ended, and opens another. Those to Lambda itself are kept."""
    lambda_port = int(os.environ["AWS_LAMBDA_RUNTIME_API"].rpartition(":")[2])
    for descriptor in Path("/proc/self/fd").iterdir():
        # It may have been closed since, or be a socket with no peer.
        with suppress(OSError):
            if descriptor.is_socket():
                _hang_up(int(descriptor.name), lambda_port)


def _hang_up(descriptor: int, lambda_port: int) -> None:
    is_blocking = os.get_blocking(descriptor)
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        # After `socket.setdefaulttimeout`, making the copy changes the mode of the original too.
        copy.setblocking(is_blocking)
        is_tcp = copy.family in (socket.AF_INET, socket.AF_INET6) and copy.type == socket.SOCK_STREAM
        if is_tcp and copy.getpeername()[1] != lambda_port:
            copy.shutdown(socket.SHUT_RDWR)

"""Tells a Lambda invocation, which has its process to itself, from a server's request.

With no other request to hold up, a call may block an event loop. The way to a thread and back takes half a millisecond.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Not a context variable, which would follow a request to the graphs' loop when a project's app passes it on.
_this_thread = threading.local()


@contextmanager
def sole_request() -> Iterator[None]:
    """Says that this thread is serving the only request that the process has."""
    _this_thread.may_block = True
    try:
        yield
    finally:
        _this_thread.may_block = False


def may_block() -> bool:
    return getattr(_this_thread, "may_block", False)

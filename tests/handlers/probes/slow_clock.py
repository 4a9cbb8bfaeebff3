"""The API function, in a sandbox whose clock is an hour behind."""

import time

from threadkeep.handlers.api import handler

__all__ = ["handler"]

_time, _time_ns = time.time, time.time_ns
time.time = lambda: _time() - 3600
time.time_ns = lambda: _time_ns() - 3600 * 10**9

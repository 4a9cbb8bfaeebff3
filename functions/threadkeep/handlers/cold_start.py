"""Makes a cold start cheaper."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

from threadkeep.compat import lazy_exports

# At Python's default, the collector would search a turn's objects several times while they are still in use.
_YOUNG_OBJECTS = 10_000


def starts_ahead() -> bool:
    """Whether init runs before any request waits for it. Whatever it loads then is free."""
    return os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") in ("snap-start", "provisioned-concurrency")


@contextmanager
def initialising() -> Iterator[None]:
    """Imports make a great many objects that live for ever. Searching them for garbage, now or later, is waste."""
    gc.disable()
    if not starts_ahead():
        lazy_exports.install()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_YOUNG_OBJECTS)
        gc.enable()

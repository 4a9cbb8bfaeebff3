"""Gives each restored sandbox random numbers of its own.

Lambda reseeds only the kernel. That covers `os.urandom`, and with it `secrets` and `uuid.uuid4`.
"""

import ctypes
import os
import random
import re
import ssl
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from threadkeep.graphs.event_loop import run_on_loop

_SEED_BYTES = 48


class Generators:
    def __init__(self) -> None:
        self._reseeders: list[Callable[[], object]] = []

    def find(self, objects: Iterable[Any]) -> None:
        """The functions of `random` and `numpy.random` are methods of such objects too."""
        numpy = sys.modules.get("numpy.random")
        for each in objects:
            # Not `isinstance`, which would wake a lazy proxy.
            if issubclass(kind := type(each), random.Random):
                self._reseeders.append(partial(random.Random.seed, each))
            elif numpy and issubclass(kind, numpy.BitGenerator):
                self._reseeders.append(partial(_reseed_numpy, each))
        self._reseeders += [partial(_reseed_openssl, each) for each in _copies_of_openssl()]

    def reseed(self) -> None:
        for reseed in self._reseeders:
            reseed()
        # Python's own OpenSSL may be part of its program, and not a library.
        ssl.RAND_add(os.urandom(_SEED_BYTES), _SEED_BYTES)
        _reseed_uuids()

        async def on_the_loop() -> None:
            _reseed_uuids()

        run_on_loop(on_the_loop())


def _reseed_numpy(generator: Any) -> None:
    """Its `state` alone leaves out the seed that `spawn` makes further generators from."""
    generator.__setstate__(type(generator)().__getstate__())


def _reseed_uuids() -> None:
    """LangChain's ids of runs and messages come from this library, which has a generator for each thread."""
    if reseed := getattr(sys.modules.get("uuid_utils"), "reseed_rng", None):
        reseed()


def _copies_of_openssl() -> list[ctypes.CDLL]:
    """A wheel may bring its own, as psycopg's does."""
    paths = set(re.findall(r"(?m) (/.*/libcrypto[-.][^/\s]*)$", Path("/proc/self/maps").read_text()))
    return [ctypes.CDLL(path) for path in paths]


def _reseed_openssl(library: ctypes.CDLL) -> None:
    library.RAND_add(os.urandom(_SEED_BYTES), _SEED_BYTES, ctypes.c_double(_SEED_BYTES))

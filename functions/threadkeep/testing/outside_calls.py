"""Notes the calls that a graph makes to the outside: HTTP requests, and the functions that a test names."""

import inspect
import reprlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from threadkeep.authoring.context import EFFECT
from threadkeep.testing.processes import Place, Process, current_node, current_process
from threadkeep.testing.worker import IN_WORKER

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class OutsideCall:
    """`name` is as `POST https://bank.example/pay` or `pay('A-1', 30)`. `kind` leaves out what may hold an id."""

    name: str
    kind: str
    node: str
    # Inside `once`: its key, and what tells one execution of it from another.
    effect: tuple[str, object] | None

    @property
    def where(self) -> str:
        return f" in `{self.node}`" if self.node else ""


class OutsideCalls:
    def __init__(self, processes: Callable[[], list[Process]]) -> None:
        self.made: list[OutsideCall] = []
        # The names of the functions.
        self.recorded: set[str] = set()
        self._processes, self._test_thread = processes, threading.current_thread()

    def request(self, method: str, url: str) -> Callable[[], None]:
        parts = urlsplit(url)
        # The rest of a URL may hold a secret, and reports end up in CI's logs.
        shown = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl()
        return self._begin(f"{method} {shown}", f"{method} {parts.hostname}")

    def recording(self, function: F, name: str) -> F:
        self.recorded.add(name)

        def begin(args: tuple[Any, ...], named: dict[str, Any]) -> Callable[[], None]:
            shown = [*map(_shown.repr, args), *(f"{key}={_shown.repr(each)}" for key, each in named.items())]
            return self._begin(f"{name}({', '.join(shown)})", name)

        def recorded(*args: Any, **named: Any) -> Any:
            returned = begin(args, named)
            result = function(*args, **named)
            returned()
            return result

        async def recorded_async(*args: Any, **named: Any) -> Any:
            returned = begin(args, named)
            result = await function(*args, **named)
            returned()
            return result

        return cast(F, wraps(function)(recorded_async if inspect.iscoroutinefunction(function) else recorded))

    def _begin(self, name: str, kind: str) -> Callable[[], None]:
        process = current_process() or self._process_of_a_bare_thread()
        if process is None:
            return lambda: None
        under_way = EFFECT.get()
        call = OutsideCall(name, kind, current_node(), under_way[1:] if under_way else None)

        def reach(when: str) -> None:
            process.reach(Place(f"{when} {kind}{call.where}", f"{when} {name}{call.where}"))

        reach("before")
        self.made.append(call)
        return lambda: reach("after")

    def _process_of_a_bare_thread(self) -> Process | None:
        """A thread that a node has started without its context."""
        if threading.current_thread() is self._test_thread or IN_WORKER.get():
            return None
        return next(reversed(self._processes()), None)


_shown = reprlib.Repr()
_shown.maxstring = _shown.maxother = 80

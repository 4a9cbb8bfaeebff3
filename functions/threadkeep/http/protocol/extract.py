"""`extract` in a search of threads: paths such as `values.messages[-1].content`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

_PATH = re.compile(r"(values|metadata|config|interrupts)(\.[^.\[]+|\.?\[-?\d{1,18}\])*")
_STEP = re.compile(r"\[(-?\d+)\]|([^.\[]+)")


def _checked(path: str) -> str:
    if not _PATH.fullmatch(path):
        raise ValueError(
            "a path is `values`, `metadata`, `config` or `interrupts`, then any `.key` and `[index]`"
        )
    return path


Alias = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=200)]
Path = Annotated[str, Field(max_length=1000), AfterValidator(_checked)]
Paths = Annotated[dict[Alias, Path], Field(max_length=10)]


def fields_of(paths: Mapping[str, str]) -> set[str]:
    """The fields of a thread that these paths start from."""
    return {_STEP.findall(path)[0][1] for path in paths.values()}


def value_at(thread: Mapping[str, Any], path: str) -> Any:
    """None where the path leads nowhere."""
    found: Any = thread
    for index, key in _STEP.findall(path):
        if key and isinstance(found, dict):
            found = found.get(key)
        elif index and isinstance(found, list) and -len(found) <= int(index) < len(found):
            found = found[int(index)]
        else:
            return None
    return found

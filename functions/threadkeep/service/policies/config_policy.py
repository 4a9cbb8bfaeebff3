"""What may be stored of a caller's config, context and metadata: no reserved key, and no secret."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from threadkeep.errors import Invalid

_RESERVED = re.compile(r"__|langgraph_|checkpoint_|(thread|run|graph|assistant|task)_id$|thread_ts$")
_SECRET_NAME = re.compile(
    r"(api|access|secret|private)key$|secret$|passw(or)?d$|authorization$|credentials?$|cookie$|jwt$"
    r"|(?<!page)(?<!next)(?<!stop)(?<!continuation)token$"
)
_SECRET_VALUE = re.compile(r"(Bearer )?eyJ[\w-]+\.eyJ[\w-]+\.[\w-]*|sk-[\w-]{20,}")


def admitted(values: Mapping[str, Any], where: str) -> dict[str, Any]:
    """What may be stored of a caller's `configurable`, `context` or `metadata`.

    Reserved keys are dropped, not refused: a `RemoteGraph` inside another graph sends its parent's.
    """
    kept = {name: value for name, value in values.items() if not _RESERVED.match(name)}
    refuse_secrets(kept, where)
    return kept


def refuse_secrets(values: Mapping[str, Any], where: str) -> None:
    for path in _secrets(values, where):
        raise Invalid(
            f"`{path[:200]}` looks like a secret, and would be stored. "
            "Give secrets to the graph through its environment.",
            code="secret_in_config",
        )


def _secrets(value: Any, path: str, *, named: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        if value and (named or _SECRET_VALUE.fullmatch(value)):
            yield path
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, path, named=named)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            secret = _SECRET_NAME.search(re.sub("[^a-z]", "", name.lower())) is not None
            yield from _secrets(item, f"{path}.{name}", named=secret)

"""Changes the key of a client that has already been made, which no library has a way to do.

LangChain's models keep theirs in a `SecretStr`, and the providers' own clients in an attribute that they read for each
request. Other text is left alone even if it is equal: a variable may hold any ordinary word.
"""

import gc
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from langsmith import utils

_ATTRIBUTES = ("_secret_value", "api_key", "_api_key")


@dataclass(frozen=True)
class Holder:
    attributes: dict[str, Any]
    name: str
    key: str

    def replace(self, key: str) -> None:
        self.attributes[self.name] = key


def find(objects: Iterable[Any], keys: Collection[str]) -> list[Holder]:
    def is_key(value: Any) -> bool:
        return type(value) is str and value in keys

    def may_hold_one(each: Any) -> bool:
        """Asking every object for its `__dict__` would make one for each, and wake any lazy proxy."""
        return any(
            any(is_key(part.get(name)) for name in _ATTRIBUTES) if type(part) is dict else is_key(part)
            for part in gc.get_referents(each)
        )

    found = []
    for each in filter(may_hold_one, objects if keys else ()):
        if type(attributes := getattr(each, "__dict__", None)) is dict:
            held = [name for name in _ATTRIBUTES if is_key(attributes.get(name))]
            found += [Holder(attributes, name, attributes[name]) for name in held]
    return found


def forget_langsmiths_variables() -> None:
    """It reads each only once."""
    utils.get_env_var.cache_clear()  # type: ignore[attr-defined]

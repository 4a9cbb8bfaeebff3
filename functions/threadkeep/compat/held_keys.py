"""Changes the key of a client that has already been made, which no library has a way to do.

LangChain's models keep theirs in a `SecretStr`, and the providers' own clients in an attribute that they read for each
request. Other text is left alone even if it is equal: a variable may hold any ordinary word.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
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
    found = []
    for each in objects if keys else ():
        # Past any `__getattr__`, which may import something or fail.
        with suppress(AttributeError, TypeError):
            if type(attributes := object.__getattribute__(each, "__dict__")) is dict:
                held = {name: attributes.get(name) for name in _ATTRIBUTES if name in attributes}
                found += [
                    Holder(attributes, name, key)
                    for name, key in held.items()
                    if type(key) is str and key in keys
                ]
    return found


def forget_langsmiths_variables() -> None:
    """It reads each only once."""
    utils.get_env_var.cache_clear()  # type: ignore[attr-defined]

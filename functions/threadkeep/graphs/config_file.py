"""The only reader of `langgraph.json`, so that serving, `dev` and `build` agree on it. It imports no graph."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from threadkeep.env_file import decode, read_env_file
from threadkeep.errors import Misconfigured

CONFIG = "langgraph.json"
Shape = TypeVar("Shape", bound=BaseModel)


def named_path(folder: Path, name: str) -> Path:
    """A config that was written on Windows may have backslashes."""
    return folder / name.replace("\\", "/")


@dataclass(frozen=True)
class ConfigFile:
    """Each property raises `Misconfigured` if its key is wrong."""

    path: Path
    keys: dict[str, Any]
    # Why the file may not say what its author meant. Serving refuses it then.
    ambiguity: str | None = None

    @classmethod
    def read(cls, given: Path) -> "ConfigFile":
        """`given` is the file or its folder."""
        path, repeated = given / CONFIG if given.is_dir() else given, list[str]()

        def noting_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            names = [name for name, _ in pairs]
            repeated.extend(name for name in names if names.count(name) > 1)
            return dict(pairs)

        try:
            text = decode(path.read_bytes())
        except OSError as error:
            raise Misconfigured(f"THREADKEEP_CONFIG: could not read {path}: {error.strerror}.") from error
        garbled = f"{path} has unreadable characters. Save it as UTF-8." if "\ufffd" in text else None
        try:
            keys = json.loads(text, object_pairs_hook=noting_repeats)
        except json.JSONDecodeError as error:
            raise Misconfigured(
                garbled
                or f"{path} is not valid JSON: line {error.lineno}, column {error.colno}: {error.msg}. "
                "JSON takes straight double quotes, and no comments or trailing commas."
            ) from error
        if not isinstance(keys, dict):
            raise Misconfigured(f"{path} must hold a JSON object with `graphs`.")
        return cls(path, keys, garbled or (f"{path}: `{repeated[0]}` is given twice." if repeated else None))

    def section(self, key: str) -> dict[str, Any]:
        """The object at a key such as `store.index`. Empty if it is absent or null."""
        parent, _, name = key.rpartition(".")
        found = (self.section(parent) if parent else self.keys).get(name)
        if not isinstance(found, dict | None):
            raise Misconfigured(f"{self.path}: `{key}` must be an object.")
        return found or {}

    def parse(self, key: str, shape: type[Shape]) -> Shape:
        """That object, checked by the model of the feature that it sets up."""
        try:
            return shape.model_validate(self.section(key))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join([key, *map(str, first["loc"])])
            raise Misconfigured(
                f"{self.path}: `{where}`: {first['msg'].removeprefix('Value error, ')}."
            ) from None

    @property
    def graphs(self) -> dict[str, dict[str, Any]]:
        """Each entry in its long form, with a `path` and perhaps a `description`."""
        entries = self.keys.get("graphs")
        if not (isinstance(entries, dict) and entries):
            raise Misconfigured(
                f'{self.path} names no graph: `graphs` must name at least one, as {{"agent": "./agent.py:graph"}}.'
            )
        return {name: each if isinstance(each, dict) else {"path": each} for name, each in entries.items()}

    @property
    def dependencies(self) -> list[str]:
        entries = self.keys.get("dependencies", ["."]) or []
        if not (isinstance(entries, list) and all(isinstance(each, str) for each in entries)):
            raise Misconfigured(
                f'{self.path}: `dependencies` must be a list of folders and packages, such as ["."].'
            )
        return entries

    @property
    def env_file(self) -> Path | None:
        env = self.keys.get("env")
        return named_path(self.path.parent, env) if isinstance(env, str) else None

    @property
    def env(self) -> dict[str, Any]:
        """The variables, whether they stand in this file or in the one that it names."""
        env = read_env_file(self.env_file) if self.env_file else self.keys.get("env")
        if not isinstance(env, dict | None):
            raise Misconfigured(f"{self.path}: `env` must be the path of a file, or an object of variables.")
        return env or {}

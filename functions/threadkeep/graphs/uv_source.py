"""The packages that `"source": {"kind": "uv"}` names in a uv project or workspace. It needs no uv."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from threadkeep.errors import Misconfigured
from threadkeep.graphs.config_file import ConfigFile, named_path


class UvSource(BaseModel):
    kind: Literal["uv"]
    root: str = "."
    package: str | None = None


def source_folders(config: ConfigFile) -> list[Path]:
    """The folder of the package to serve, then those of the members that it needs. Empty without `source`."""
    if not config.section("source"):
        return []
    source = config.parse("source", UvSource)
    root = named_path(config.path.parent, source.root).resolve()
    if not (root / "pyproject.toml").is_file():
        raise Misconfigured(f"{config.path}: `source.root` names {root}, which has no pyproject.toml.")
    members = _members(root)
    names = [_name(source.package) if source.package else _nearest(members, config.path.parent.resolve())]
    if names[0] not in members:
        raise Misconfigured(
            f"{config.path}: `source.package` must name a package in {root}: {', '.join(members) or 'it has none'}."
        )
    for name in names:  # It grows.
        needed = dict.fromkeys(map(_name, pyproject(members[name])["project"].get("dependencies", [])))
        names += [each for each in needed if each in members and each not in names]
    return [members[name] for name in names]


def pyproject(folder: Path) -> dict[str, Any]:
    """Empty if the folder has none."""
    path = folder / "pyproject.toml"
    return read_toml(path) if path.is_file() else {}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise Misconfigured(f"{path} is not valid TOML: {error}.") from None


def _members(root: Path) -> dict[str, Path]:
    workspace = pyproject(root).get("tool", {}).get("uv", {}).get("workspace", {})

    def matching(key: str) -> set[Path]:
        patterns = [each for each in workspace.get(key, []) if Path(each).parts]
        return {path.resolve() for pattern in patterns for path in root.glob(pattern) if path.is_dir()}

    folders = [root, *sorted(matching("members") - matching("exclude"))]
    return {_name(name): each for each in folders if (name := pyproject(each).get("project", {}).get("name"))}


def _nearest(members: dict[str, Path], folder: Path) -> str:
    names = {path: name for name, path in members.items()}
    around = [names[each] for each in (folder, *folder.parents) if each in names]
    return next(iter(around or (members if len(members) == 1 else [])), "")


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()

"""The versions that a project has locked, from whichever kind of file it keeps them in."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from threadkeep.cli.deployment.dependencies.requirements import pin_in, with_includes
from threadkeep.cli.deployment.dependencies.uv import Uv, UvFailed
from threadkeep.cli.deployment.shipped import PINS
from threadkeep.errors import Misconfigured
from threadkeep.graphs.uv_source import pyproject, read_toml

# An entry of a pylock.toml's `packages`. The other kinds of file are read into the same form.
Package = dict[str, Any]


@dataclass
class Lock:
    """By package. Where two files name one, the first wins."""

    versions: dict[str, Version] = field(default_factory=dict)
    commits: dict[str, str] = field(default_factory=dict)  # Each as the address of a requirement.
    files: dict[str, Path] = field(default_factory=dict)

    def read(self, file: Path, folder: Path, uv: Uv) -> "Lock":
        """Adds what it holds for Lambda's platform, and for the package in `folder` if it covers a workspace."""
        try:
            for each in _packages(file, folder, uv):
                if not each.get("marker") or Marker(each["marker"]).evaluate(uv.markers, context="lock_file"):
                    self._add(each, file)
        except (UvFailed, KeyError, TypeError, ValueError) as error:
            raise Misconfigured(f"Could not read {file}. Lock the project again. {error}") from None
        return self

    def _add(self, package: Package, file: Path) -> None:
        name = canonicalize_name(package["name"])
        if name in self.files:
            return
        self.files[name] = file
        if git := package.get("vcs"):
            below = f"#subdirectory={git['subdirectory']}" if git.get("subdirectory") else ""
            self.commits[name] = f"git+{git['url']}@{git['commit-id']}{below}"
        elif "version" in package and not package.keys() & {"directory", "archive"}:
            self.versions[name] = Version(package["version"])


def project_lock(uv: Uv) -> Lock:
    files = [(file, folder) for folder in uv.project.local_folders() for file in _files(folder, uv)]
    lock = Lock()
    for file, folder in [*files, (uv.project.folder / PINS, uv.project.folder)]:
        if file.is_file():
            lock.read(file, folder, uv)
    return lock


def _files(folder: Path, uv: Uv) -> Iterator[Path]:
    if pyproject(folder) and any((each / "uv.lock").is_file() for each in (folder, *folder.parents)):
        yield Path(uv.run("workspace", "dir", folder=folder).strip()) / "uv.lock"
    yield from (folder / name for name in ("pylock.toml", "poetry.lock", "requirements.txt"))


def _packages(file: Path, folder: Path, uv: Uv) -> list[Package]:
    if file.name == "uv.lock":
        name = pyproject(folder).get("project", {}).get("name")
        exported = uv.run(
            *("export", "--frozen", "--format=pylock.toml", "--no-default-groups", "--python", uv.python),
            f"--package={name}" if name else "--all-packages",
            folder=folder,
        )
        return list(tomllib.loads(exported).get("packages", []))
    if file.name == "pylock.toml":
        return list(read_toml(file).get("packages", []))
    if file.name == "poetry.lock":
        return [_from_poetry(each) for each in read_toml(file).get("package", [])]
    pins = filter(None, (pin_in(line) for line, _ in with_includes(file)))
    return [{"name": each.name, "version": pin, "marker": str(each.marker or "")} for each, pin in pins]


def _from_poetry(entry: dict[str, Any]) -> Package:
    source, markers = entry.get("source", {}), entry.get("markers")
    marker = markers.get("main") if isinstance(markers, dict) else markers
    # An extra's packages are not installed unless something else needs them, and then the version still holds.
    package = {"name": entry["name"], "marker": None if "extra" in (marker or "") else marker}
    if source.get("type") == "git":
        # Poetry also takes `git@host:path`, which is no URL.
        url = re.sub(r"^([\w.-]+@[\w.-]+):", r"ssh://\1/", source["url"])
        return package | {"vcs": source | {"url": url, "commit-id": source["resolved_reference"]}}
    return package | ({} if source.get("type", "legacy") != "legacy" else {"version": entry["version"]})

"""What an adopter's folder adds to the artifact: its files, and the dependencies in its `langgraph.json`."""

import json
import os
import shutil
import subprocess
import tomllib
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from threadkeep.errors import Misconfigured
from threadkeep.graphs.config_file import CONFIG, ConfigFile, named_path

_SHIPPED_AGENT = ConfigFile(Path(CONFIG), {"graphs": {"agent": "threadkeep.agent.graph:agent"}})
_LEFT_OUT = (".*", "*.env", "__pycache__", "*.pyc", "*.egg-info", "node_modules", "samconfig.*")
_LEFT_OUT_AT_TOP = ("build", "dist", "tests", "infra", "template.yaml", "Makefile")


@dataclass(frozen=True)
class Project:
    folder: Path
    config: ConfigFile | None  # None: the shipped agent.

    @classmethod
    def find(cls) -> "Project":
        """The project that `dev` would serve from the current folder."""
        named = os.environ.get("THREADKEEP_CONFIG", "").strip()
        path = Path(named or CONFIG).absolute()
        if not (named or path.is_file()):
            return cls(Path.cwd(), None)
        config = ConfigFile.read(path)
        return cls(config.path.parent.resolve(), config)

    def install_arguments(self) -> list[str]:
        """For `uv pip install`, run in the project's folder."""
        arguments = []
        for entry in self.config.dependencies if self.config else []:
            path = named_path(self.folder, entry)
            if not entry.startswith((".", "/")) or path.is_file():
                arguments.append(entry)
            elif not path.is_dir():
                raise Misconfigured(f"{CONFIG} depends on {entry}, which does not exist.")
            elif _is_a_package(path):
                arguments.append(str(path))
            elif not path.resolve().is_relative_to(self.folder):
                raise Misconfigured(
                    f"{CONFIG} depends on {entry}, which is outside the project and is not a package. "
                    "Move it inside, or give it a pyproject.toml with a [build-system]."
                )
            else:
                for listing in (path / "requirements.txt", path / "pyproject.toml"):
                    if listing.is_file() and (listing.suffix == ".txt" or "project" in _toml(listing)):
                        arguments += ["--requirements", str(listing)]
        return arguments

    def copy_to(self, target: Path, *, avoiding: Path) -> None:
        """Leaves out hidden files and whatever git ignores, which is where secrets are kept."""
        target.mkdir()
        config = self.config or _SHIPPED_AGENT
        for name in self._files(avoiding) if self.config else []:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.folder / name, target / name)
        for graph_id, entry in config.graphs.items():
            location = str(entry.get("path")).rpartition(":")[0]
            copied = named_path(target, location).resolve()
            if location.endswith(".py") and not (copied.is_relative_to(target) and copied.is_file()):
                raise Misconfigured(
                    f"The graph {graph_id!r} is in {location}, which would not be in the artifact. The file must "
                    f"exist below {CONFIG}, by a relative path, and be neither hidden nor ignored by git."
                )
        # A folder outside the project is a package, and is installed with the other dependencies.
        inside = [
            entry
            for entry in config.dependencies
            if entry.startswith(".")
            and (folder := named_path(target, entry).resolve()).is_relative_to(target)
            and folder.is_dir()
        ]
        keys = {name: value for name, value in config.keys.items() if not (name == "env" and config.env_file)}
        (target / CONFIG).write_text(json.dumps({**keys, "dependencies": inside}, indent=2))

    def _files(self, avoiding: Path) -> list[str]:
        avoided = {avoiding, self.config and self.config.env_file and self.config.env_file.resolve()}
        found = []
        for parent, folders, files in os.walk(self.folder, followlinks=True):
            here = Path(parent)
            patterns = _LEFT_OUT + (_LEFT_OUT_AT_TOP if here == self.folder else ())
            for names in (folders, files):
                names[:] = [
                    name
                    for name in names
                    if not any(fnmatch(name, pattern) for pattern in patterns)
                    and (here / name).resolve() not in avoided
                    and not (here / name / "pyvenv.cfg").is_file()
                    and not here.resolve().is_relative_to((here / name).resolve())  # A link back up.
                ]
            found += [
                str((here / name).relative_to(self.folder)) for name in files if (here / name).is_file()
            ]
        ignored = self._ignored_by_git([*found, CONFIG])
        # A project that is ignored whole lies inside somebody else's repository.
        return found if CONFIG in ignored else [name for name in found if name not in ignored]

    def _ignored_by_git(self, names: list[str]) -> set[str]:
        if not shutil.which("git"):
            return set()
        listing = b"\0".join(os.fsencode(name) for name in names)
        command = ["git", "check-ignore", "--stdin", "-z"]
        done = subprocess.run(command, cwd=self.folder, input=listing, capture_output=True, check=False)
        return set(os.fsdecode(done.stdout).split("\0"))


def _is_a_package(folder: Path) -> bool:
    project = folder / "pyproject.toml"
    return (folder / "setup.py").is_file() or (project.is_file() and "build-system" in _toml(project))


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise Misconfigured(f"{path} is not valid TOML: {error}.") from None

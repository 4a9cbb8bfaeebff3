"""The files whose change makes `dev` reload: the project's Python code, its `langgraph.json` and its env files."""

import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import watchfiles

from threadkeep.env_file import SHARED_SETTINGS, read_env_file
from threadkeep.errors import Misconfigured
from threadkeep.graphs.config_file import CONFIG, ConfigFile, named_path

_NOT_CODE = {"__pycache__", "node_modules", "site-packages"}
# A folder with one of these is a virtual environment, a conda environment, or what `build` has made.
_MARKS = {"pyvenv.cfg", "conda-meta", "threadkeep-build.json"}


class ProjectFiles:
    def __init__(self, environment: Mapping[str, str], data_folder: Path) -> None:
        """`environment` is the real one, without what `.env` adds."""
        self._environment, self._data_folder = environment, data_folder.resolve()
        self._named: set[Path] = set()
        self._roots: set[Path] = set()
        self._folders, self._contents = self._scan()

    @contextmanager
    def watching(self, on_change: Callable[[set[Path]], None]) -> Iterator[None]:
        stopped = threading.Event()
        thread = threading.Thread(target=self._watch, args=(on_change, stopped), name="watcher", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()

    def _watch(self, on_change: Callable[[set[Path]], None], stopped: threading.Event) -> None:
        while not stopped.is_set():
            folders = self._folders
            # Each folder by itself: a recursive watch would spend the system's watches on `.venv`.
            batches = watchfiles.watch(
                *folders,
                watch_filter=self._may_matter,
                recursive=False,
                stop_event=stopped,
                rust_timeout=200,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            try:
                for number, batch in enumerate(batches):
                    # The first look finds what was saved before this watch began.
                    if batch or number == 0:
                        self._compare(on_change)
                    if self._folders != folders:
                        break
            except FileNotFoundError:
                self._compare(on_change)
            except OSError as error:
                print(f"Cannot watch the project, so it will not be reloaded: {error}", file=sys.stderr)
                return

    def _may_matter(self, _: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        return path.suffix == ".py" or path in self._named or path in self._folders or path.is_dir()

    def _compare(self, on_change: Callable[[set[Path]], None]) -> None:
        """By content, so that a file which is generated anew at each start changes nothing."""
        before = self._contents
        self._folders, self._contents = self._scan()
        if changed := {path for path, _ in before.items() ^ self._contents.items()}:
            on_change(changed)

    def _scan(self) -> tuple[set[Path], dict[Path, int]]:
        self._read_config()
        folders, files = {each.parent for each in self._named}, set(self._named)
        walked: set[Path] = set()
        for root in self._roots:
            for parent, inner, names in os.walk(root, followlinks=True):
                here = Path(parent).resolve()
                foreign = here == self._data_folder or _MARKS.intersection(inner + names)
                if here in walked or (foreign and here != root):
                    inner.clear()
                    continue
                walked.add(here)
                inner[:] = [each for each in inner if not each.startswith(".") and each not in _NOT_CODE]
                if here.name == "build":
                    # Setuptools copies the project there each time it is installed or built.
                    inner[:] = [each for each in inner if each.partition(".")[0] not in ("lib", "bdist")]
                files |= {here / each for each in names if each.endswith(".py") and not each.startswith(".")}
        contents = {}
        for file in files:
            # Reading a pipe, as some password managers make of `.env`, would wait for its writer.
            with suppress(OSError):
                if file.is_file():
                    contents[file] = zlib.crc32(file.read_bytes())
        folders |= walked | {each.resolve().parent for each in contents if each.is_symlink()}
        return {each for each in folders if each.is_dir()}, contents

    def _read_config(self) -> None:
        """While a file is broken, what it named before is still watched."""
        self._add_named(Path(".env"))
        self._add_named(SHARED_SETTINGS)
        with suppress(Misconfigured, OSError):
            variables = {
                **read_env_file(SHARED_SETTINGS),
                **(read_env_file(Path(".env")) if Path(".env").is_file() else {}),
                **self._environment,
            }
            given = Path(variables.get("THREADKEEP_CONFIG", "").strip() or CONFIG)
            self._add_named(given / CONFIG if given.is_dir() else given)
            config = ConfigFile.read(given)
            folder = config.path.resolve().parent
            self._roots.add(folder)
            if config.env_file:
                self._add_named(config.env_file)
            local = [each for each in config.dependencies if each.startswith(".")]
            self._roots |= {named_path(folder, each).resolve() for each in local}
            for entry in config.graphs.values():
                file = named_path(folder, str(entry.get("path")).rpartition(":")[0].strip())
                if file.suffix == ".py":
                    self._roots.add(file.resolve().parent)

    def _add_named(self, file: Path) -> None:
        self._named |= {file.parent.resolve() / file.name, file.resolve()}

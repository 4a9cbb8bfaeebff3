"""Finds the Python version that Lambda runs. Only that version can write its bytecode."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from uv import find_uv_bin

from threadkeep.errors import Misconfigured

VERSION = "3.13"
VERSIONS = ("3.11", "3.12", VERSION, "3.14")


def lambda_python(given: Path | None = None, version: str = VERSION) -> Path:
    if given is not None:
        program = shutil.which(given)
        if program is None or not _is_cpython(program, version):
            raise Misconfigured(
                f"--python must name CPython {version}, which the functions will run. {given} is not that."
            )
        return Path(program).absolute()
    for candidate in _candidates(version):
        if candidate and _is_cpython(candidate, version):
            return Path(candidate)
    raise Misconfigured(
        f"The build needs Python {version}, which the functions will run, and could neither find nor download it. "
        "Install it, and name it with --python PATH."
    )


def _candidates(version: str) -> Iterator[str]:
    yield sys.executable
    yield _uv("find", "--no-project", version)
    # pyenv's shims answer only for the version that is selected.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    yield from map(str, sorted(pyenv.glob(f"versions/{version}.*/bin/python"), reverse=True))
    print(f"Downloading Python {version} with uv.")
    _uv("install", "--no-bin", version)
    yield _uv("find", "--no-project", version)


def _uv(*arguments: str) -> str:
    command = [find_uv_bin(), "python", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def _is_cpython(program: str, version: str) -> bool:
    question = "import sys; print(sys.implementation.cache_tag + sys.abiflags)"
    try:
        done = subprocess.run([program, "-I", "-c", question], capture_output=True, text=True, check=False)
    except OSError:
        return False
    return done.stdout.strip() == "cpython-" + version.replace(".", "")

"""Makes the one folder that every function runs from."""

import json
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Collection
from importlib.metadata import distribution
from pathlib import Path

from threadkeep.cli.deployment.dependencies.install import install
from threadkeep.cli.deployment.project import Project
from threadkeep.cli.deployment.trim import trim
from threadkeep.errors import Misconfigured

LAMBDA_LIMIT_BYTES = 250 * 1024 * 1024
MANIFEST = "threadkeep-build.json"
_PACKAGE = Path(__file__).resolve().parents[2]
_STREAM_SCRIPT = '#!/bin/sh\ncd "$LAMBDA_TASK_ROOT" && exec python3 -m threadkeep.handlers.stream\n'


def build_artifact(
    project: Project, out: Path, arch: str, python: Path, *, zipped: bool = True, models: Collection[str] = ()
) -> int:
    """Returns its size in bytes. A build that fails leaves the previous artifact as it was.

    `zipped`: it must fit Lambda's limit for a zip. `models`: names such as `anthropic:...`, whose provider's
    package it must hold.
    """
    out = out.resolve()
    if out.exists() and not (out.is_dir() and ((out / MANIFEST).is_file() or not any(out.iterdir()))):
        raise Misconfigured(f"{out} holds something other than an earlier build. Choose another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".threadkeep-build-", dir=out.parent) as name:
        scratch = Path(name)
        root = scratch / "artifact"
        root.mkdir()
        # The project's files wait outside, so that only libraries are trimmed.
        project.copy_to(scratch / "project", avoiding=out)
        _compile(scratch / "project", scratch, python, strict=True)
        install(project, root, arch, python, models)
        trim(root)
        shutil.copytree(scratch / "project", root / "project", dirs_exist_ok=True)
        _add_threadkeep(root)
        (root / MANIFEST).write_text(json.dumps({"architecture": arch}))
        if zipped:
            # Compiling is the slowest part, and only adds to the size.
            _check_fits_zip(root, _open_to_all(root), " even before its bytecode")
        _compile(root, root, python, strict=False)
        size = _open_to_all(root)
        if zipped:
            _check_fits_zip(root, size)
        if out.exists():
            out.rename(scratch / "previous")
        root.rename(out)
    return size


def _check_fits_zip(root: Path, size: int, stage: str = "") -> None:
    if size > LAMBDA_LIMIT_BYTES:
        raise Misconfigured(
            f"The artifact would take {size / 1e6:.0f} MB{stage}, and Lambda allows "
            f"{LAMBDA_LIMIT_BYTES / 1e6:.0f} for a zip. The largest parts are {_largest(root)}. Drop a dependency, "
            "or use `threadkeep build --image`: a container image may take 10 GB."
        )


def _add_threadkeep(root: Path) -> None:
    def left_out(folder: str, names: list[str]) -> list[str]:
        return [
            "__pycache__",
            *(["cli", "local", "testing", "__main__.py"] if Path(folder) == _PACKAGE else []),
        ]

    shutil.copytree(_PACKAGE, root / "threadkeep", ignore=left_out)
    version = distribution("threadkeep").version
    info = root / f"threadkeep-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: threadkeep\nVersion: {version}\n")
    (root / "stream.sh").write_text(_STREAM_SCRIPT)
    (root / "stream.sh").chmod(0o755)


def _compile(folder: Path, root: Path, python: Path, *, strict: bool) -> None:
    """Lambda's disk is read-only and zip rounds file times, so the bytecode must not depend on either.

    Not `strict` for libraries, which ship templates and samples that are named `.py` but are not Python.
    """
    command = [
        *(str(python), "-I", "-W", "ignore", "-m", "compileall", "-q", "-j", "0"),
        *("--invalidation-mode", "unchecked-hash", "-s", str(root), "-p", "/var/task", str(folder)),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode and (strict or "Error compiling" not in done.stdout):
        raise Misconfigured(f"Could not compile for Lambda:\n{done.stdout}{done.stderr}".strip())


def _open_to_all(root: Path) -> int:
    """Lambda runs as another user, so a strict umask here would make the files unreadable there."""
    size = 0
    for path in (root, *root.rglob("*")):
        status = path.stat()
        path.chmod(0o755 if status.st_mode & 0o100 else 0o644)
        size += status.st_size if path.is_file() else 0
    return size


def _largest(root: Path) -> str:
    sizes = Counter(
        {part.name: sum(path.stat().st_size for path in (part, *part.rglob("*"))) for part in root.iterdir()}
    )
    return ", ".join(f"{name} ({size / 1e6:.0f} MB)" for name, size in sizes.most_common(5))

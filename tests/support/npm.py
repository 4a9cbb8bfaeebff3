"""The unmodified npm SDK. `installed_sdk()` gives the folder whose scripts can import it."""

import subprocess
from pathlib import Path

from tests.support.programs import missing, require_program


def installed_sdk():
    return installed_in(Path(__file__).parents[1] / "http" / "protocol" / "npm")


def installed_in(folder):
    """The folder, once it has the packages that its package.json names."""
    installed = folder / "node_modules" / ".package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < (folder / "package.json").stat().st_mtime:
        options = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--no-update-notifier"]
        install = subprocess.run(
            [require_program("npm"), "install", *options], cwd=folder, capture_output=True
        )
        if install.returncode:
            missing(f"npm could not install the packages of {folder.name}: {install.stderr.decode()[-500:]}")
    return folder

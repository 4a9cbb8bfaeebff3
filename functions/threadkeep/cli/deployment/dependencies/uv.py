"""Runs uv for Lambda's platform, with the project's index settings."""

import configparser
import json
import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from threadkeep.cli.deployment.dependencies import poetry
from threadkeep.cli.deployment.project import Project
from threadkeep.env_file import decode
from threadkeep.errors import Misconfigured

MACHINES = {"x86_64": "x86_64", "arm64": "aarch64"}
_GLIBC = "2_34"  # Amazon Linux 2023's.
# As variables, since an address may hold a password and any user can read a command line.
_PIP_SETTINGS = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "timeout": "UV_HTTP_TIMEOUT",
    "retries": "UV_HTTP_RETRIES",
}


class UvFailed(Misconfigured):
    """Its text is uv's own."""

    @property
    def is_conflict(self) -> bool:
        return "No solution found" in str(self)

    @property
    def is_about_versions(self) -> bool:
        """Not so if an index is down. That must never pass for a reason to move a locked version."""
        return "Failed to fetch" not in str(self)


@dataclass(frozen=True)
class Uv:
    project: Project
    arch: str
    python: Path

    def run(self, *arguments: str | Path, folder: Path | None = None) -> str:
        done = subprocess.run(
            [find_uv_bin(), "--quiet" if arguments[0] == "pip" else "--no-progress", *arguments],
            cwd=folder or self.project.uv_folder(),
            env=os.environ | self._variables | {"NO_COLOR": "1", "UV_NO_WRAP": "1"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode:
            raise UvFailed(done.stderr.strip())
        return done.stdout

    def pip(self, *arguments: str | Path) -> None:
        platform = f"--python-platform={MACHINES[self.arch]}-manylinux_{_GLIBC}"
        no_index = self._pip_config.get("no-index", "").lower() in ("1", "true", "yes", "on")
        self.run("pip", *arguments, "--python", self.python, platform, *["--no-index"] * no_index)

    @cached_property
    def markers(self) -> dict[str, str]:
        """What an environment marker finds on Lambda."""
        question = [str(self.python), "-I", "-c", "import json, sys; print(json.dumps(sys.version_info[:3]))"]
        major, minor, micro = json.loads(subprocess.run(question, capture_output=True, check=True).stdout)
        return {
            "python_version": f"{major}.{minor}",
            "python_full_version": f"{major}.{minor}.{micro}",
            "implementation_version": f"{major}.{minor}.{micro}",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": MACHINES[self.arch],
        }

    @cached_property
    def _variables(self) -> dict[str, str]:
        settings = dict(self._pip_config)
        if sources := [url for folder in self.project.local_folders() for url in poetry.index_urls(folder)]:
            settings["extra-index-url"] = " ".join([*sources, settings.get("extra-index-url", "")])
        variables = {
            name: ("," if key == "find-links" else " ").join(settings[key].split())
            for key, name in _PIP_SETTINGS.items()
            if settings.get(key)
        }
        if "UV_EXTRA_INDEX_URL" in variables:
            # As pip does, go on to the next index if the first that has the name has no version that fits.
            variables["UV_INDEX_STRATEGY"] = "unsafe-first-match"
        # As with pip, a variable wins over the file.
        return {name: value for name, value in variables.items() if name not in os.environ}

    @cached_property
    def _pip_config(self) -> dict[str, str]:
        if (path := self.project.pip_config()) is None:
            return {}
        parser = configparser.RawConfigParser()
        try:
            parser.read_string(decode(path.read_bytes()))
        except OSError as error:
            raise Misconfigured(f"`pip_config_file`: could not read {path}: {error.strerror}.") from None
        except configparser.Error:
            # Its message quotes the line, which may hold a password.
            raise Misconfigured(
                f"`pip_config_file`: {path} must have a [global] section, with one `name = value` for each setting."
            ) from None
        sections = [parser[name] for name in ("global", "install") if name in parser]
        return {key.replace("_", "-"): value for each in sections for key, value in each.items()}

"""Builds the images with Docker's command line, and pushes them to ECR.

SAM could push them, but it does not follow Docker's contexts, and would give each function a repository and a copy.
"""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from threadkeep.aws import account
from threadkeep.cli.deployment.image_context import HANDLERS, STREAM
from threadkeep.errors import Misconfigured, ThreadkeepError

_PLATFORMS = {"x86_64": "linux/amd64", "arm64": "linux/arm64"}
# An attestation would wrap the image in an index, which Lambda refuses. Older Dockers have no flag for this.
_ENVIRONMENT = {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}


@dataclass(frozen=True)
class Images:
    repository: str
    handlers: str
    stream: str


def require_engine() -> None:
    advice = "`threadkeep build --image` needs no Docker, and writes a folder that another machine can build."
    if not shutil.which("docker"):
        raise Misconfigured(f"Deploying an image needs Docker, and it is not installed here. {advice}")
    done = subprocess.run(["docker", "version"], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Misconfigured(
            f"Deploying an image needs Docker, and its engine does not answer:\n{done.stderr.strip()}\n{advice}"
        )


def publish(context: Path, stack: str, arch: str) -> Images:
    """Both images go to one repository, which stores the layers that they share once."""
    name = "threadkeep/" + "-".join(re.findall(r"[a-z0-9]+", stack.lower()))
    for target in (HANDLERS, STREAM):
        options = ["--pull", "--platform", _PLATFORMS[arch], "--target", target, "--tag", f"{name}:{target}"]
        _docker("build", *options, str(context))
    repository, (user, password) = account.image_repository(name), account.registry_login()
    _docker("login", "--username", user, "--password-stdin", repository.partition("/")[0], stdin=password)
    # CloudFormation updates a function only if the address of its image is new.
    release = f"{repository}:{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
    for target in (HANDLERS, STREAM):
        _docker("tag", f"{name}:{target}", f"{release}-{target}")
        _docker("push", f"{release}-{target}")
        # Takes off only this tag, which would keep every release on this disk.
        _docker("image", "rm", f"{release}-{target}")
    return Images(repository, f"{release}-{HANDLERS}", f"{release}-{STREAM}")


def _docker(*arguments: str, stdin: str = "") -> None:
    command = ["docker", *arguments]
    if subprocess.run(command, input=stdin, text=True, env=os.environ | _ENVIRONMENT, check=False).returncode:
        raise ThreadkeepError(f"`docker {arguments[0]}` failed. Its own message is above.")

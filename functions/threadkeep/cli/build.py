"""`threadkeep build`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

# Where template.yaml looks for the code.
DEFAULT_OUT = Path("build/lambda")


class Architecture(StrEnum):
    x86_64 = "x86_64"
    arm64 = "arm64"


Python = Annotated[
    Path | None, typer.Option(metavar="PATH", help="A Python 3.13. By default one is found or downloaded.")
]


def build(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the artifact goes.")] = DEFAULT_OUT,
    arch: Annotated[Architecture, typer.Option(help="The functions' processor.")] = Architecture.x86_64,
    python: Python = None,
) -> None:
    """Build the folder that every Lambda function runs from.

    It holds Threadkeep, the graphs and dependencies that langgraph.json names (without one, the shipped
    agent), and their bytecode. It needs no Docker.
    """
    from threadkeep.cli.deployment.artifact import build_artifact
    from threadkeep.cli.deployment.lambda_python import VERSION, lambda_python
    from threadkeep.cli.deployment.project import Project

    project, interpreter = Project.find(), lambda_python(python)
    print(f"Building for Python {VERSION} on {arch}.")
    size = build_artifact(project, out, arch, interpreter)
    print(f"Built {out}: {size / 1e6:.0f} MB.")

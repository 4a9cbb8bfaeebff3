"""Prints each lower bound in `pyproject.toml` as a pin, for `make test-lowest`."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


def lowest_pins():
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    extras = [project["optional-dependencies"][name] for name in ("anthropic", "bedrock", "google")]
    needed = [Requirement(each) for listed in (project["dependencies"], *extras) for each in listed]
    bounds = ((each.name, bound) for each in needed for bound in each.specifier)
    return "".join(f"{name}=={bound.version}\n" for name, bound in bounds if bound.operator in (">=", "~="))


if __name__ == "__main__":
    # `mcp` brings it. A later one makes the lowest Starlette warn, in output that the manual's tests compare.
    print(lowest_pins() + "python-multipart<0.0.13")

"""Compares the installed packages with what Threadkeep and the project need, before an import fails on them.

Installing Threadkeep upgrades LangChain under a project's old packages, and `uv run` takes it back down.
"""

import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, distribution, distributions, version

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from threadkeep.errors import Misconfigured

_CORE = "langchain-core"
_STACK = ("langchain", "langgraph", "pydantic")


def check_installed() -> None:
    """Refuses versions that Threadkeep cannot run on. Warns of packages that cannot run on those that it can."""
    if unmet := {each.name: each for each in _unmet(distribution("threadkeep"))}:
        lines = [f"  {name} is {version(name)}, but Threadkeep needs {each}" for name, each in unmet.items()]
        if _CORE in unmet and version(_CORE).startswith("0."):
            lines.append(
                f"Threadkeep cannot run a project that needs {_CORE} below 1.0. Move it to LangChain 1."
            )
        raise Misconfigured(
            "\n".join(["This environment has versions that Threadkeep cannot run on:", *lines])
            + "\nUpgrade them, also in the project's lock file, or `uv run` and `uv sync` will bring them back."
        )
    held_back = [
        (package, each)
        for package in distributions()
        for each in _unmet(package)
        if not (_is_server(package.name) or _is_server(each.name))
    ]
    if not held_back:
        return
    lines = sorted(
        {
            f"  {package.name} {package.version} needs {each}, not {version(each.name)}"
            for package, each in held_back
        }
    )
    if any(_is_for_langchain_0(each) for _, each in held_back):
        lines.append(f"Threadkeep cannot run a package that needs {_CORE} below 1.0.")
    headline = "Warning: these packages do not fit the installed versions, and may fail:"
    advice = "Upgrade them, or install the project and Threadkeep in one command."
    print(headline, *lines, advice, sep="\n", file=sys.stderr)


def _unmet(package: Distribution) -> Iterator[Requirement]:
    for line in package.requires or []:
        if not line.lower().startswith(_STACK):
            continue
        try:
            needed = Requirement(line)
        except InvalidRequirement:
            continue
        if needed.marker and not needed.marker.evaluate({"extra": ""}):
            continue
        found = next(iter(distributions(name=needed.name)), None)
        if found and not needed.specifier.contains(found.version, prereleases=True):
            yield needed


def _is_for_langchain_0(needed: Requirement) -> bool:
    ceilings = [each for each in needed.specifier if each.operator in ("<", "<=", "==", "~=")]
    return canonicalize_name(needed.name) == _CORE and any(
        each.version.startswith("0.") or str(each) in ("<1", "<1.0", "<1.0.0") for each in ceilings
    )


def _is_server(name: str) -> bool:
    """LangGraph's own server may stay installed, and is never loaded."""
    from threadkeep.cli.deployment.dependencies.resolver import SERVER_PACKAGES

    return canonicalize_name(name) in SERVER_PACKAGES

"""Says why no versions will do, in terms of the project's own files where it can."""

import os
import re
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from threadkeep.cli.deployment.dependencies.uv import UvFailed
from threadkeep.cli.deployment.dependencies.versions import Versions

CORE = "langchain-core"
# uv's proof may go through every release of a package.
_READABLE_LINES = 6


def explain(failure: UvFailed, versions: Versions) -> str:
    try:
        alone = versions.resolver.resolve([], versions.pins | versions.locked)
    except UvFailed as error:
        return f"The project's own dependencies cannot be met for Lambda.\n{_causes([error], versions)}"
    outside = versions.out_of_range(alone.versions)
    if CORE in outside and (old := _clash(Requirement(f"{CORE}>=1"), versions)):
        return (
            f"This project needs {CORE} below 1.0, but Threadkeep needs {versions.ours[CORE]}. Move it to "
            f"LangChain 1, and raise or remove what holds it back.\n{_causes([old], versions)}"
        )
    clashes = {name: clash for name in outside if (clash := _clash(versions.ours[name], versions))}
    # A package that the project names is the cause, and the others follow from it.
    clashes = {
        name: each for name, each in clashes.items() if versions.resolver.theirs.naming(name)
    } or clashes
    sides = [
        f"The project's dependencies lead to {name} {alone.version(name)}, but Threadkeep needs {versions.ours[name]}."
        for name in clashes
    ]
    headline = " ".join(sides) or "The project's dependencies do not fit Threadkeep's."
    causes = _causes(list(clashes.values()) or [failure], versions)
    return f"{headline} Raise or loosen what is in the way.\n{causes}"


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.anchor == Path.cwd().anchor else str(path)


def _clash(needed: Requirement, versions: Versions) -> UvFailed | None:
    try:
        versions.resolver.resolve([needed], versions.pins | versions.locked)
    except UvFailed as error:
        return error if error.is_conflict else None
    return None


def _causes(errors: list[UvFailed], versions: Versions) -> str:
    """The project's requirements that uv's proofs mention. The first proof too, if it is short or all there is."""
    mentioned = set(re.findall(r"[a-z0-9][a-z0-9-]*", " ".join(map(str, errors))))
    lines = []
    for each, path in versions.resolver.theirs.declared:
        name = canonicalize_name(each.name)
        pin = versions.pins.get(name) if name in versions.ours else None
        if name in mentioned and name != "threadkeep" and not (pin and each.specifier.contains(pin)):
            lines.append(f"  {shown(path)} asks for {each}")
    if not lines or len(str(errors[0]).splitlines()) <= _READABLE_LINES:
        lines.append(f"uv says: {str(errors[0]).removeprefix('error: ')}")
    return "\n".join(dict.fromkeys(lines))

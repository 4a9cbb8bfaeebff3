"""Asks uv which versions meet the requirements, and has it install them."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from threadkeep.cli.deployment.dependencies.locks import Package
from threadkeep.cli.deployment.dependencies.requirements import Requirements
from threadkeep.cli.deployment.dependencies.uv import Uv
from threadkeep.graphs.uv_source import read_toml

# LangGraph's own server and its command line.
SERVER_PACKAGES = ("langgraph-cli", "langgraph-api", "langgraph-runtime-inmem")
# Our requirements go in as a package's, so that uv's messages say whose they are.
_OURS = "threadkeep-runtime"


@dataclass(frozen=True)
class Resolution:
    packages: dict[str, Package]

    def version(self, name: str) -> Version | None:
        found = self.packages.get(name, {}).get("version")
        return Version(found) if found else None

    @property
    def versions(self) -> dict[str, Version]:
        return {name: version for name in self.packages if (version := self.version(name))}


@dataclass(frozen=True)
class Resolver:
    uv: Uv
    theirs: Requirements
    # The address of each locked git commit, by package.
    commits: Mapping[str, str]
    scratch: Path

    def resolve(
        self,
        ours: Iterable[Requirement],
        preferred: Mapping[str, Version],
        held: Mapping[str, Version] | None = None,
        wheels_only: Collection[str] = (),
    ) -> Resolution:
        """`preferred` versions give way to any requirement, and `held` ones to none. Raises `UvFailed`."""
        needs = f"dependencies = {json.dumps([str(each) for each in ours])}"
        stand_in = self._write("ours/pyproject.toml", [f'[project]\nname = "{_OURS}"\nversion = "0"', needs])
        entries = (f'[[packages]]\nname = "{name}"\nversion = "{each}"' for name, each in preferred.items())
        # uv prefers what its output file already holds.
        output = self._write("pylock.toml", ['lock-version = "1.0"\ncreated-by = "threadkeep"', *entries])
        self.uv.pip(
            "compile",
            *self._inputs([f"{_OURS} @ {stand_in.parent.as_uri()}"], held or {}),
            *("--output-file", output, f"--no-emit-package={_OURS}"),
            *(f"--only-binary={name}" for name in wheels_only),
        )
        return Resolution({each["name"]: each for each in read_toml(output).get("packages", [])})

    def install(self, ours: Iterable[Requirement], chosen: Resolution, target: Path) -> None:
        """From the project's files again, since uv's output leaves out the passwords of their addresses."""
        inputs = self._inputs(map(str, ours), chosen.versions, flag="--requirements=")
        self.uv.pip("install", *inputs, "--target", target, "--no-editable", "--link-mode=copy")

    def _inputs(self, ours: Iterable[str], held: Mapping[str, Version], flag: str = "") -> list[str]:
        listed = self._write("requirements.in", [*self.theirs.lines, *ours])
        options = {
            "constraints": [*self.theirs.constraints, *(f"{name}=={each}" for name, each in held.items())],
            "overrides": [f"{self._with_extras(name)} @ {address}" for name, address in self.commits.items()],
            # Threadkeep is on no index, so whatever has its name there is a stranger's. It is copied in instead.
            "excludes": ["threadkeep", *SERVER_PACKAGES],
        }
        return [
            *(f"{flag}{path}" for path in (listed, *self.theirs.files)),
            # As addresses, because uv splits these options at spaces.
            *(f"--{name}={self._write(f'{name}.txt', lines).as_uri()}" for name, lines in options.items()),
        ]

    def _with_extras(self, name: str) -> str:
        """An override replaces the whole requirement."""
        extras = {extra for each, _ in self.theirs.naming(name) for extra in each.extras}
        return f"{name}[{','.join(extras)}]"

    def _write(self, name: str, lines: Iterable[str]) -> Path:
        path = self.scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

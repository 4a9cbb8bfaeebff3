"""The keys of `langgraph.json` that say what to build on. One that is null or empty is not given."""

import re
from dataclasses import dataclass
from typing import Any

from threadkeep.cli.deployment.lambda_python import VERSION, VERSIONS
from threadkeep.errors import Misconfigured
from threadkeep.graphs.config_file import ConfigFile

_DISTROS = ("debian", "bookworm", "wolfi")
# All that such an image adds to Python is the server whose place Threadkeep takes.
_SERVER_IMAGE = re.compile(r"(^|/)langchain/langgraph")


@dataclass(frozen=True)
class BuildKeys:
    python_version: str = ""
    image_distro: str = "debian"
    base_image: str = ""
    node_version: str = ""
    dockerfile_lines: tuple[str, ...] = ()

    @classmethod
    def of(cls, config: ConfigFile | None) -> "BuildKeys":
        if config is None:
            return cls()

        def matching(key: str, pattern: str, expected: str) -> str:
            """The pattern's first group."""
            given = str(config.keys.get(key) or "").strip()
            if found := re.fullmatch(pattern, given):
                return found[1]
            if given:
                raise Misconfigured(f"{config.path}: `{key}` must be {expected}, and is {given}.")
            return ""

        pythons = "|".join(map(re.escape, VERSIONS))
        base = matching("base_image", r"(\S+)", "the name of an image")
        return cls(
            matching("python_version", rf"({pythons})([.-].+)?", f"one of {', '.join(VERSIONS)}"),
            matching("image_distro", f"({'|'.join(_DISTROS)})", f"one of {', '.join(_DISTROS)}") or "debian",
            "" if _SERVER_IMAGE.search(base) else base,
            matching("node_version", r"(\d+)(\.[\d.]+)?", 'a major version, such as "22"'),
            _lines(config, config.keys.get("dockerfile_lines") or []),
        )

    @property
    def image_python(self) -> str:
        return self.python_version or VERSION

    def zip_python(self, fixed: str | None) -> tuple[str, str | None]:
        """The version, and why it is not the one that was asked for. `fixed` is one that the template insists on."""
        asked = self.python_version
        if fixed and asked not in ("", fixed):
            return fixed, "the Runtime in template.yaml says so"
        if asked == "3.11" and not fixed:
            # Its glibc is 2.26, and the wheels of tiktoken and NumPy need 2.28.
            return "3.12", "Lambda's own 3.11 runs on a Linux that is too old for the dependencies"
        return fixed or asked or VERSION, None


def _lines(config: ConfigFile, given: Any) -> tuple[str, ...]:
    if not (isinstance(given, list) and all(isinstance(each, str) for each in given)):
        raise Misconfigured(f"{config.path}: `dockerfile_lines` must be a list of strings.")
    lines = tuple(line for each in given for line in each.replace("\r\n", "\n").split("\n"))
    return lines if any(line.strip() and not line.lstrip().startswith("#") for line in lines) else ()

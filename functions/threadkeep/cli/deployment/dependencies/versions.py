"""Chooses the versions: every locked one that can be kept, then Threadkeep's pins, then the newest."""

import re
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.version import Version

from threadkeep.cli.deployment.dependencies.resolver import Resolution, Resolver
from threadkeep.cli.deployment.dependencies.uv import UvFailed

_NO_WHEEL = "it has no wheel for Lambda's Python and processor"
_STEP = re.compile(r"(?:(?P<package>[\w.-]+)\S* depends on|you require) (?P<needs>[\w.-]+)\S*?(?=,? )")


@dataclass
class Versions:
    resolver: Resolver
    ours: dict[str, Requirement]
    pins: dict[str, Version]
    locked: dict[str, Version]
    # Why a locked version cannot be kept, by package. Empty until that is known.
    reasons: dict[str, str] = field(default_factory=dict)
    _held: dict[str, Version] = field(default_factory=dict)
    _wheels_only: set[str] = field(default_factory=set)

    def choose(self) -> Resolution:
        """Raises `UvFailed` if no versions will do, locked or not."""
        for name in self.out_of_range(self.locked):
            self.reasons[name] = f"Threadkeep needs {name}{self.ours[name].specifier}"
        chosen, asked = self._resolve(self._held), set[str]()
        while True:
            if name := next((each for each in _without_wheels(chosen) if each not in asked), ""):
                asked.add(name)
                chosen = self._with_a_wheel(name, chosen)
            # uv drops a preference as soon as an earlier choice is in its way, though that one could have given way.
            elif name := next((each for each in self.moved(chosen) if each not in self.reasons), ""):
                chosen = self._keeping(name, chosen)
            else:
                break
        for name in self.moved(chosen):
            self.reasons[name] = self.reasons[name] or self._reason(name, chosen)
        return chosen

    def moved(self, chosen: Resolution) -> list[str]:
        return [
            name for name, version in chosen.versions.items() if self.locked.get(name, version) != version
        ]

    def out_of_range(self, versions: dict[str, Version]) -> list[str]:
        return [
            name
            for name, needed in self.ours.items()
            if name in versions and not needed.specifier.contains(versions[name], prereleases=True)
        ]

    def _resolve(self, held: dict[str, Version], *wheels_only: str) -> Resolution:
        preferred = self.pins | {name: each for name, each in self.locked.items() if name not in self.reasons}
        return self.resolver.resolve(self.ours.values(), preferred, held, {*self._wheels_only, *wheels_only})

    def _keeping(self, name: str, chosen: Resolution) -> Resolution:
        """With this locked version too, if that costs no other. Otherwise with our pin of it, if that fits."""
        self._held |= dict(chosen.versions.items() & self.locked.items())
        try:
            kept = self._resolve(self._held | {name: self.locked[name]})
        except UvFailed as error:
            if not error.is_about_versions:
                raise
            self.reasons[name] = ""
            pinned = name in self.pins and self.pins[name] != chosen.version(name)
            return self._resolve(self._held) if pinned else chosen
        self._held[name] = self.locked[name]
        return kept

    def _with_a_wheel(self, name: str, chosen: Resolution) -> Resolution:
        """Source builds here if it is pure Python. It is not, if another version has a wheel for one platform."""
        others = {other: each for other, each in self._held.items() if other != name}
        try:
            replaced = self._resolve(others, name)
        except UvFailed:
            return chosen
        wheels = replaced.packages.get(name, {}).get("wheels", [])
        if all(each.get("url", each.get("path", "")).endswith("-any.whl") for each in wheels):
            return chosen
        self._held = others
        self._wheels_only.add(name)
        if self.locked.get(name) == chosen.version(name):
            self.reasons[name] = _NO_WHEEL
        return self._resolve(self._held)

    def _reason(self, name: str, chosen: Resolution) -> str:
        """With every other version fixed, uv's proof is short, and names the requirement that is in the way."""
        try:
            self._resolve(chosen.versions | {name: self.locked[name]})
        except UvFailed as error:
            for step in _STEP.finditer(str(error)):
                if name in (step["package"], step["needs"]):
                    return step[0].replace("you require", "the project asks for")
            if "wheels" in str(error):
                return _NO_WHEEL
        return "it does not fit the other versions, or the index does not have it"


def _without_wheels(chosen: Resolution) -> list[str]:
    return [name for name, each in chosen.packages.items() if "sdist" in each and not each.get("wheels")]

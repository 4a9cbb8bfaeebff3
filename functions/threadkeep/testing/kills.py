"""Runs a scenario once whole, and then once for each place where its run could be killed."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import pytest

from threadkeep.testing.deployment import Deployment
from threadkeep.testing.outside_calls import OutsideCall, OutsideCalls
from threadkeep.testing.processes import Place, Process

_ASKED = """
SELECT FROM threadkeep.effects WHERE lease_token = %(token)s AND state = 'started'
    AND EXISTS (SELECT FROM threadkeep.approvals WHERE kind = 'unknown_outcome')
"""


@dataclass(frozen=True)
class Kill:
    """What followed from one kill. `asked`: a call's outcome was unknown, so the run stopped to ask a person."""

    point: str
    repeated: list[str] = field(default_factory=list)
    asked: bool = False
    error: BaseException | None = None


class KillsFailed(AssertionError):
    def __init__(self, kills: list[Kill]) -> None:
        self.kills = kills
        failed = [each for each in kills if each.repeated or each.error]
        lines = [f"{len(failed)} of {len(kills)} kills went wrong."]
        for kill in failed:
            lines += [f"Killed {kill.point}:", *(f"    made twice: {name}" for name in kill.repeated)]
            if kill.error:
                cause = str(kill.error).partition("\n")[0]
                lines.append(f"    the scenario failed: {type(kill.error).__name__}: {cause}")
        if any(each.repeated for each in failed):
            lines.append(
                "Put such a call inside `once`. If it does no harm to repeat it, name it in `may_repeat`."
            )
        super().__init__("\n".join(lines))


class _PersonAsked(Exception):
    """Ends a scenario, whose next decision was meant for another approval and would repeat the call."""


class _Trial:
    """One run of the scenario. `target` is a kind of place, and how many of that kind come before it."""

    def __init__(self, deployment: Deployment, target: tuple[str, int] | None = None) -> None:
        self._db, self._target = deployment.db, target
        self.reached: list[Place] = []
        self.victim: Process | None = None
        self.asked = False
        self._lock = threading.Lock()

    def dies_at(self, process: Process, place: Place) -> bool:
        if self.victim:
            # An SDK's client goes on with the scenario, and may have told the run to repeat the call.
            if process.claim.run_id != self.victim.claim.run_id:
                self.stop_if_asked()
            return False
        with self._lock:
            earlier = sum(each.kind == place.kind for each in self.reached)
            self.reached.append(place)
            if (place.kind, earlier) == self._target:
                self.victim = process
            return self.victim is process

    def stop_if_asked(self) -> None:
        if self.victim and not self.asked:
            self.asked = bool(self._db.rows(_ASKED, token=self.victim.claim.fence.token))
        if self.asked:
            raise _PersonAsked


def kill_at_every_step(
    deployment: Deployment,
    calls: OutsideCalls,
    scenario: Callable[[], object],
    restore: Callable[[], None],
    may_repeat: Sequence[str],
) -> list[Kill]:
    __tracebackhide__ = True
    earlier, spared = len(calls.made), deployment.engine.dies_at

    def play(trial: _Trial) -> None:
        deployment.engine.dies_at = trial.dies_at
        deployment.checks.append(trial.stop_if_asked)
        try:
            scenario()
            deployment.wait()
        finally:
            deployment.checks.remove(trial.stop_if_asked)
            deployment.engine.dies_at = spared

    def counted() -> list[OutsideCall]:
        made = _without_idempotent_repeats(calls.made[earlier:])
        return [each for each in made if not any(_matches(each, pattern) for pattern in may_repeat)]

    play(whole := _Trial(deployment))
    if not whole.reached:
        raise AssertionError("The scenario ran no node, so there is nothing to kill.")
    for name in sorted(calls.recorded - {each.kind for each in calls.made[earlier:]}):
        advice = "If it should, record it in the module that calls it."
        warnings.warn(f"The scenario never calls the recorded `{name}`. {advice}", stacklevel=3)
    expected, kills, seen = counted(), [], Counter[str]()
    for place in whole.reached:
        restore()
        trial, error = _Trial(deployment, (place.kind, seen[place.kind])), None
        seen[place.kind] += 1
        try:
            play(trial)
        except (Exception, pytest.fail.Exception) as failure:
            error = failure
        deployment.wait_until_idle()
        try:
            trial.stop_if_asked()
        except _PersonAsked:
            error = None
        if not (trial.victim or error):
            error = AssertionError("It never came here again. It must take the same steps each time.")
        point = place.shown + (f" (time {seen[place.kind]})" if seen[place.kind] > 1 else "")
        kills.append(Kill(point, _repeated(counted(), expected), trial.asked, error))
    restore()
    if any(each.repeated or each.error for each in kills):
        raise KillsFailed(kills) from next((each.error for each in kills if each.error), None)
    return kills


def _matches(call: OutsideCall, pattern: str) -> bool:
    return pattern in (call.name, call.kind) or fnmatchcase(call.name, pattern)


def _without_idempotent_repeats(made: list[OutsideCall]) -> list[OutsideCall]:
    """`once` runs its call again under one key only if that is `idempotent`, or a person has said so."""
    last = dict(each.effect for each in made if each.effect)
    return [each for each in made if not each.effect or last[each.effect[0]] is each.effect[1]]


def _repeated(made: list[OutsideCall], expected: list[OutsideCall]) -> list[str]:
    """Counted by kind, since a repeated call may carry a new id. Where it does not, its name tells which it was."""
    extra = Counter((each.kind, each.node) for each in made) - Counter(
        (each.kind, each.node) for each in expected
    )
    found = []
    for kind in extra:
        alike = [each for each in made if (each.kind, each.node) == kind]
        names = Counter(each.name for each in alike)
        usual = Counter(each.name for each in expected if (each.kind, each.node) == kind)
        twice = [name for name, count in names.items() if count > max(usual[name], 1)]
        found += [name + alike[0].where for name in twice or [alike[-1].name]]
    return found

"""Compares what is stored with what a case expects. No model is asked to judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from threadkeep.cli.scoring.cases import Case, Check, Conversation
from threadkeep.memory.facts import Memory
from threadkeep.memory.similarity import sentences


@dataclass(frozen=True)
class Outcome:
    """One check, and the stored texts that it found."""

    expected: Literal["keep", "never"]
    pattern: str
    found: list[str]
    passed: bool


@dataclass(frozen=True)
class Reading:
    """How things stood once the job had read a conversation."""

    replies: list[str]
    error: str | None
    facts: list[str]
    summaries: list[str]
    checks: list[Outcome]


@dataclass(frozen=True)
class Result:
    case: Case
    readings: list[Reading]
    seconds: float

    @property
    def checks(self) -> list[Outcome]:
        return [check for reading in self.readings for check in reading.checks]

    @property
    def failed_calls(self) -> int:
        return sum(reading.error is not None for reading in self.readings)

    @property
    def verdict(self) -> str:
        return (
            "FAILED" if self.failed_calls else "ok" if all(each.passed for each in self.checks) else "MISSED"
        )


def judge(
    conversation: Conversation, stored: Sequence[Memory], replies: list[str], error: str | None
) -> Reading:
    """A call that failed passes no check, though it stored nothing wrong."""
    facts = sorted(
        each.content + (f" ({each.scope})" if each.scope else "") for each in stored if each.kind != "summary"
    )
    summaries = sorted(each.content for each in stored if each.kind == "summary")
    told = [sentence.strip() for summary in summaries for sentence in sentences(summary)]

    def outcome(expected: Literal["keep", "never"], check: Check) -> Outcome:
        found = list(filter(check.finds, facts + told if check.summaries else facts))
        return Outcome(expected, check.has, found, not error and bool(found) == (expected == "keep"))

    checks = [outcome("keep", each) for each in conversation.keep]
    checks += [outcome("never", each) for each in conversation.never]
    if conversation.no_facts:
        checks.append(Outcome("never", "any fact", facts, not (error or facts)))
    return Reading(replies, error, facts, summaries, checks)

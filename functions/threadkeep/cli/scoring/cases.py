"""Test conversations, and what should be stored after each. `docs/memory-quality.md` gives the format."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from threadkeep.cli.scoring.patterns import check_pattern, matches
from threadkeep.env_file import decode
from threadkeep.errors import Invalid
from threadkeep.text import scrub

BUILT_IN = Path(__file__).with_name("cases.yaml")

Text = Annotated[str, Field(min_length=1), AfterValidator(scrub)]
Pattern = Annotated[str, AfterValidator(check_pattern)]
_ONE_OR_MANY = BeforeValidator(lambda given: given if isinstance(given, list) else [given] if given else [])


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)


class Check(_Part):
    has: Pattern
    unless: Pattern | None = None
    summaries: bool = False

    @model_validator(mode="before")
    @classmethod
    def _may_be_bare(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"has": given}

    def finds(self, text: str) -> bool:
        return matches(self.has, text) and not (self.unless and matches(self.unless, text))


class Conversation(_Part):
    """The messages that a thread gains before the job reads it."""

    thread: Text | None = None
    days_ago: float = Field(0, ge=0, le=36500)
    messages: list[
        Annotated[dict[Literal["user", "assistant", "tool"], Text], Field(min_length=1, max_length=1)]
    ] = Field(min_length=1)
    keep: Annotated[list[Check], _ONE_OR_MANY] = []
    never: Annotated[list[Check], _ONE_OR_MANY] = []
    no_facts: bool = False


class Case(_Part):
    """One user's conversations, in the order in which the job reads them."""

    name: Text
    category: Text = "own"
    conversations: list[Conversation] = Field(min_length=1)

    @model_validator(mode="after")
    def _checks_something(self) -> "Case":
        if not any(each.keep or each.never or each.no_facts for each in self.conversations):
            raise ValueError("it checks nothing. Give a conversation keep, never or no_facts")
        return self


class _Loader(yaml.BaseLoader):  # type: ignore[misc]
    """Every value stays text, so that `no` and `0821` are what the user said."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[str, Any]:
        return _without_repeats(self.construct_pairs(node, deep))


def read_cases(file: Path) -> list[Case]:
    text = decode(file.read_bytes())
    if "\ufffd" in text:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        raise Invalid(f"{file}, line {line}: it has unreadable characters. Save the file as UTF-8.")
    try:
        given = _parsed(text, file.suffix.lower())
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise Invalid(f"{file} cannot be read: {' '.join(str(error).split())}") from None
    if not given:
        raise Invalid(f"{file} has no cases.")
    cases = [_case(each, f"{file}, case {number}") for number, each in enumerate(given, 1)]
    [(name, count)] = Counter(case.name for case in cases).most_common(1)
    if count > 1:
        raise Invalid(f"{file} has {count} cases that are called {name}. Give each a name of its own.")
    return cases


def select(cases: Sequence[Case], names: Sequence[str]) -> list[Case]:
    categories = dict.fromkeys(case.category for case in cases)
    if unknown := [each for each in names if each not in (*categories, *(case.name for case in cases))]:
        raise Invalid(f"No case or category is called {unknown[0]}. The categories: {', '.join(categories)}.")
    return [case for case in cases if not names or case.name in names or case.category in names]


def _parsed(text: str, suffix: str) -> list[Any]:
    if suffix == ".json":
        documents = [json.loads(text, object_pairs_hook=_without_repeats)]
    else:
        documents = list(yaml.load_all(text, _Loader))
    return [case for each in documents if each for case in (each if isinstance(each, list) else [each])]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Both parsers would keep the last, and a message or a check would be lost unseen."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(
                f'"{key}" is given twice in one place, first as {next(v for k, v in pairs if k == key)}'
            )
    return dict(pairs)


def _case(given: Any, place: str) -> Case:
    if not isinstance(given, dict):
        raise Invalid(f"{place}: a case must have a name and conversations.")
    try:
        return Case.model_validate(given)
    except ValidationError as error:
        causes = [
            f"{' '.join(str(step + 1) if isinstance(step, int) else step for step in each['loc'])}: {each['msg']}"
            for each in error.errors()
        ]
        said = "; ".join(cause.removeprefix(": ").replace("Value error, ", "") for cause in causes)
        raise Invalid(f"{place} ({given.get('name', 'no name')}): {said}.") from None

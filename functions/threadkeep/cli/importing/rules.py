"""Says whose each thread and item is, and what it is called here. For each field, the first rule that gives it wins."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, StringConstraints, ValidationError

from threadkeep.cli.importing.csv_map import CsvMap
from threadkeep.cli.importing.outcomes import NotTaken, Skipped
from threadkeep.cli.importing.source_threads import SourceThread
from threadkeep.errors import Misconfigured
from threadkeep.identity import Caller

_GROUPS = ("user", "tenant", "graph", "thread_id")


def _as_text(value: Any) -> Any:
    """An id is often a number or a UUID in the source. In a token it is text."""
    return str(value) if type(value) in (int, UUID) else value


def _as_list(value: Any) -> Any:
    return re.split(r"\s*[,;]\s*", value) if isinstance(value, str) else value


Name = Annotated[str, StringConstraints(pattern="^[^\x00]+$"), BeforeValidator(_as_text)]


class Answer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: Name | None = None
    tenant: Name | None = None
    email: Name | None = None
    groups: Annotated[tuple[Name, ...], BeforeValidator(_as_list)] = ()
    graph: Name | None = None
    thread_id: Name | None = None
    context: dict[str, JsonValue] | None = None
    metadata: dict[str, JsonValue] | None = None
    namespace: tuple[Name, ...] | None = None


@dataclass(frozen=True)
class SourceItem:
    """What a rule is shown of a Store item."""

    namespace: tuple[str, ...]
    key: str
    value: Any


@dataclass(frozen=True)
class Rules:
    thread_function: Callable[[SourceThread], Any] | None
    item_function: Callable[[SourceItem], Any] | None
    table: CsvMap
    thread_patterns: Sequence[re.Pattern[str]]
    namespace_patterns: Sequence[re.Pattern[str]]
    # For each field, the key of the metadata that holds it.
    keys: Mapping[str, str | None]
    defaults: Mapping[str, str | None]
    has_tenants: bool

    def for_thread(self, thread: SourceThread) -> Answer:
        found = _merged(
            _asked(self.thread_function, thread),
            self.table.for_thread(thread.id),
            _matched(self.thread_patterns, thread.id),
        )
        for name, key in self.keys.items():
            if key and name not in found:
                # A thread may go from graph to graph, and is then its last one's.
                if key in thread.varying and name != "graph":
                    raise NotTaken(
                        "several_owners", f"Its checkpoints differ in {key!r}. Say whose it is with --map."
                    )
                found[name] = thread.metadata.get(key)
        return _validated(_merged(found, self.defaults))

    def for_item(self, item: SourceItem) -> Answer:
        return _validated(
            _merged(
                _asked(self.item_function, item),
                self.table.for_namespace(item.namespace),
                _matched(self.namespace_patterns, ".".join(item.namespace)),
                self.defaults,
            )
        )

    def owner(self, answer: Answer, *, needs_user: bool = True) -> Caller:
        if needs_user and answer.user is None:
            raise NotTaken("no_owner", "No rule gives it a user.")
        # With the wrong tenant, no token would ever reach it.
        if self.has_tenants and answer.tenant is None:
            raise NotTaken("no_tenant", "THREADKEEP_TENANT_CLAIM is set, and no rule gives it a tenant.")
        if answer.tenant is not None and not self.has_tenants:
            raise NotTaken(
                "no_tenants_here", "A rule gives it a tenant, but THREADKEEP_TENANT_CLAIM is not set."
            )
        return Caller(answer.user or "", answer.tenant, answer.email, answer.groups)


def thread_pattern(text: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise Misconfigured(f"--thread-pattern is not a regular expression: {error}.") from None
    if not pattern.groupindex or not pattern.groupindex.keys() <= set(_GROUPS):
        raise Misconfigured(
            f"--thread-pattern needs named groups, such as (?P<user>[^:]+). The names are {', '.join(_GROUPS)}."
        )
    return pattern


def namespace_pattern(text: str) -> re.Pattern[str]:
    """`memories.{user}` matches that namespace, and all below it. `*` stands for any one label."""
    named = re.findall(r"\{(.*?)\}", text)
    if not named or len(set(named)) < len(named) or not set(named) <= {"user", "tenant"}:
        raise Misconfigured("--namespace-pattern needs {user}, {tenant} or both, as in memories.{user}.")
    holes = {"{user}": "(?P<user>[^.]+)", "{tenant}": "(?P<tenant>[^.]+)", "*": "[^.]+"}
    parts = re.split(r"(\{\w+\}|\*)", text)
    return re.compile("".join(holes.get(part, re.escape(part)) for part in parts) + r"(\..*)?", re.DOTALL)


def _merged(*answers: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for each in reversed(answers) for name, value in each.items() if value not in (None, "")
    }


def _matched(patterns: Sequence[re.Pattern[str]], text: str) -> dict[str, Any]:
    return next((found.groupdict() for each in patterns if (found := each.fullmatch(text))), {})


def _asked(function: Callable[[Any], Any] | None, about: Any) -> Mapping[str, Any]:
    try:
        answer = function(about) if function else None
    except Exception as error:
        raise NotTaken("rule_failed", f"Your function raised {type(error).__name__}: {error}") from None
    if answer is False:
        raise Skipped("left_out", "Your function left it out.")
    return answer if isinstance(answer, Mapping) else {"user": answer}


def _validated(found: dict[str, Any]) -> Answer:
    try:
        return Answer(**found)
    except ValidationError as error:
        fault = error.errors()[0]
        raise NotTaken(
            "rule_failed", f"A rule's `{fault['loc'][0]}` cannot be used: {fault['msg']}."
        ) from None

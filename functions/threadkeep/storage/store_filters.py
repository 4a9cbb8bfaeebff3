"""Turns the namespace and the filter of a Store search into SQL on `store s`."""

from collections.abc import Iterator, Mapping
from typing import Any

from threadkeep.errors import Invalid
from threadkeep.storage.database import to_json
from threadkeep.text import scrub

_ORDER = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}


def under(prefix: str) -> str:
    """The prefix in this placeholder, and all below it. A range of bytes, so no character acts as a pattern."""
    return f"(s.prefix = {prefix} OR (s.prefix ~>=~ ({prefix} || '.') AND s.prefix ~<~ ({prefix} || '/')))"


class Conditions:
    """Builds SQL fragments, and gathers the values that they refer to."""

    def __init__(self) -> None:
        self.params: dict[str, Any] = {}

    def bind(self, value: Any) -> str:
        name = f"p{len(self.params)}"
        self.params[name] = value
        return f"%({name})s"

    def under(self, prefix: str) -> str:
        return under(self.bind(prefix))

    def matching(self, wanted: Mapping[str, Any] | None) -> str:
        tests = [test for key, value in (wanted or {}).items() for test in self._tests([str(key)], value)]
        return " AND ".join(tests) or "true"

    def _tests(self, path: list[str], wanted: Any) -> Iterator[str]:
        if not isinstance(wanted, Mapping) or not wanted:
            yield self._compare(path, "$eq", wanted)
            return
        for key, value in wanted.items():
            if str(key).startswith("$"):
                yield self._compare(path, key, value)
            else:
                yield from self._tests([*path, str(key)], value)

    def _compare(self, path: list[str], operator: str, operand: Any) -> str:
        field = f"(s.value #> {self.bind(scrub(path))}::text[])"
        try:
            given = f"{self.bind(to_json(operand))}::jsonb"
        except (TypeError, ValueError) as error:
            raise Invalid(f"A filter must be JSON: {error}.", code="invalid_filter") from error
        if operator in ("$eq", "$ne"):
            return f"coalesce({field}, 'null') {'=' if operator == '$eq' else '<>'} {given}"
        if operator not in _ORDER:
            raise Invalid(
                f"Unknown filter operator {operator!a}. Use $eq, $ne, $gt, $gte, $lt or $lte.",
                code="invalid_filter",
            )
        if isinstance(operand, str):
            text = f"""({field} #>> '{{}}') COLLATE "C" {_ORDER[operator]} {self.bind(scrub(operand))}"""
            return f"jsonb_typeof({field}) = 'string' AND {text}"
        if isinstance(operand, int | float) and not isinstance(operand, bool):
            return f"jsonb_typeof({field}) = 'number' AND {field} {_ORDER[operator]} {given}"
        raise Invalid(f"{operator} compares with a number or a string.", code="invalid_filter")

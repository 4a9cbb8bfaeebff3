"""The filter that an `@auth.on` handler returns, as a condition in SQL."""

from collections.abc import Mapping
from typing import Any

from threadkeep.errors import Misconfigured
from threadkeep.storage.database import Database, Statement, to_json

MetadataFilter = Mapping[str, Any]


def condition(wanted: MetadataFilter | None, metadata: str = "metadata") -> Statement:
    """`metadata` is the jsonb expression to test. A filter that is not understood raises, and so admits nothing."""
    params: dict[str, Any] = {}

    def param(value: Any) -> str:
        params[name := f"allowed_{len(params)}"] = value
        return f"%({name})s"

    def test(key: str, operator: str, value: Any) -> str:
        stored = f"({metadata}) -> {param(key)}::text"
        if operator == "$eq":
            return f"{stored} = {param(to_json(value))}::jsonb"
        if operator == "$contains":
            return f"{stored} @> {param(to_json(value if isinstance(value, list) else [value]))}::jsonb"
        raise _not_understood(operator)

    def all_of(group: Any) -> str:
        if not isinstance(group, Mapping):
            raise _not_understood(type(group).__name__)
        tests = []
        for key, value in group.items():
            if key in ("$or", "$and") and isinstance(value, list) and value:
                tests.append("(" + f" {key[1:].upper()} ".join(map(all_of, value)) + ")")
            elif key.startswith("$") or value == {}:
                raise _not_understood(key)
            else:
                operators = value if isinstance(value, Mapping) else {"$eq": value}
                tests += [test(key, *each) for each in operators.items()]
        return f"({' AND '.join(tests) or 'true'})"

    return Statement(f"({all_of(wanted or {})} IS TRUE)", params)


def admits(db: Database, wanted: MetadataFilter | None, metadata: Mapping[str, Any]) -> bool:
    """Postgres decides this too, so that one record and a search cannot disagree."""
    if not wanted:
        return True
    test = condition(wanted, "%(metadata)s::jsonb")
    return bool(db.rows(f"SELECT WHERE {test.sql}", **test.params, metadata=to_json(metadata)))


def _not_understood(part: str) -> Misconfigured:
    return Misconfigured(
        f"An `@auth.on` handler returned a filter with `{part}`. A filter takes values, $eq, $contains, $and and $or."
    )

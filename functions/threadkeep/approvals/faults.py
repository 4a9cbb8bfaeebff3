"""What is wrong with an answer or an edit, as facts that can be put into any language."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from ipaddress import IPv4Address, IPv6Address
from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID

from pydantic import AnyUrl, Field, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

if TYPE_CHECKING:
    from jsonschema import FormatChecker
    from jsonschema import ValidationError as SchemaViolation

MOST = 20
Schema = dict[str, Any]
Path = tuple[str | int, ...]

# As lenient as the Pydantic model that the schema came from.
_FORMATS: dict[str, Any] = {
    "date": date,
    "date-time": datetime,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "uri": AnyUrl,
    "ipv4": IPv4Address,
    "ipv6": IPv6Address,
    "email": Annotated[str, Field(pattern=r"[^@\s]@[^@\s]+\.[^@\s]")],
}
_KINDS = ("type", "enum")
# Pydantic's errors that a schema does not foresee: the rule, and where the error has its value.
_OF_PYDANTIC = {
    "greater_than_equal": ("minimum", "ge"),
    "greater_than": ("exclusiveMinimum", "gt"),
    "less_than_equal": ("maximum", "le"),
    "less_than": ("exclusiveMaximum", "lt"),
    "multiple_of": ("multipleOf", "multiple_of"),
    "string_too_short": ("minLength", "min_length"),
    "decimal_max_places": ("decimals", "decimal_places"),
    "decimal_max_digits": ("digits", "max_digits"),
    "date_past": ("past", ""),
    "date_future": ("future", ""),
    "datetime_past": ("past", ""),
    "datetime_future": ("future", ""),
    "timezone_aware": ("timezone", ""),
}


@dataclass(frozen=True)
class Fault:
    """`rule` is a keyword of JSON Schema, or one of the others in `fault_words`. `expected` is its value."""

    path: Path
    rule: str
    expected: Any = None


def in_value(schema: Schema, value: Any, *, formats: bool = False) -> list[Fault]:
    """Empty if the schema is broken: the graph's own validation has the last word, and must not be blocked."""
    from jsonschema import Draft202012Validator, SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        Draft202012Validator.check_schema(schema)
        # An empty registry: a `$ref` is never fetched from the network.
        checker = _format_checker() if formats else None
        validator = Draft202012Validator(schema, registry=Registry(), format_checker=checker)
        return _distinct(fault for error in validator.iter_errors(value) for fault in _faults_of(error))
    except (SchemaError, Unresolvable):
        return []


def from_pydantic(error: ValidationError, schema: Schema, value: Any) -> list[Fault]:
    """What a model's own validators had against an answer."""
    faults = []
    for each in error.errors():
        path, part = _located(each["loc"], value)
        context, named = each.get("ctx", {}), at(schema, path).get("format")
        if named in _FORMATS and in_value({"format": named}, part, formats=True):
            faults.append(Fault(path, "format", named))
        elif each["type"] == "decimal_parsing":
            faults.append(Fault(path, "type", ["number"]))
        elif each["type"] in _OF_PYDANTIC:
            rule, key = _OF_PYDANTIC[each["type"]]
            if named in ("date", "date-time") and key:
                rule = {"ge": "from", "gt": "after", "le": "until", "lt": "before"}[key]
            faults.append(Fault(path, rule, to_jsonable_python(context.get(key))))
        else:
            said = str(context.get("error", each["msg"])).partition("\n")[0]
            faults.append(Fault(path, "custom", said[:300]) if said else Fault(path, "not"))
    return _distinct(faults)


def is_about(error: ValidationError, value: Any) -> bool:
    return all(_located(each["loc"], value)[1] == each["input"] for each in error.errors())


def resolved(given: Any, whole: Schema) -> Schema:
    """Sees through `X | None` and a reference to a definition, as Pydantic writes them."""
    schema = given if isinstance(given, dict) else {}
    options = schema.get("anyOf")
    if isinstance(options, list) and len(options) == 2 and options[1] == {"type": "null"}:
        schema = {**(options[0] if isinstance(options[0], dict) else {}), **schema}
    definitions = whole.get("$defs")
    name = str(schema.get("$ref")).removeprefix("#/$defs/")
    if isinstance(definitions, dict) and isinstance(definitions.get(name), dict):
        schema = {**definitions[name], "title": None, **schema}
    return schema


def at(whole: Schema, path: Path) -> Schema:
    """The schema of one part of a value, or an empty one."""
    schema = resolved(whole, whole)
    for step in path:
        properties = schema.get("properties")
        inner = properties.get(step) if isinstance(properties, dict) else None
        schema = resolved(schema.get("items") if isinstance(step, int) else inner, whole)
    return schema


def _located(steps: Iterable[str | int], value: Any) -> tuple[Path, Any]:
    """Pydantic's location also names the members of a union."""
    path: list[str | int] = []
    for step in steps:
        if step in (
            value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        ):
            path.append(step)
            value = value[step]
    return tuple(path), value


def _format_checker() -> "FormatChecker":
    from jsonschema import FormatChecker

    checker = FormatChecker(())
    for name, kind in _FORMATS.items():

        def fits(value: object, kind: Any = kind) -> bool:
            return not isinstance(value, str) or TypeAdapter(kind).validate_python(value) is not None

        checker.checks(name, raises=ValidationError)(fits)
    return checker


def _distinct(faults: Iterable[Fault]) -> list[Fault]:
    found: list[Fault] = []
    for fault in faults:
        # Once the kind of value is wrong, nothing else about it is worth saying.
        if fault not in found and not any(each.path == fault.path and each.rule in _KINDS for each in found):
            others = [each for each in found if each.path != fault.path or fault.rule not in _KINDS]
            found = [*others, fault]
        if len(found) == MOST:
            break
    return found


def _faults_of(error: "SchemaViolation") -> Iterator[Fault]:
    path, rule = tuple(error.absolute_path), str(error.validator or "not")
    expected: Any = error.validator_value
    given: Any = error.instance
    schema = error.schema if isinstance(error.schema, dict) else {}
    if "propertyNames" in error.relative_schema_path and "propertyNames" not in path:
        yield Fault((*path, given), "propertyNames")
    elif rule in ("required", "dependentRequired"):
        lists = (
            [expected] if rule == "required" else [names for key, names in expected.items() if key in given]
        )
        yield from (
            Fault((*path, name), "required") for names in lists for name in names if name not in given
        )
    elif rule == "additionalProperties":
        known, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
        extra = (
            name for name in given if name not in known and not any(re.search(p, name) for p in patterns)
        )
        yield from (Fault((*path, name), rule) for name in extra)
    elif rule in ("anyOf", "oneOf") and error.context:
        yield from _of_alternatives(path, error.context)
    elif rule == "type" and not ("enum" in schema or "const" in schema):
        yield Fault(path, rule, [expected] if isinstance(expected, str) else expected)
    elif rule in ("type", "enum", "const"):
        yield Fault(path, "enum", [schema["const"]] if "const" in schema else schema["enum"])
    elif rule == "items":
        yield Fault(path, "maxItems", len(schema.get("prefixItems", ())))
    elif rule == "pattern" and isinstance(examples := schema.get("examples"), list) and examples:
        yield Fault(path, "example", examples[0])
    elif rule == "pattern":
        # Few people can read a regular expression.
        yield Fault(path, rule)
    else:
        # The value of the others is a schema, which tells a person nothing.
        yield Fault(path, rule, expected if isinstance(expected, str | int | float) else None)


def _of_alternatives(path: Path, errors: list["SchemaViolation"]) -> list[Fault]:
    """The faults of the one option that was evidently meant, or else what each of the options wants."""
    grouped: dict[str | int, list[Fault]] = {}
    for error in errors:
        grouped.setdefault(error.relative_schema_path[0] if error.relative_schema_path else -1, []).extend(
            _faults_of(error)
        )
    options = [_distinct(faults) for faults in grouped.values()]
    other_kinds = [faults[0] for faults in options if faults[0].path == path and faults[0].rule in _KINDS]
    meant = [faults for faults in options if faults[0] not in other_kinds]
    types = list(dict.fromkeys(name for each in other_kinds if each.rule == "type" for name in each.expected))
    # This is how some versions of Pydantic describe a `Decimal`.
    if "number" in types and [[each.rule for each in faults] for faults in meant] == [["pattern"]]:
        return [Fault(path, "type", ["number"])]
    if len(meant) > 1:
        # The members of a tagged union each fix one field to a value of their own.
        tags = [
            next((each for each in faults if each.rule == "enum" and len(each.expected) == 1), None)
            for faults in meant
        ]
        if untagged := [faults for faults, tag in zip(meant, tags, strict=True) if tag is None]:
            meant = untagged
        elif len({tag.path for tag in tags if tag}) == 1 and tags[0]:
            return [replace(tags[0], expected=[tag.expected[0] for tag in tags if tag])]
    if not meant:
        choices = [choice for each in other_kinds if each.rule == "enum" for choice in each.expected]
        # Null stands for leaving a field out, which is not what someone who filled it in wants to hear.
        types = [name for name in types if name != "null"] or ([] if choices else types)
        meant = [
            [Fault(path, rule, wanted)] for rule, wanted in (("enum", choices), ("type", types)) if wanted
        ]
    if len(meant) == 1:
        return meant[0]
    return [Fault(path, "anyOf", [faults[0] for faults in meant[:5]])]

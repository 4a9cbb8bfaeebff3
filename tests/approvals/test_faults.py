"""Every way in which an answer can miss its schema, in the words that a person gets."""

import re
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import AwareDatetime, BaseModel, Field, PastDate, TypeAdapter, ValidationError

from threadkeep.approvals import fault_words, faults


class Card(BaseModel):
    kind: Literal["card"]
    digits: int = Field(title="卡号")


class Cash(BaseModel):
    kind: Literal["cash"]


class Basket(BaseModel):
    payments: list[Card] | None = None


def schema_of(kind):
    return TypeAdapter(kind).json_schema()


PAYMENT = schema_of(Annotated[Card | Cash, Field(discriminator="kind")])
NAMED = {"properties": {"a": {"title": "Boxes"}}}
ONE = {"const": 1}
CASES = [
    ({"type": "integer", "minimum": 3}, 1.5, "Enter a whole number."),
    (
        {"type": ["string", "number", "array"]},
        None,
        "Enter text, a number or a list in square brackets, [ ].",
    ),
    ({"type": "string", "enum": ["slow", "fast"]}, 1, "Choose “slow” or “fast”."),
    ({"enum": list(range(50))}, -1, "“10”, “11” or another of the choices."),
    (ONE, 2, "Choose “1”."),
    ({"minimum": 1.0}, 0, "Enter 1 or more."),
    ({"maximum": 9}, 10, "Enter 9 or less."),
    ({"exclusiveMinimum": 0}, 0, "Enter more than 0."),
    ({"exclusiveMaximum": 0.5}, 1, "Enter less than 0.5."),
    ({"multipleOf": 5}, 7, "Enter a multiple of 5."),
    ({"minLength": 1}, "", "Write at least 1 character."),
    ({"maxLength": 2}, "abc", "Shorten this to 2 characters or fewer."),
    ({"pattern": r"^\d{6}$"}, "x", "not in the form that is asked for."),
    ({"pattern": r"^\d{6}$", "examples": ["100080"]}, "x", "like this example: 100080"),
    *(({"format": name}, "soon", "Enter a") for name in faults._FORMATS),
    ({"minItems": 2}, [], "List at least 2 items."),
    ({"maxItems": 1}, [1, 2], "List at most 1 item."),
    ({"uniqueItems": True}, [1, 1], "List each item only once."),
    ({"items": ONE}, [1, 2], "Your answer › item 2: Choose “1”."),
    ({"prefixItems": [ONE], "items": False}, [1, 2], "List at most 1 item."),
    ({"prefixItems": [ONE], "unevaluatedItems": False}, [1, 2], "Leave out the items"),
    ({"contains": ONE}, [2], "Include an item"),
    ({"contains": ONE, "minContains": 2}, [1], "Include at least 2 items"),
    ({"contains": ONE, "maxContains": 1}, [1, 1], "Include at most 1 item"),
    ({**NAMED, "required": ["a", "b"]}, {}, "Boxes: Fill this in. b: Fill this in."),
    ({**NAMED, "dependentRequired": {"b": ["a"], "c": ["d"]}}, {"b": 1}, "Boxes: Fill this in."),
    ({"dependentSchemas": {"b": {"required": ["c"]}}}, {"b": 1}, "c: Fill this in."),
    ({**NAMED, "additionalProperties": False}, {"a": 1, "z": 1}, "z: There is no such field."),
    ({"patternProperties": {"^a": ONE}}, {"ab": 2}, "ab: Choose “1”."),
    ({"unevaluatedProperties": False}, {"z": 1}, "Leave out the fields"),
    ({"propertyNames": {"maxLength": 1}}, {"long": 1}, "long: A field cannot have this name."),
    ({"minProperties": 1}, {}, "Fill in at least 1 field."),
    ({"maxProperties": 0}, {"a": 1}, "Fill in at most 0 fields."),
    ({"not": ONE}, 1, "This value is not allowed."),
    ({"properties": {"a": False}}, {"a": 1}, "This value is not allowed."),
    ({"allOf": [{"$dynamicRef": "#/$defs/one"}], "$defs": {"one": ONE}}, 2, "Choose “1”."),
    ({"if": {"type": "string"}, "else": ONE}, 2, "Choose “1”."),
    ({"anyOf": [{"maximum": 1}, {"minimum": 5}]}, 3, "Do one of these. Enter 1 or less. Enter 5 or more."),
    ({"anyOf": [False, ONE]}, 3, "This value is not allowed."),
    ({"oneOf": [{"maximum": 5}, {"minimum": 1}]}, 3, "fits more than one of the options"),
    (schema_of(int | None), "two", "Your answer: Enter a whole number."),
    (schema_of(Literal["a"] | None), "b", "Your answer: Choose “a”."),
    (
        {"anyOf": [{"type": "number"}, {"type": "string", "pattern": "^[0-9.]+$"}]},
        "1,5",
        "Your answer: Enter a number.",
    ),
    (PAYMENT, {"kind": "card", "digits": "x"}, "digits: Enter a whole number."),
    (PAYMENT, {"kind": "gold"}, "kind: Choose “card” or “cash”."),
    (schema_of(Basket), {"payments": [{"kind": "card"}]}, "Payments › item 1 › 卡号: Fill this in."),
]


def said(schema, value, language):
    return " ".join(
        f"{fault_words.label(each.path, schema, language)}: {fault_words.wanted(each, schema, language)}"
        for each in faults.in_value(schema, value, formats=True)
    )


@pytest.mark.parametrize(("schema", "value", "english"), CASES)
def test_a_fault_says_what_is_wanted_in_both_languages(schema, value, english):
    assert english in said(schema, value, "en")
    chinese = said(schema, value, "zh")
    theirs = set(re.findall("[a-z]+", f"{schema} {value} example com https name".lower()))
    assert not chinese.isascii() and set(re.findall("[a-z]{4,}", chinese.lower())) - theirs == set()


@pytest.mark.parametrize(
    ("kind", "value", "english"),
    [
        (Decimal, "1,5", "Enter a number."),
        (Annotated[Decimal, Field(gt=0)], "-1", "Enter more than 0."),
        (Annotated[Decimal, Field(decimal_places=2)], "1.234", "Use at most 2 decimal places."),
        (Annotated[date, Field(ge=date(2027, 1, 1))], "2026-01-01", "Enter 2027-01-01 or later."),
        (PastDate, "2999-01-01", "Enter a date in the past."),
        (AwareDatetime, "2027-01-01T10:00", "Add a time zone, as in 2027-03-31T14:30:00Z."),
    ],
)
def test_what_only_pydantic_checks_is_put_into_the_same_words(kind, value, english):
    with pytest.raises(ValidationError) as refused:
        TypeAdapter(kind).validate_python(value)
    [fault] = faults.from_pydantic(refused.value, schema_of(kind), value)
    assert fault_words.wanted(fault, None, "en") == english
    assert not re.search("[a-z]{2}", fault_words.wanted(fault, None, "zh"))


def test_the_cases_cover_every_keyword_that_can_refuse():
    assert [name for name in Draft202012Validator.VALIDATORS if f"'{name}'" not in str(CASES)] == []


@pytest.mark.parametrize("schema", [{"type": "whole"}, {"$ref": "#/$defs/missing"}])
def test_a_broken_schema_blocks_no_answer(schema):
    assert faults.in_value(schema, 1) == []

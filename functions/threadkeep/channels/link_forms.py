"""The link page's form: the fields that an approval needs, and the decision that a posted form means."""

import json
import unicodedata
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qsl

from threadkeep.approvals import validation
from threadkeep.approvals.records import Approval
from threadkeep.channels import escaping
from threadkeep.errors import Invalid

MAX_BODY_BYTES = 1024 * 1024
MAX_TEXT = 32_000
MAX_DEPTH = 64
CONFIRMED = "Confirmed by its approver."

Schema = dict[str, Any]
Form = dict[str, str]


class BadForm(Exception):
    """`reason` ends a key in `translations`. `about` is the field at fault, or the validator's own account."""

    def __init__(
        self, reason: Literal["form", "choice", "blank", "long", "shape"], about: "Field | str" = ""
    ) -> None:
        super().__init__(reason)
        self.reason, self.about = reason, about


@dataclass(frozen=True)
class Field:
    """One input of an answer. `key` is its property, if the answer is an object."""

    name: str
    type: Literal["text", "integer", "number", "choice", "json"]
    key: str | None = None
    label: str = ""
    help: str = ""
    required: bool = True
    choices: dict[str, Any] = field(default_factory=dict)

    def read(self, text: str) -> Any:
        if self.type == "text":
            return text
        if self.type == "choice" and text in self.choices:
            return self.choices[text]
        # A Chinese keyboard types full-width digits.
        value = _json_or_text(text if self.type == "json" else unicodedata.normalize("NFKC", text))
        if self.type in ("integer", "number") and (
            type(value) not in (int, float) or (self.type == "integer" and value != int(value))
        ):
            raise BadForm("shape", self)
        return value


def answer_fields(approval: Approval) -> list[Field]:
    """A field for each property of a flat object; otherwise the one field `message`."""
    whole = approval.answer_schema if approval.kind == "question" else None
    if not whole:
        return [Field("message", "text")]
    schema = _unwrapped(whole, whole)
    properties, required = schema.get("properties"), schema.get("required")
    if schema.get("type") == "object" and isinstance(properties, dict) and properties:
        # The database has forgotten the author's order, but for that of the required ones.
        first = [key for key in required if key in list(properties)] if isinstance(required, list) else []
        fields = [
            _field(f"field{number}", _unwrapped(properties[key], whole), key, key in first)
            for number, key in enumerate(dict.fromkeys([*first, *properties]))
        ]
        if all(each.type != "json" for each in fields):
            return fields
    return [_field("message", schema, None, True)]


def _unwrapped(given: Any, whole: Schema) -> Schema:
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


def _field(name: str, schema: Schema, key: str | None, required: bool) -> Field:
    declared = schema.get("type")
    options = [schema["const"]] if "const" in schema else schema.get("enum")
    if not isinstance(options, list):
        options = [True, False] if declared == "boolean" else []
    kind: Any = {"string": "text", "integer": "integer", "number": "number"}.get(str(declared), "json")
    return Field(
        name,
        "choice" if options else kind,
        key,
        escaping.prose(str(schema.get("title") or key)) if key is not None else "",
        escaping.prose(str(schema.get("description") or "")),
        required,
        {" ".join(escaping.literal(each).split("\n")): each for each in options},
    )


def _json_or_text(text: str) -> Any:
    """What is not JSON that can be stored stays text, for the schema to judge."""
    try:
        value = json.loads(text)
        lines = json.dumps(value, allow_nan=False, indent="\t")
    except (ValueError, RecursionError):
        return text
    return text if "\t" * (MAX_DEPTH + 1) in lines else value


def parse(body: bytes) -> Form:
    if len(body) > MAX_BODY_BYTES:
        raise BadForm("long")
    try:
        pairs = parse_qsl(
            body.decode(), keep_blank_values=True, strict_parsing=True, errors="strict", max_num_fields=500
        )
    except ValueError:
        raise BadForm("form") from None
    # Browsers send every line break as CR LF.
    form = {name: text.replace("\r\n", "\n") for name, text in pairs}
    if len(form) != len(pairs):
        raise BadForm("form")
    return form


def decision(approval: Approval, form: Form) -> dict[str, Any]:
    """Raises `BadForm` unless the approval, while pending, would take this decision."""
    kind, fields = form.get("decision"), answer_fields(approval)
    # Whoever adds `amount=5` to an approval must not have the original amount paid.
    if kind is None or form.keys() - {"decision", "message", *(each.name for each in fields)}:
        raise BadForm("form")
    if kind == "edit" or kind not in approval.allowed_decisions:
        raise BadForm("choice")
    if any(len(text) > MAX_TEXT for text in form.values()):
        raise BadForm("long")
    message = form.get("message", "").strip()
    if kind != "respond":
        return {"type": kind, "message": message}
    if approval.kind == "unknown_outcome":
        return {"type": kind, "value": message or CONFIRMED}
    given = {"type": kind, "value": _answer(fields, form)}
    try:
        validation.check(approval, given)
    except Invalid as error:
        raise BadForm("shape", error.detail) from None
    return given


def _answer(fields: list[Field], form: Form) -> Any:
    typed = {name: text.strip() for name, text in form.items() if name != "decision" and text.strip()}
    if fields[0].key is None:
        if not typed:
            raise BadForm("blank")
        return fields[0].read(typed["message"])
    if "message" in typed:
        return _json_or_text(typed["message"])
    return {each.key: each.read(typed[each.name]) for each in fields if each.name in typed}

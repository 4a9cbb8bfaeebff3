"""The link page's form: the fields that an approval needs, and the decision that a posted form means."""

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qsl

from threadkeep.approvals import validation
from threadkeep.approvals.faults import Fault, Path, Schema, resolved
from threadkeep.approvals.records import Approval
from threadkeep.channels import escaping

MAX_BODY_BYTES = 1024 * 1024
MAX_TEXT = 32_000
MAX_DEPTH = 64
CONFIRMED = "Confirmed by its approver."

Form = dict[str, str]


class BadForm(Exception):
    """`reason` ends a key in `translations`."""

    def __init__(
        self, reason: Literal["form", "choice", "blank", "long", "shape"], faults: Sequence[Fault] = ()
    ) -> None:
        super().__init__(reason)
        self.reason, self.faults = reason, faults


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

    @property
    def path(self) -> Path:
        return () if self.key is None else (self.key,)

    def read(self, text: str) -> Any:
        if self.type == "text":
            return text
        if self.type == "choice" and text in self.choices:
            return self.choices[text]
        # A Chinese keyboard types full-width digits.
        return _json_or_text(text if self.type == "json" else unicodedata.normalize("NFKC", text))

    def written(self, value: Any) -> str:
        if self.type == "choice":
            return _choice(value)
        return (
            value if self.type == "text" and isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        )


def answer_fields(approval: Approval) -> list[Field]:
    """A field for each property of a flat object; otherwise the one field `message`."""
    whole = approval.answer_schema if approval.kind == "question" else None
    if not whole:
        return [Field("message", "text")]
    schema = resolved(whole, whole)
    properties, required = schema.get("properties"), schema.get("required")
    if schema.get("type") == "object" and isinstance(properties, dict) and properties:
        # The database has forgotten the author's order, but for that of the required ones.
        first = [key for key in required if key in list(properties)] if isinstance(required, list) else []
        fields = [
            _field(f"field{number}", resolved(properties[key], whole), key, key in first)
            for number, key in enumerate(dict.fromkeys([*first, *properties]))
        ]
        if all(each.type != "json" for each in fields):
            return fields
    return [_field("message", schema, None, True)]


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
        {_choice(each): each for each in options},
    )


def _choice(value: Any) -> str:
    return " ".join(escaping.literal(value).split("\n"))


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
    if len(form := _with_plain_lines(pairs)) != len(pairs):
        raise BadForm("form")
    return form


def typed_in(body: bytes) -> Form:
    """As much as can be read of any form, to show again. Never to decide by."""
    text = "&".join(body[:MAX_BODY_BYTES].decode(errors="replace").split("&")[:500])
    return _with_plain_lines(parse_qsl(text))


def _with_plain_lines(pairs: list[tuple[str, str]]) -> Form:
    """Browsers send every line break as CR LF."""
    return {name: text.replace("\r\n", "\n") for name, text in pairs}


def filled_with(fields: list[Field], answer: Any) -> Form:
    """The form that gives this answer."""
    values = answer if isinstance(answer, dict) else {}
    given = [(each, answer if each.key is None else values.get(each.key)) for each in fields]
    return {each.name: each.written(value) for each, value in given if value is not None}


def decision(approval: Approval, form: Form) -> dict[str, Any]:
    """Raises `BadForm` unless the approval, while pending, would take this decision."""
    kind, fields = form.get("decision"), answer_fields(approval)
    paths = {"message": (), **{each.name: each.path for each in fields}}
    # Whoever adds `amount=5` to an approval must not have the original amount paid.
    if kind is None or form.keys() - {"decision", *paths}:
        raise BadForm("form")
    if kind == "edit" or kind not in approval.allowed_decisions:
        raise BadForm("choice")
    if too_long := [path for name, path in paths.items() if len(form.get(name, "")) > MAX_TEXT]:
        raise BadForm("long", [Fault(path, "maxLength", MAX_TEXT) for path in too_long])
    message = form.get("message", "").strip()
    if kind != "respond":
        return {"type": kind, "message": message}
    if approval.kind == "unknown_outcome":
        return {"type": kind, "value": message or CONFIRMED}
    given = {"type": kind, "value": _answer(fields, form)}
    if found := validation.faults_in(approval, given, formats=True):
        meant_as_json = given["value"] == message and (fields[0].type == "json" or fields[0].key is not None)
        raise BadForm("shape", (meant_as_json and _syntax_faults(message)) or found)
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


def _syntax_faults(text: str) -> list[Fault]:
    """Only if it begins as JSON does, on either keyboard. Of other text, the schema says more."""
    try:
        json.loads(text if text.startswith(tuple('[{"［｛【“')) else "0")
    except json.JSONDecodeError as error:
        return [Fault((), "json", [error.lineno, error.colno])]
    except (ValueError, RecursionError):
        pass
    return []

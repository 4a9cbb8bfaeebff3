"""What a link's page says of a form that was refused, or that came too late."""

from dataclasses import dataclass, field

from threadkeep.approvals import fault_words
from threadkeep.approvals.faults import Path
from threadkeep.approvals.records import Approval
from threadkeep.channels import escaping, link_forms
from threadkeep.channels.link_forms import BadForm, Form
from threadkeep.channels.translations import WORDS, Language


@dataclass(frozen=True)
class Explanation:
    """`lines` stand at the top of the page, and `by_field` beside the inputs of those names."""

    heading: str
    lines: list[str]
    by_field: dict[str, list[str]] = field(default_factory=dict)


def explained(
    approval: Approval, refusal: BadForm | None, form: Form, language: Language
) -> Explanation | None:
    """With no `refusal`, why the question is being asked again, if it is."""
    words, schema = WORDS[language], approval.answer_schema
    if refusal:
        said, faults = Explanation(words["refused"], [words[f"refused.{refusal.reason}"]]), refusal.faults
    elif approval.refused:
        said, faults = (
            Explanation(words["refused.earlier"], [words["refused.shape"]]),
            approval.refused.faults,
        )
    else:
        return None
    fields = link_forms.answer_fields(approval)
    order = {each.path: place for place, each in enumerate(fields)}
    for fault in sorted(faults, key=lambda each: order.get(each.path[:1], len(order))):
        wanted = escaping.prose(fault_words.wanted(fault, schema, language))
        said.lines.append(line := _label(approval, fault.path, form, language) + words["colon"] + wanted)
        for each in fields:
            if fault.path[: len(each.path)] == each.path:
                said.by_field.setdefault(each.name, []).append(wanted if fault.path == each.path else line)
    return said


def written(approval: Approval, form: Form, language: Language) -> list[tuple[str, str]]:
    """The label and the text of each field that was filled in, so that none of it is lost."""
    paths = {"message": (), **{each.name: each.path for each in link_forms.answer_fields(approval)}}
    return [
        (_label(approval, path, form, language), escaping.prose(form[name]))
        for name, path in paths.items()
        if form.get(name, "").strip()
    ]


def _label(approval: Approval, path: Path, form: Form, language: Language) -> str:
    if approval.kind == "unknown_outcome":
        return WORDS[language]["receipt"]
    if form.get("decision") == "reject":
        return WORDS[language]["given.message"]
    return escaping.prose(fault_words.label(path, approval.answer_schema, language))

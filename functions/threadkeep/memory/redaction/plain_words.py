"""Passwords that are plain words. One must be stated outright, since "my password is weak" has the same form."""

import re
from collections.abc import Iterator

from threadkeep.memory.redaction.context import Label, Tie, words
from threadkeep.memory.redaction.folding import Span
from threadkeep.memory.redaction.phrases import is_spaced
from threadkeep.memory.redaction.tokens import is_something_else, is_technical, quoted

_CLAUSE_END = r"[,;!?。\n()]|\.(?:\s|$)| - |$"
_WORDS = r"(?:[a-zà-ۿḀ-ỿ]|[-_' ](?=[a-zà-ۿḀ-ỿ]))*"
# A capital in the middle of a sentence.
_NAME = r"(?<=[a-z] )[A-Z][a-z]"
# What follows a word that is a name in a program, or a means or a place in Japanese: "パスワードはChromeに保存".
_NO_VALUE = r"[:.\[=/@\d]|で(?![すしごあおロ入])|に(?![変し設な更])|から"


def after(label: Label) -> Span | None:
    if label.is_ambiguous and not (label.lower[label.end : label.end + 1] in ":=" and label.opens_something):
        return None
    for start in _starts(label):
        gap = label.gap_to(start)
        if not gap or label.is_claimed(gap) or not (gap.tie is Tie.STATED or _needs_no_link(label, start)):
            continue
        says_what_for = words("of").leading(gap.qualifier) or words("lock").within(gap.qualifier)
        if gap.qualifier and not says_what_for:
            continue
        if span := at(label, label.text, start, is_sure=label.is_owned or label.opens_something):
            return span
    return None


def at(label: Label, text: str, start: int, *, is_sure: bool) -> Span | None:
    """The words from `start` to the end of their clause, unless they are a remark about the password."""
    if span := quoted(text, start):
        return None if is_something_else(text[slice(*span)]) else span
    clause = re.split(_CLAUSE_END, text[start : start + 250].lower(), maxsplit=1)[0]
    # A question, or a call in a program.
    if not clause[:1].isalpha() or re.compile(r"\?|(?<=\w)\(").match(text, start + len(clause)):
        return None
    is_name = re.compile(_NAME).match(text, start) is not None
    value = (
        _spaced(label, clause, is_sure=is_sure, is_name=is_name)
        if is_spaced(clause[0])
        else _chinese(label, clause)
    )
    return (start, start + len(value)) if value else None


def _starts(label: Label) -> Iterator[int]:
    """Where the words begin after each of the first few links, in the label's own languages."""
    lower, languages = label.lower, label.languages
    ahead = lower[label.end : label.limit]
    links = [end for _, end in words("is", *languages).find(ahead)]
    links += [found.end() for found in re.finditer("[:=]| - ", ahead)]
    if label.is_owned or '"' in ahead:
        links += [end for _, end in words("to", *languages).find(ahead)]
    if not label.name.isascii():
        links.append(0)
    for link in sorted(links)[:3]:
        rest = ahead[link:].lstrip(" \"'`:")
        while size := words("filler", *languages).leading(rest):
            rest = rest[size:].lstrip(" \"'`:")
        yield label.end + len(ahead) - len(rest)


def _needs_no_link(label: Label, start: int) -> bool:
    """Whether a Latin word stands out after a label in another script, as in "密码wangwu" and "мой пароль qwerty"."""
    word = label.lower[start : start + 6]
    if label.name[-1] < "\u0370" or not (len(word) == 6 and word.isascii() and word.isalpha()):
        return False
    return (start == label.end or label.is_owned) and not words("lock").leading(
        label.lower[start : start + 20]
    )


def _spaced(label: Label, clause: str, *, is_sure: bool, is_name: bool) -> str:
    languages = label.languages
    value: str = re.findall(f"^{_WORDS}", clause)[0]
    if label.kind == "phrase" and value.count(" ") >= 5 and not words("the", "en").within(value[:20]):
        return value
    ends = [place for role in ("and", "aside") for place, _ in words(role).find(value)]
    value = value[: min(ends, default=len(value))].rstrip()
    if len(value) < 4 or re.match(_NO_VALUE, clause[len(value) :]) or is_technical(value):
        return ""
    first, *others = value.split()
    # "Mildred" and "Emily" only end as a participle and an adjective do.
    if is_name and not others and (first.endswith("ed") or words("ending", *languages).within(first)):
        return value
    # Among four words, one may be "correct" by chance.
    if len(set(words("remark", *languages).find(value))) > (len(re.split("[- ]", value)) >= 4):
        return ""
    if any(words(role, *languages).within(value) for role in ("of", "the", "mine", "is")):
        return ""
    is_heading = not label.before.strip() and ":" in label.lower[label.end : label.limit]
    if others and not (is_sure or is_heading):
        return ""
    is_adjective = (others or not is_sure or len(first) >= 10) and words("ending", *languages).within(first)
    return "" if is_adjective else value


def _chinese(label: Label, clause: str) -> str:
    fits = "zh" in label.languages and 2 <= len(clause) <= 12 and clause.isalpha()
    return clause if fits and not words("remark", "zh").within(clause) else ""

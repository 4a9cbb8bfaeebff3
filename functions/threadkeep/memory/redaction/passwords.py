"""Passwords that a label names."""

import re
from collections.abc import Iterator

from threadkeep.memory.redaction import plain_words
from threadkeep.memory.redaction.context import REACH, Gap, Label, Tie, words
from threadkeep.memory.redaction.folding import Span
from threadkeep.memory.redaction.numbers import YEAR
from threadkeep.memory.redaction.tokens import (
    is_in_a_name,
    is_technical,
    looks_like_password,
    named_afterwards,
    tokens,
    whole,
)

# A birthday, a dotted name, or a word with digits and signs. Elsewhere these are a date, an expression or a product.
_PERSONAL = (
    r"\d\d?[./-]\d\d?[./-]\d{2,4}|[^\W\d]+\.[^\W\d]+"
    r"|[-/%(\[{<]?[a-zA-Z]{2,20}[()\[\]{}>]?\d{2,8}[a-zA-Z\d)\]}!]*"
)
# A word and a number, or letters, a digit and a sign.
_BUILT = (
    r"[^\W\d_](?:[a-zà-ӿ]{3,20}\d{1,8}|[a-z]{2}\d{4})"
    r"|(?=.*\d)(?=.*[^\W\d_]{2})(?=.*[!@#$&*])[\w!@#$&*?.-]{7,40}"
)


def named_passwords(label: Label) -> Iterator[Span]:
    if is_in_a_name(label):
        return
    if span := _personal(label) or _token_after(label) or plain_words.after(label):
        yield span
    else:
        yield from named_afterwards(label, looks_like_password)
    yield from _unmistakable(label, is_answered=bool(span))


def password_after_user(label: Label) -> Iterator[Span]:
    """As in "my login is ana / hunter2"."""
    ahead = label.text[label.end : label.limit + REACH]
    for pair in re.finditer(r"(?<![!-~])[\w.@+-]{2,60}(?: / |/|:)(?=[!-~])", ahead):
        start, end = next(tokens(label.text, label.end + pair.end(), label.end + pair.end()), (0, 0))
        value = label.text[start:end]
        gap = label.gap_to(label.end + pair.start()) if looks_like_password(value) else None
        if gap and gap.tie is Tie.STATED and not label.is_claimed(gap) and not value.isdigit():
            yield start, end
            return


def _unmistakable(label: Label, *, is_answered: bool) -> Iterator[Span]:
    """What is built as people build passwords needs only to be near the label, whatever the grammar."""
    if label.is_ambiguous or (is_answered and not label.may_be_recalled):
        return
    for start, end in tokens(label.text, max(label.previous, label.start - REACH), label.limit):
        value = label.text[start:end]
        is_whole = not label.text[start - 1 : start].isalnum() or not label.text[start - 1].isascii()
        if not (is_whole and re.fullmatch(_BUILT, value) and looks_like_password(value)):
            continue
        # "My Trading212 password" says what it is for.
        is_service = label.is_owned and end + 1 == label.start
        if label.is_recalled(start, end) or (not (is_answered or is_service) and label.is_near(start, end)):
            yield start, end


def _personal(label: Label) -> Span | None:
    """After "my password is", much counts that is something else in other places."""
    if label.is_ambiguous or not label.is_owned:
        return None
    pattern = re.compile(rf"""(?<![^\s:=])(?:{_PERSONAL})(?=[.,;!?]?(?:\s|$))""")
    found = pattern.search(label.text, label.end, label.limit + REACH)
    is_stated = found and found.start() <= label.limit and label.gap_to(found.start()) == Gap(Tie.STATED, "")
    return found.span() if found and is_stated and not is_technical(found[0]) else None


def _token_after(label: Label) -> Span | None:
    for start, end in tokens(label.text, label.end, label.limit):
        value = label.text[start:end]
        if looks_like_password(value):
            gap = label.gap_to(start)
            is_amount = words("unit").leading(label.lower[end : end + 20].lstrip())
            if gap and not (is_amount or label.is_claimed(gap)) and _is_named(label, gap, value):
                return whole(label.text, start, end)
    return None


def _is_named(label: Label, gap: Gap, value: str) -> bool:
    is_number = not any(map(str.isalpha, value))
    if is_number and len(value) >= 7 and gap.tie is Tie.LOOSE and words("phone").within(gap.qualifier):
        return False
    if label.is_ambiguous:
        return not label.is_of_something_else and _is_meant(label, gap, value, is_number)
    if gap.tie is Tie.STATED:
        return True
    if is_number:
        is_year = re.fullmatch(rf"{YEAR}\W*", value)
        return not is_year and (gap.tie is Tie.BESIDE or label.opens_something)
    is_remark = words("remark", *label.languages).within(gap.qualifier)
    return gap.tie is Tie.BESIDE or (len(value) >= 6 and not is_remark)


def _is_meant(label: Label, gap: Gap, value: str, is_number: bool) -> bool:
    """Whether a word such as "pass" or "clave" means a password here."""
    if gap.tie is Tie.LOOSE:
        return label.opens_something and len(value) >= 6
    if gap.qualifier or is_number or gap.tie is Tie.BESIDE:
        return label.opens_something or (
            not gap.qualifier and words("mine").trailing(label.before.rstrip()) > 0
        )
    return len(value) >= 6

"""Codes, PINs, card numbers and identity numbers that a label names."""

import re
from collections.abc import Iterator

from threadkeep.memory.redaction.context import REACH, Gap, Label, Tie, words
from threadkeep.memory.redaction.folding import Span

# A value is not part of a longer word, a date, a time or an amount.
_START = r"(?:(?<![a-z0-9$€£¥₹])|(?<=\bpin)|(?<=\botp))(?<![0-9][-/.:,])"
_END = r"(?![a-z0-9%]|[-/.:][0-9]|,[0-9]{1,9}+(?![^ -~]))"
_DIGITS = r"g-\d{6}|\d{3}[ -]\d{3}|\d(?:[ -]\d){3,7}|\d{4}[ -]\d{4}|\d\d(?:[ -]\d\d){1,3}|\d{4,10}"
_MIXED = r"(?<![-_/])(?=[a-z-]{0,14}\d)(?=[\d-]{0,14}[a-z])[a-z0-9][a-z0-9-]{2,13}[a-z0-9](?![-_/])"
# With the forms of British national insurance numbers and Hong Kong identity cards.
_IDENTITY = (
    r"[a-z]{2}(?: ?\d\d){3} ?[a-d]|[a-z]{1,2}\d{6}\([\da]\)"
    r"|(?:[a-z]{1,6}-?)?\d[a-z\d]{0,19}(?:[ ./-]\d{1,10}){0,7}(?:-?[a-z])?"
)
_VALUES = {
    "code": f"{_START}(?:{_DIGITS}|{_MIXED}){_END}",
    "cvv": rf"{_START}\d{{3,4}}{_END}",
    "card": r"(?<![a-z\d])\d{4}(?:[ -]?\d){11,15}(?![a-z\d])",
    "identity": f"{_START}(?:{_IDENTITY}){_END}",
}
_DATE = (
    r"\d{4}([-./])\d\d?\1\d\d?|\d\d?([-./])\d\d?\2\d{4}|20\d\d(?:0\d|1[0-2])(?:[0-2]\d|3[01])|\d{4}-20\d\d"
)
YEAR = r"(?:19|20)\d\d"
_COUNTED = r"\d+-?(?:st|nd|rd|th|[a-z]{4,}|bit|pin|day|way)"


def values(kind: str, lower: str, start: int, end: int) -> Iterator[Span]:
    """What has the form of this kind of number, and begins between the two places."""
    kind = kind.rstrip("?")
    for found in re.compile(_VALUES[kind], re.ASCII).finditer(lower, start, end + REACH):
        value, digits = found[0], sum(map(str.isdigit, found[0]))
        if found.start() > end:
            return
        if words("unit").leading(lower[found.end() : found.end() + 20].lstrip(" -")):
            continue
        if kind == "identity":
            long_enough = digits >= 7 or (digits >= 4 and len(value) >= 8)
            if not long_enough or digits > 18 or re.fullmatch(_DATE, value):
                continue
        if not re.fullmatch(_COUNTED, value):
            yield found.span()


def named_numbers(label: Label) -> Iterator[Span]:
    lower = label.lower
    if not any(map(str.isdigit, lower[max(0, label.start - REACH) : label.end + REACH])):
        return
    for start, end in values(label.kind, lower, label.end, label.limit):
        gap = label.gap_to(start)
        if gap and _is_named(label, gap, start, end):
            yield start, end
            yield from _listed_after(label, start, end)
            yield from _nearby(label, is_answered=True) if label.may_be_recalled else ()
            return
    for start, end in values(label.kind, lower, max(label.previous, label.start - REACH), label.start):
        named = end <= label.start and label.follows(end) and not label.is_of_something_else
        if named and not is_postal(label, lower[start:end]) and label.kind != "identity?":
            yield start, end
    yield from _nearby(label, is_answered=False)


def _nearby(label: Label, *, is_answered: bool) -> Iterator[Span]:
    """Most one-time codes have six digits, and need only to be near the label. A round number is an amount."""
    if not (label.kind == "code" or (label.kind == "code?" and label.opens_something)):
        return
    for start, end in values("code", label.lower, max(label.previous, label.start - REACH), label.limit):
        value = label.lower[start:end]
        if not re.fullmatch(rf"(?!{YEAR}$)(?:\d{{4,8}}|\d{{3}} \d{{3}})(?<!00)", value):
            continue
        if is_postal(label, value) or (label.is_ambiguous and words("other").within(label.around)):
            continue
        has_six = len(value.replace(" ", "")) == 6
        if label.is_recalled(start, end) or (has_six and not is_answered and label.is_near(start, end)):
            yield start, end


def code_before_purpose(label: Label) -> Iterator[Span]:
    """Use 482913 to log in."""
    for start, end in values("code", label.lower, max(0, label.start - 20), label.start):
        if end + 1 == label.start and re.search(r"(?:use|enter|type|code) \d[\d -]+ $", label.before):
            yield start, end


def is_postal(label: Label, value: str) -> bool:
    """India's postal code is a "PIN code" of six digits."""
    if not (label.name.startswith(("pin", "पिन")) and re.fullmatch(r"[1-8]\d\d ?\d{3}", value)):
        return False
    wider = label.lower[max(0, label.start - 2 * REACH) : label.end + REACH]
    if words("address").within(wider):
        return not words("lock").trailing(label.before.rstrip())
    is_mine = words("mine", "en", "nl", "de").within(label.before[-12:]) and label.name != "pincode"
    return label.name.endswith(("code", "कोड")) and not (
        label.opens_something or is_mine or "mijn" in label.before
    )


def _is_named(label: Label, gap: Gap, start: int, end: int) -> bool:
    value = label.text[start:end]
    if label.is_claimed(gap) or is_postal(label, value):
        return False
    digits = sum(map(str.isdigit, value))
    is_phone = digits >= 7 and words("phone").within(gap.qualifier)
    if is_phone and not (gap.tie is Tie.STATED and label.kind == "code"):
        return False
    if label.kind.startswith("identity"):
        return _is_identity(label, gap, value)
    if re.fullmatch(YEAR, value) and (gap.tie is Tie.LOOSE or label.lower[start - 1] == "("):
        return False
    # A short number before a word counts something, as in "the code I sent has 1200 tests".
    is_unsure = gap.tie is Tie.LOOSE or (gap.tie is Tie.BESIDE and label.is_ambiguous)
    if is_unsure and digits < 6 and re.match(r" (?!hai\b)[a-zà-ӿ]", label.lower[end : end + 5]):
        return False
    if any(map(str.isalpha, value.removeprefix("G-"))):
        # A chip has a "pin GPIO17", and a shop a "code SAVE20".
        beside = gap.tie is Tie.BESIDE and value.isupper() and label.name not in ("pin", "pins")
        is_offer = re.fullmatch(r"[A-Za-z]{4,}\d{1,4}", value) or not label.opens_something
        if not (beside or gap.tie is Tie.STATED) or (label.is_ambiguous and is_offer):
            return False
    return not label.is_ambiguous or is_secret_code(label, gap.qualifier)


def is_secret_code(label: Label, qualifier: str) -> bool:
    """A bare "code" is a secret if it opens something or was sent, or if nothing says what else it is."""
    if label.is_of_something_else:
        return False
    if label.opens_something:
        return True
    before = label.before.rpartition(",")[2].strip()
    is_bare = not before or words("the").trailing(before) or words("mine").trailing(before)
    # The sender's name is in "your Acme code".
    is_bare = is_bare or before.split()[-2:-1] == ["your"]
    return bool(is_bare) and not qualifier and label.name != "token"


def _is_identity(label: Label, gap: Gap, value: str) -> bool:
    if not label.is_ambiguous:
        return not label.is_of_something_else
    # EIN and SIN are also words in German and Spanish.
    is_meant = label.text[label.start : label.end].isupper() or label.is_owned
    return is_meant and not gap.qualifier and len(value) >= 8


def _listed_after(label: Label, start: int, end: int) -> Iterator[Span]:
    """Backup codes come by the dozen, all of one length."""
    length = end - start
    for _ in range(20):
        following = next(values(label.kind, label.lower, end, end + 5), None)
        if not following or following[1] - following[0] != length:
            return
        if label.lower[end : following[0]].strip(" ,\n") not in ("", "and", "or"):
            return
        yield following
        end = following[1]

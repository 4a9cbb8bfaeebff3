"""Passwords and keys that a label names."""

import re
from collections.abc import Callable, Iterator

from threadkeep.memory.redaction.context import REACH, Gap, Label, Tie, words
from threadkeep.memory.redaction.folding import Span
from threadkeep.memory.redaction.phrases import is_spaced

# It ends at a space, and where Chinese, Japanese or Korean goes on without one. A closing stop is not part of it.
_TOKEN = r"(?![:=,>)\]}*-]|'s\b)[!#-&(-_a-~¡-ۿḀ-ỿ€](?:(?![&;]\w{1,20}=)[!#-&(-_a-~¡-ۿḀ-ỿ€]|'(?=\w)){0,255}"
_NO_PASSWORD = (
    r"[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+"  # an address
    r"|\w+://.*|www\..*|[~.]{0,2}/.*|[a-z]:\\.*|[\w./-]+\.(?:com|org|net|io|txt|json|ya?ml|env|py|js|conf|md|html)"
    r"|\d{1,4}(?:[/.:-]\d{1,4}){1,3}|v\d[\d.]*|[$€£¥]\d[\d.,]*"  # a date, a version or an amount
    r"|\d{1,4}-?(?:st|nd|rd|th|x|bits?|chars?|characters?|digits?|letters?|words?|days?|stellig\w*)"
    r"|[<\[{(%].*|\$[a-z_{(]\D*|.*\*\*\*.*|x+|.*%0a.*"  # a placeholder
    r"|[a-z_][\w.]*[(\[].*|[a-z_]+(?:\.[a-z_]+)+"  # an expression in a program
    r"|1password|(?:sha|md|aes|rsa|argon|pbkdf|wpa|base|utf|oauth|pkcs|fido|socksv?|ipv|x\.?)[#-]?\d{1,3}(?:id|-[a-z\d-]+)?"
)
_CLAUSE_END = r"[,;!?。\n()]|\.(?:\s|$)| - |$"


def tokens(text: str, start: int, end: int) -> Iterator[Span]:
    """Each run of characters that begins between the two places."""
    pattern = re.compile(_TOKEN)
    while (found := pattern.search(text, start, end + 1)) and (found := pattern.match(text, found.start())):
        start = found.end()
        if value := found[0].rstrip(".,;:)}"):
            yield found.start(), found.start() + len(value)


def looks_like_password(value: str) -> bool:
    """Whether it is no word of any language, and nothing else that is known."""
    if len(value) < 4 or not re.search(r"\d|[@#$%^&*+=]|\w[!?]\w", value):
        return False
    return not re.fullmatch(_NO_PASSWORD, value.lower().rstrip("!?"))


def named_passwords(label: Label) -> Iterator[Span]:
    text = label.text
    # In "password123" and "pw/x7Qk" the letters are part of something else.
    if text[label.end - 1].isascii() and re.match(r"[\d/+]|[_.-]\w", text[label.end : label.end + 2]):
        return
    if span := _password_after(label):
        yield span
    else:
        yield from _named_afterwards(label, looks_like_password)


def _named_afterwards(label: Label, fits: Callable[[str], bool]) -> Iterator[Span]:
    if label.is_ambiguous or not (words("is").within(label.before) or " as " in label.before):
        return
    for start, end in tokens(
        label.text, max(label.previous - 16, label.start - 4 * REACH, 0), label.start - 1
    ):
        if 0 <= label.start - end < REACH and fits(label.text[start:end]) and label.follows(end):
            yield start, end


def _password_after(label: Label) -> Span | None:
    text = label.text
    for start, end in tokens(text, label.end, label.limit):
        is_odd = looks_like_password(text[start:end])
        if is_odd and (gap := label.gap_to(start)) and _is_named(label, gap, start, end):
            return quoted(text, start) or (start, end)
    return None if label.is_ambiguous else _words_after(label)


def _is_named(label: Label, gap: Gap, start: int, end: int) -> bool:
    value = label.text[start:end]
    if label.is_claimed(gap) or words("unit").leading(label.lower[end : end + 20].lstrip()):
        return False
    is_number = not any(map(str.isalpha, value))
    if is_number and len(value) >= 7 and not gap.link and words("phone").within(gap.qualifier):
        return False
    if label.is_ambiguous:
        if label.is_of_something_else or gap.tie is Tie.LOOSE:
            return label.opens_something and not label.is_of_something_else and len(value) >= 6
        if gap.qualifier or is_number or gap.tie is Tie.BESIDE:
            is_mine = words("mine").trailing(label.before.rstrip()) and not gap.qualifier
            return label.opens_something or bool(is_mine)
        return len(value) >= 6
    if gap.tie is Tie.STATED:
        return True
    if is_number:
        return not re.fullmatch(r"(?:19|20)\d\d\W*", value) and (
            gap.tie is Tie.BESIDE or label.opens_something
        )
    return gap.tie is Tie.BESIDE or (
        len(value) >= 6 and not words("remark", *label.languages).within(gap.qualifier)
    )


def _words_after(label: Label) -> Span | None:
    """A password of plain words. It must be stated outright, since "my password is weak" has the same form."""
    lower, languages = label.lower, label.languages
    ahead = lower[label.end : label.limit]
    links = [end for _, end in words("is", *languages).find(ahead)]
    links += [found.end() for found in re.finditer("[:=]| - ", ahead)]
    if label.is_owned or '"' in ahead:
        links += [end for _, end in words("to", *languages).find(ahead)]
    if label.name[-1] in "码碼":
        links += [0] if ahead[:6].isascii() and ahead[:6].isalpha() else []
    for place in sorted(links)[:3]:
        start = label.end + len(ahead) - len(ahead[place:].lstrip(" \"'`:"))
        while size := words("filler", *languages).leading(lower[start : start + 20]):
            start += size + (lower[start + size : start + size + 1] == " ")
            if start > label.limit:
                return None
        gap = label.gap_to(start)
        if not gap or (place and gap.tie is not Tie.STATED) or label.is_claimed(gap):
            continue
        if gap.qualifier and not (words("of").leading(gap.qualifier) or words("lock").within(gap.qualifier)):
            continue
        if span := plain_words(label, label.text, start, is_sure=label.is_owned or label.opens_something):
            return span
    return None


def plain_words(label: Label, text: str, start: int, *, is_sure: bool) -> Span | None:
    """The words from `start` to the end of their clause, unless they are a remark about the password."""
    if span := quoted(text, start):
        return None if re.fullmatch(_NO_PASSWORD, text[slice(*span)].lower()) else span
    clause = re.split(_CLAUSE_END, text[start : start + 250].lower(), maxsplit=1)[0]
    if text[start + len(clause) : start + len(clause) + 1] == "?" or not clause[:1].isalpha():
        return None
    if not is_spaced(clause[0]):
        is_chinese = "zh" in label.languages and 2 <= len(clause) <= 12 and clause.isalpha()
        return (
            (start, start + len(clause))
            if is_chinese and not words("remark", *label.languages).within(clause)
            else None
        )
    run = re.match(r"(?:[a-zà-ۿḀ-ỿ]|[-_' ](?=[a-zà-ۿḀ-ỿ]))*", clause)
    value = run[0] if run else ""
    if label.kind == "phrase" and value.count(" ") >= 5 and not words("the", "en").within(value[:20]):
        return start, start + len(value)
    value = value[: min((place for place, _ in words("and").find(value)), default=len(value))].rstrip()
    rest = clause[len(value) :]
    if len(value) < 4 or rest[:1] in (":", ".", "[", "=", "/", "@"):
        return None
    # Among four words, one may be "correct" by chance.
    if len(set(words("remark", *label.languages).find(value))) > (value.count(" ") >= 3):
        return None
    if any(words(role, *label.languages).within(value) for role in ("of", "the", "mine", "is")):
        return None
    is_heading = not label.before.strip() and label.lower[label.end : label.end + 1] == ":"
    if " " in value and not (is_sure or is_heading):
        return None
    if (" " in value or not is_sure) and words("ending", *label.languages).within(value.split()[0]):
        return None
    return start, start + len(value)


def quoted(text: str, start: int) -> Span | None:
    """What is between quotes, if one opens just before `start`."""
    opening = text[max(0, start - 2) : start].rstrip()[-1:]
    if (
        opening not in ('"', "'", "`")
        or text[start - 2 : start] == f"{opening} " != text[start - 3 : start - 1][::-1]
    ):
        return None
    inside = text[start : start + 250].partition("\n")[0]
    length = len(inside.partition(opening)[0].rstrip()) if opening in inside else 0
    return (start, start + length) if length >= 3 else None


def password_after_user(label: Label) -> Iterator[Span]:
    """My login is ana / hunter2."""
    ahead = label.text[label.end : label.limit + REACH]
    for pair in re.finditer(r"(?<![!-~])[\w.@+-]{2,60}(?: / |/|:| and )(?=[!-~])", ahead):
        start, end = next(tokens(label.text, label.end + pair.end(), label.end + pair.end()), (0, 0))
        value = label.text[start:end]
        gap = label.gap_to(label.end + pair.start()) if looks_like_password(value) else None
        if gap and gap.tie is Tie.STATED and not label.is_claimed(gap) and not value.isdigit():
            yield start, end
            return


def named_keys(label: Label) -> Iterator[Span]:
    text = label.text
    if "arn:" in label.before and label.before.endswith(":"):
        return
    yield from _named_afterwards(label, looks_like_key)
    for start, end in tokens(text, label.end, label.limit):
        value = text[start:end]
        if not looks_like_key(value) or not (gap := label.gap_to(start)):
            continue
        if (
            gap.tie is Tie.LOOSE
            or (start == label.end and text[start - 1].isascii())
            or label.is_claimed(gap)
        ):
            continue
        if label.is_ambiguous:
            # A "key" is far more often that of a table or a song.
            is_name = re.fullmatch(r"[A-Za-z]+(?:[_-][A-Za-z]+)*[_-]?\d+|0x[\da-fA-F]{40}", value)
            is_short = len(value) < 16 and (label.name == "key" or gap.qualifier)
            if is_short or label.is_of_something_else or (is_name and label.name != "secret"):
                continue
        yield start, end
        return


def looks_like_key(value: str) -> bool:
    if not value.isascii() or len(value) < 8 or (value.isdigit() and len(value) < 12):
        return False
    return looks_like_password(value) or (len(value) >= 20 and value.isalpha())

"""Cuts out what could be a password or a key, and judges it by its characters alone."""

import re
from collections.abc import Callable, Iterator

from threadkeep.memory.redaction.context import REACH, Label, words
from threadkeep.memory.redaction.folding import Span

# A token ends at a space, at a quote, at the next `&name=`, and where Chinese, Japanese or Korean goes on.
_CHARACTER = r"(?![&;]\w{1,20}=)[!#-&(-_a-~¡-ۿḀ-ỿ€]|'(?=\w)"
_LONGEST = 256
_TOKEN = rf"(?![:=,>)\]}}*'-]|(?<=')s\b)(?:{_CHARACTER}){{1,{_LONGEST}}}"
_TECHNICAL = (
    r"(?:sha|md|aes|rsa|argon|pbkdf|wpa|base|utf|oauth|pkcs|fido|socksv?|ipv|x\.?)[#-]?\d{1,3}(?:id|-.+)?"
    r"|[bs]crypt"
)
_KNOWN = (
    r"[\w.+-]+@[\w-]+(?:\.[a-z]{2,})+",  # an email address
    r"\w+://.*|www\..*|[~.]{0,2}/.*|[a-z]:\\.*",  # a URL or a path
    r"[\w./-]+\.(?:com|org|net|io|txt|json|ya?ml|env|py|js|conf|md|html)",  # a host or a file
    r"\d{1,4}(?:[/.:-]\d{1,4}){1,3}(?:t\d\d:.*)?|v\d[\d.]*|[$€£¥]\d[\d.,]*",  # a date, a version or an amount
    r"\d{1,4}-?(?:st|nd|rd|th|x|bits?|chars?|characters?|digits?|letters?|words?|days?|stellig\w*)",  # a count
    r"[<\[{(%].*|\$[a-z_{(]\D*|.*\*\*\*.*|x+|.*%0a.*",  # a placeholder
    r"[a-z_][\w.]*[(\[].*|[a-z_]+(?:\.[a-z_]+)+|[a-z-]+=",  # an expression in a program
    _TECHNICAL,
    r"1password|(?:windows|win|ios|iphone|ipad|macos|android|pixel|office|outlook|exchange|ubuntu|debian|python)\d{1,4}",
)


def tokens(text: str, start: int, end: int) -> Iterator[Span]:
    """Each that begins between the two places, without a closing stop. A long one is cut: see `whole`."""
    pattern = re.compile(_TOKEN)
    while (found := pattern.search(text, start, end + 1)) and (found := pattern.match(text, found.start())):
        start = found.end()
        if value := found[0].rstrip(".,;:)}"):
            yield found.start(), found.start() + len(value)


def whole(text: str, start: int, end: int) -> Span:
    """A token that has proved to be a secret, up to its closing quote or however long it is."""
    if end - start >= _LONGEST - 1 and (rest := re.compile(f"(?:{_CHARACTER})++").match(text, end)):
        return start, rest.end()
    return quoted(text, start) or (start, end)


def quoted(text: str, start: int) -> Span | None:
    """What is between quotes, if one opens just before `start`. French leaves a space on both sides of it."""
    opening = re.search(r"""(?<![a-zA-Z0-9])(["'`])$|(?<= )(") $""", text[max(0, start - 3) : start])
    if not opening:
        return None
    inside, closing, _ = text[start : start + _LONGEST].partition("\n")[0].partition(opening[0][0])
    return (start, start + len(inside.rstrip())) if closing and len(inside) >= 3 else None


def is_something_else(value: str) -> bool:
    return re.fullmatch("|".join(_KNOWN), value.lower().rstrip("!?")) is not None


def is_technical(value: str) -> bool:
    return re.fullmatch(_TECHNICAL, value.lower()) is not None


def looks_like_password(value: str) -> bool:
    """Whether it is no word of any language, and nothing else that is known."""
    is_odd = len(value) >= 4 and re.search(r"\d|[@#$%^&*+=]|\w[!?]\w", value)
    return bool(is_odd) and not is_something_else(value)


def looks_like_key(value: str) -> bool:
    if not value.isascii() or len(value) < (12 if value.isdigit() else 8):
        return False
    return looks_like_password(value) or (len(value) >= 20 and value.isalpha())


def is_in_a_name(label: Label) -> bool:
    """As in "password123", "token-generator" and "password@host"."""
    following = label.text[label.end : label.end + 2]
    return label.name[-1].isascii() and re.match(r"[\d/+@}]|[_.-]\w", following) is not None


def named_afterwards(label: Label, fits: Callable[[str], bool]) -> Iterator[Span]:
    """As in "hunter2 is my password"."""
    if label.is_ambiguous or not (words("is").within(label.before) or " as " in label.before):
        return
    earliest = max(label.previous - 16, label.start - _LONGEST, 0)
    for start, end in tokens(label.text, earliest, label.start - 1):
        if 0 <= label.start - end < REACH and fits(label.text[start:end]) and label.follows(end):
            yield start, end

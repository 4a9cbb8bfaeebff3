"""One spelling for the many ways to type a character, and the way back to the text as it was written."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate

Span = tuple[int, int]

# A phone's keyboard curls every apostrophe.
_PLAINER = dict(zip("’‘‐‑‒–—―−ıłŁđĐ،؟।", "''-------ilLdD,?。", strict=True))


@lru_cache(maxsize=8192)
def _folded(character: str) -> str:
    if character in _PLAINER:
        return _PLAINER[character]
    if character.isdecimal():
        return str(int(character))
    if unicodedata.category(character) == "Cf":
        return ""
    if "가" <= character <= "힣":
        return character
    parts = unicodedata.normalize("NFKD", character)
    return "".join(_PLAINER.get(part, part) for part in parts if not unicodedata.combining(part))


def fold(text: str) -> str:
    """Without accents, invisible characters and wide forms, and with ASCII digits. Case is kept.

    It goes a character at a time, since normalising a long run of accents at once takes quadratic time.
    """
    return text if text.isascii() else "".join(map(_folded, text))


def as_written(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Where spans of the folded text are in the text itself. A letter takes its accents along."""
    if text.isascii():
        yield from spans
        return
    ends = list(accumulate(len(_folded(character)) for character in text))
    for start, end in spans:
        yield bisect_right(ends, start), max(bisect_right(ends, end), bisect_right(ends, end - 1) + 1)

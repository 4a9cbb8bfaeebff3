"""One spelling for the many ways to type a character, and the way back to the text as it was written."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate

Span = tuple[int, int]

# A phone's keyboard curls every quote. The small form of İ is two characters, which would shift every position.
_PLAINER = dict(zip("’‘“”„«»「」『』‐‑‒–—―−İ،؟।、", "''" + '"' * 9 + "-------I,?。,", strict=True))


def is_accent(character: str) -> bool:
    """Also Arabic's vowel signs and the marks of kana, but not the signs that Indian scripts spell with."""
    return bool(unicodedata.combining(character)) and not "\u0900" <= character < "\u1000"


@lru_cache(maxsize=8192)
def _folded(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    if unicodedata.category(character) == "Cf":
        return ""
    parts = unicodedata.normalize("NFKC", character)
    return "".join(_PLAINER.get(part, part) for part in parts if not is_accent(part))


def fold(text: str) -> str:
    """Without invisible characters, loose accents and wide forms, and with ASCII digits. Case is kept.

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

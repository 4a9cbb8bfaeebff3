"""Finds words in a memory. `a | b` is either, `a & b` is both, and `a*` is any word that begins with `a`."""

import re
import unicodedata

from threadkeep.storage.store_words import is_unspaced


def check_pattern(pattern: str) -> str:
    if not all(word.strip(" *") for word in re.split("[&|]", _folded(pattern))):
        raise ValueError(f'"{pattern}" needs a word on each side of every | and &')
    return pattern


def matches(pattern: str, text: str) -> bool:
    folded = _folded(text)
    return all(
        any(_has(word.strip(), folded) for word in part.split("|")) for part in _folded(pattern).split("&")
    )


def _has(word: str, text: str) -> bool:
    stem = word.rstrip("*")
    return any(
        not _runs_on(text[max(found.start() - 1, 0) : found.start()], stem[0])
        and (word != stem or not _runs_on(stem[-1], text[found.end() : found.end() + 1]))
        for found in re.finditer(re.escape(stem), text)
    )


def _runs_on(left: str, right: str) -> bool:
    return all(each.isalnum() and not is_unspaced(each) for each in (left, right))


def _folded(text: str) -> str:
    """Without case, width, accents, curled apostrophes and extra spaces."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    return " ".join(unicodedata.normalize("NFC", plain).replace("’", "'").split())

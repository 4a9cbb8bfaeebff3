"""Looks for the phrases of a table in a text, with no pattern to compile.

A table lists phrases in small letters, between commas. Each matches as whole words, with or without its accents.
A `*` at either end lets the word go on. Scripts that join words or particles without a space need none.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from threadkeep.memory.redaction.folding import Span, fold, is_accent

_UNACCENTED = str.maketrans("ıłđ", "ild")
_LONGEST_WORD = 40
_ASCII_WORD = re.compile("[a-zA-Z]+")


def is_spaced(character: str) -> bool:
    """Whether it is a letter of a script that has spaces between its words."""
    if character < "\u0900":
        return character.isalpha()
    return character < "\u0e00" or "\u1e00" <= character < "\u2000"


def _spellings(phrase: str) -> set[str]:
    if phrase.isascii():
        return {phrase}
    # Short words differ by their accent alone: "é" is "is", and "e" is "and".
    if len(phrase) <= 3:
        return {fold(phrase)}
    bare = "".join(each for each in unicodedata.normalize("NFD", phrase) if not is_accent(each))
    return {fold(phrase), fold(unicodedata.normalize("NFC", bare).translate(_UNACCENTED))}


@lru_cache(maxsize=1)
def _ascii_words(text: str) -> frozenset[str]:
    """One table after another is looked for in the same text."""
    return frozenset(_ASCII_WORD.findall(text))


class Phrases:
    def __init__(self, lists: Iterable[str]) -> None:
        # For each phrase, whether its word may go on to the left and to the right.
        self._open: dict[str, tuple[bool, bool]] = {}
        for listed in lists:
            for entry in filter(None, map(str.strip, listed.split(","))):
                for phrase in _spellings(entry.strip("*")):
                    left, right = self._open.get(phrase, (False, False))
                    self._open[phrase] = left or entry[0] == "*", right or entry[-1] == "*"
        # The ASCII phrases, by a whole word that a text must have for them to match. Under "" if there is none.
        self._by_word: dict[str, list[str]] = {"": []}
        for phrase in filter(str.isascii, self._open):
            word, (left, right) = _ASCII_WORD.match(phrase), self._open[phrase]
            key = word[0] if word and not left and not (right and word[0] == phrase) else ""
            self._by_word.setdefault(key, []).append(phrase)
        self._by_first: dict[str, list[str]] = {}
        self._by_last: dict[str, list[str]] = {}
        for phrase in sorted(self._open, key=len, reverse=True):
            self._by_first.setdefault(phrase[0], []).append(phrase)
            self._by_last.setdefault(phrase[-1], []).append(phrase)

    def find(self, text: str) -> Iterator[Span]:
        """Every place, widened to whole words, in no order."""
        if len(text) < 16 or not text.isascii():
            possible = map(self._by_first.__getitem__, self._by_first.keys() & set(text))
        else:
            possible = map(self._by_word.__getitem__, ["", *(self._by_word.keys() & _ascii_words(text))])
        for phrase in filter(text.__contains__, chain.from_iterable(possible)):
            start = text.find(phrase)
            while start >= 0:
                if span := self._widened(text, start, phrase):
                    yield span
                start = text.find(phrase, start + len(phrase))

    def within(self, text: str) -> bool:
        return bool(text) and any(self.find(text))

    def leading(self, text: str) -> int:
        """The length of the phrase that the text starts with, or 0."""
        for phrase in filter(text.startswith, self._by_first.get(text[:1], ())):
            if span := self._widened(text, 0, phrase):
                return span[1]
        return 0

    def trailing(self, text: str) -> int:
        """The length of the phrase that the text ends with, or 0."""
        for phrase in filter(text.endswith, self._by_last.get(text[-1:], ())):
            if span := self._widened(text, len(text) - len(phrase), phrase):
                return len(text) - span[0]
        return 0

    def _widened(self, text: str, start: int, phrase: str) -> Span | None:
        left, right = self._open[phrase]
        first, end = start, start + len(phrase)
        while is_spaced(phrase[0]) and start and is_spaced(text[start - 1]):
            if not left or end - start > _LONGEST_WORD:
                return None
            start -= 1
        while is_spaced(phrase[-1]) and end < len(text) and is_spaced(text[end]):
            if not right or end - first > _LONGEST_WORD:
                return None
            end += 1
        return start, end

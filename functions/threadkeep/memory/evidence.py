"""Weighs a sentence against the text that should bear it out, word by word and in any script.

It sees whether the words are there, not whether they mean the same: a denial or a translation is beyond it.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from threadkeep.memory import narration
from threadkeep.storage.store_words import is_unspaced, words

_HAN = "\u3400-\u9fff\U00020000-\U000323af"
_SOUTH_EAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_OTHERS = f"{_HAN}{_SOUTH_EAST_ASIAN}\u3041-\u30ff\uac00-\ud7af"
_TOKEN = re.compile(
    f"(?P<han>[{_HAN}]+)|(?P<run>[{_SOUTH_EAST_ASIAN}]+|[\u30a1-\u30fa\u30fc]+)|(?P<hangul>[\uac00-\ud7af]+)"
    f"|(?P<number>\\d+(?:[.,]\\d+)*)|(?P<word>(?:[^\\W\\d_{_OTHERS}]|[\u0900-\u0963\u0970-\u0dff])+)"
)
# The model is asked to write dates in full, so "tomorrow" rightly turns into words that nobody said.
_DATE = re.compile(
    r"(?<!\d)(?:\d{4}-\d\d(?:-\d\d)?|\d\d?[./]\d\d?[./]\d{4}|\d\d?:\d\d"
    r"|\d\d?(?:st|nd|rd|th|er|\.)? (?:de |of )?[^\W\d]+,? (?:de )?20\d\d|\d\d?(?:st|nd|rd|th)?, 20\d\d)(?!\d)"
    r"|(?<=\b(?:in|en|em) )20\d\d(?!\d)|(?<!\d)\d{1,4} ?[年月日号년월일]"
)
_ENDING = re.compile("(?:(?<=...)(?:ing|ed|es|s))?$")
_VOWELS = re.compile("(?<=...)[aeiouyаеиоуыьэюя]+$")
# Up to here, people write numbers as words.
_LARGEST_SPELLED = 12


@dataclass(frozen=True)
class Term:
    """One thing that a sentence says. A text has it if it has one of the `keys`. Names and figures are `exact`."""

    keys: frozenset[str]
    weight: float = 1
    exact: bool = False


class Evidence:
    """The words of some texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._keys: set[str] = set()
        for kind, token in {each for text in texts for each in _tokens(text)}:
            self._keys.update(_keys(kind, token))

    def __contains__(self, term: Term) -> bool:
        return not self._keys.isdisjoint(term.keys)

    def share_of(self, terms: list[Term]) -> float:
        """How much of the terms is here. All, if there are none."""
        return weight(term for term in terms if term in self) / weight(terms) if terms else 1


def weight(terms: Iterable[Term]) -> float:
    return sum(term.weight for term in terms)


def language_of(sentence: str) -> str:
    """The listed language that has most of its words. English, if there is nothing to go by."""
    found = [word for word in words(sentence) if not is_unspaced(word)]
    return max(narration.SPACED, key=lambda each: sum(_claims_nothing(word, each) for word in found))


def claims(text: str, language: str | None = None) -> list[Term]:
    """What a sentence says, without its grammar, its dates and its words of retelling."""
    language = language or language_of(text)
    text = unicodedata.normalize("NFKC", text)
    for pattern in (_DATE, narration.UNSPACED_RETELLING, narration.UNSPACED_GRAMMAR):
        text = pattern.sub(" ", text)
    terms: list[Term] = []
    for position, (kind, token) in enumerate(_tokens(text)):
        if kind != "word":
            terms += _terms(kind, token)
        elif not _claims_nothing(word := "".join(words(token)), language):
            stem = _stem(word)
            # German gives every noun a capital.
            if position and token[0].isupper() and language != "de":
                terms.append(Term(frozenset([f"begins {word[:4]}", f"name {stem}"]), exact=True))
            else:
                # A stem of four letters also matches a longer one, for the endings of other languages.
                terms.append(Term(frozenset([stem, stem[:4] if len(stem) > 4 else f"begins {stem}"])))
    return list(dict.fromkeys(terms))


def retells(text: str, language: str) -> bool:
    """Whether it reports the conversation, as "They asked about Rome" does, and "They live in Rome" does not."""
    retelling = _narration(language)[1]
    return bool(narration.UNSPACED_RETELLING.search(text)) or any(
        _root(each) in retelling for each in words(text)
    )


def _tokens(text: str) -> Iterator[tuple[str, str]]:
    return ((str(each.lastgroup), each[0]) for each in _TOKEN.finditer(unicodedata.normalize("NFKC", text)))


def _terms(kind: str, token: str) -> Iterator[Term]:
    if kind == "number":
        figure = _figure(token)
        yield Term(frozenset([figure]), exact=len(figure) > 2 or int(figure) > _LARGEST_SPELLED)
    elif kind == "hangul":
        yield Term(frozenset([token[:2]]))
    elif kind == "run":
        yield from (Term(frozenset([piece]), 1 / 3) for piece in _pieces(token, 3) or [token])
    else:
        # A word has about two characters. Each counts once by itself, and once beside a neighbour.
        for at, character in enumerate(token):
            yield Term(frozenset([character]), 1 / 4)
            if pairs := _pieces(token[max(at - 1, 0) : at + 2], 2):
                yield Term(frozenset(pairs), 1 / 4)


def _keys(kind: str, token: str) -> list[str]:
    if kind == "word":
        word = "".join(words(token))
        return [_stem(word), f"begins {word[:4]}", *([f"name {_stem(word)}"] if token[0].isupper() else [])]
    if kind == "number":
        return [_figure(each) for each in (token, *re.split("[.,]", token))]
    return [piece for size in (1, 2, 3) for piece in _pieces(token, size)]


def _figure(number: str) -> str:
    """The same for 1,200 and 1.200,00, and in any script's digits."""
    digits = (str(unicodedata.digit(each)) for each in re.sub("[.,]00$", "", number) if each.isdigit())
    return "".join(digits).lstrip("0") or "0"


def _pieces(run: str, size: int) -> list[str]:
    return [run[at : at + size] for at in range(len(run) - size + 1)]


def _root(word: str) -> str:
    return _VOWELS.sub("", _ENDING.sub("", word))


def _stem(word: str) -> str:
    return _root(word)[:5]


def _claims_nothing(word: str, language: str) -> bool:
    grammar, retelling = _narration(language)
    return word in grammar or _root(word) in retelling


@cache
def _narration(language: str) -> tuple[frozenset[str], frozenset[str]]:
    grammar, retelling = narration.SPACED[language]
    return frozenset(words(grammar)), frozenset(map(_root, words(retelling)))

"""Splits text into the words that keyword search compares. Postgres then stems the English ones."""

import re
import unicodedata
from collections.abc import Iterator

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: no spaces between words, or none before a particle.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af"
)
# The Indic range brings in vowel signs, which `\w` leaves out.
_RUNS = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+)")
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")
_ACCENTS = re.compile("[\u0300-\u036f]")
PARTICLES = frozenset("的了是在我你他她它们吗呢吧啊和与也都就很这那个有么什")
_LONGEST_WORD = 60
_CLITIC = re.compile(r"\w['\u2019](?:s|t|d|m|ll|re|ve)$", re.IGNORECASE)
_KANA = re.compile("[\u3041-\u30ff]")
# What stemming cuts off an English word.
_ENDINGS = "able al ance ation ative ed ence er es ful ible ic ing ion ism ity ive ize ly ment ness ous"


def words(text: str) -> list[str]:
    """Folded for case, width and accents. An unspaced script gives its characters and each adjacent pair."""
    folded = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    found: list[str] = []
    for unspaced, word in _RUNS.findall(folded):
        found.extend(_pieces(unspaced) if unspaced else [word[:_LONGEST_WORD]])
    return found


def unfinished_word(text: str) -> str:
    """The last word, if whoever is typing the text may not have finished it."""
    last = words(text)[-1:] if words(text[-1:]) and not _CLITIC.search(text) else []
    return last[0] if last and not is_unspaced(last[0]) else ""


def completions(unfinished: str) -> list[str]:
    """Words that it may become whose stems are shorter than it is: "runni" is no prefix of "run"."""
    tails = {ending[start:] for ending in _ENDINGS.split() for start in range(len(ending) + 1)}
    return [unfinished + tail for tail in sorted(tails)] if unfinished else []


def without_lone_kana(found: list[str]) -> list[str]:
    """One kana is a sound and not a word, so nearly any Japanese text has it. A query of nothing else keeps it."""
    return [word for word in found if not _KANA.fullmatch(word)] or found


def is_unspaced(word: str) -> bool:
    return _UNSPACED_START.match(word) is not None


def _pieces(run: str) -> Iterator[str]:
    for position, character in enumerate(run):
        if character not in PARTICLES:
            yield character
        pair = run[position : position + 2]
        if len(pair) == 2 and not PARTICLES.issuperset(pair):
            yield pair

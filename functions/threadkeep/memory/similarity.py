"""Compares what two texts say, by their main words. It does not see through a paraphrase."""

import re
from collections.abc import Iterable

from threadkeep.storage.store_words import PARTICLES, is_unspaced, words

_FILLER = frozenset(
    """a about after all also am an and any are as at be been but by can could d did do does for from had
    has have he her his how i if in into is it its just ll m me my now of on or our re really s she so
    than that the their them then there they this to too up us user ve very was we were what when which
    who will with would you your t""".split()  # noqa: SIM905
)
_ENDING = re.compile("(?<=...)(?:ing|ed|es|s|e)$")
# A run of stops that ends no sentence is taken whole. Trying it again from each of its stops would be quadratic.
_SENTENCE = re.compile(
    r".(?:[^。！？；।؟\n.!?;]++|[.!?;]++(?!\s|$))*+(?:[。！？；।؟\n]+|[.!?;]+\s*|$)", re.DOTALL
)
_ASSENT = re.compile(
    r"\W*(?:(?:yes|yeah|yep|yup|ok|okay|sure|correct|right|exactly|indeed|confirmed|please do|go ahead"
    r"|that.?s (?:right|correct)|sounds good)\b|是|对|對|好|嗯|没错|沒錯|可以|确认|行)"
    r"|.*(?:\b(?:remember|save|keep|note) (?:that|this|it)\b[^\w:]*(?:please\W*)?$"
    r"|.*记(?:住|下)(?:这个|它|来|吧)?\W*$)",
    re.IGNORECASE,
)
_CLAUSE = re.compile(r"[^,，.。;；!！?？\n]+[?？]?")
_QUESTION = re.compile(r"[?？吗呢]$|什么|多少|哪|怎么|^\s*(?:what|which|who|why|how|where)\b", re.IGNORECASE)
_ASKS_TO_FORGET = re.compile(
    r"(?<!n't )(?<!n\u2019t )(?<!not )(?<!never )\b(?:forget|forgotten|delete|erase)\b"
    r"|(?<![别要])忘[掉记]|删[掉除]",
    re.IGNORECASE,
)
# As `key_terms` cuts them.
_DENIAL = re.compile("not?|never|longe|anymo|don|doesn|isn|canno|.?[不没再].?")
# From a word that denies something, or puts it in the past, to the end of its clause.
_NOT_NOW = re.compile(
    r"(?:\b(?:no|not|never|cannot|stopped|quit|gave up|given up|used to|previously|former(?:ly)?|left|sold"
    r"|instead of|rather than|(?:mov|relocat|switch|chang)\w+ (?:away )?from|nicht|kein\w*|früher|ne|não|non|не)\b"
    r"|n['\u2019]t\b|[不没沒戒曾]|[以之]前|原[来先])(?:(?! (?:and|but|now) |现在)[^,;.()，；。（）])*",
    re.IGNORECASE,
)
# One clause, whose subject is someone in the user's life.
_OF_ANOTHER = re.compile(
    r"\s*(?:(?:the )?user['\u2019]s |(?:my|their|his|her) |(?:用户|我)的?)?"
    r"((?:sister|brother|(?:grand)?(?:mother|father|parent|son|daughter)|m[ou]m|dad|aunt|uncle|cousin|friend"
    r"|colleague|boss|neighbou?r|wife|husband|partner)s?\b|[姐妹哥弟妈爸]{2}|父母|[父母]亲|儿子|女儿|朋友|同事)"
    r"(?:(?!\b(?:and|but|i|we|they|user)\b|用户)[^,;.!?，；。！？\n我和跟与])*+[.。]?\s*",
    re.IGNORECASE,
)


def key_terms(text: str) -> frozenset[str]:
    """The words that carry the meaning, cut so that "allergy" and "allergic" are one."""
    found = [word for word in words(text.replace("用户", " ")) if word not in _FILLER]
    pairs = {word for word in found if is_unspaced(word) and len(word) == 2 and PARTICLES.isdisjoint(word)}
    paired = set("".join(pairs))
    lone = {word for word in found if is_unspaced(word) and len(word) == 1 and word not in paired}
    spaced = {
        _ENDING.sub("", word)[:5] if word.isalpha() else word for word in found if not is_unspaced(word)
    }
    return frozenset(pairs | lone | spaced)


def repeats(fact: frozenset[str], text: frozenset[str]) -> bool:
    """Whether a text says most of a fact, or little but part of it. "Likes tea" is not "likes coffee"."""
    shared = len(fact & text)
    return 2 * shared > len(fact) or (shared >= 2 and 2 * shared > len(text))


def sentences(text: str) -> list[str]:
    return _SENTENCE.findall(text)


def clauses(text: str) -> list[str]:
    """The parts of a message, but for those that ask to forget something."""
    return [clause for clause in _CLAUSE.findall(text) if not _ASKS_TO_FORGET.search(clause)]


def is_question(clause: str) -> bool:
    return _QUESTION.search(clause) is not None


def other_subject(text: str) -> str:
    """Whom a text such as "Their sister lives in Paris" is about. Empty if it may be about the user."""
    found = _OF_ANOTHER.fullmatch(text)
    return found[1].lower() if found else ""


def negates(text: str) -> bool:
    return _NOT_NOW.search(text) is not None


def still_holding(new: str, old: str) -> str:
    """The part of a fact that may affirm the old one. "Lives in Rome (formerly Oslo)" does not affirm Oslo."""
    added = key_terms(new) - key_terms(old)
    if added and all(map(_DENIAL.fullmatch, added)):
        return ""
    return new if negates(old) else _NOT_NOW.sub(" ", new)


def letters_and_digits(text: str) -> str:
    """Without case, spacing and punctuation, to find a quotation in a message."""
    return "".join(character for character in text.casefold() if character.isalnum())


def same_words(one: str | None, other: str | None) -> bool:
    """Punctuation within a text counts: 1.5 is not 15."""
    first, second = ((text or "").casefold().rstrip(".。 ").split() for text in (one, other))
    return first == second


def is_assent(text: str) -> bool:
    """Whether a user's message confirms the assistant's message before it."""
    return _ASSENT.match(text[:500]) is not None


def comes_from_tools(fact: str, *, said: Iterable[str], tool_output: Iterable[str]) -> bool:
    """Whether the fact owes at least as much to tools alone as to what the user said or confirmed."""
    terms, own = key_terms(fact), key_terms("\n".join(said))
    borrowed = (terms - own) & key_terms("\n".join(tool_output))
    # One figure or address that only a tool gave is enough to redirect a payment.
    return any(map(_is_figure, borrowed)) or len(borrowed) >= max(1, len(terms & own))


def _is_figure(term: str) -> bool:
    return sum(map(str.isdigit, term)) > 4

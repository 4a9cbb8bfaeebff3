"""Secrets whose label is in the message before: "What is your PIN?", and then "4821"."""

import re
from collections.abc import Iterator

from threadkeep.memory.redaction import numbers, plain_words, tokens
from threadkeep.memory.redaction.context import REACH, Label, count_words, find_labels, without_link, words
from threadkeep.memory.redaction.folding import Span

_ASKED_FOR = ("password", "password?", "phrase", "code", "code?", "cvv", "card", "identity", "key")
# A message that wants an answer says so near its end.
_TAIL = 400


def answers(before: str, text: str, lower: str) -> Iterator[Span]:
    """Both messages are folded."""
    tail = before[-_TAIL:].rstrip()
    labels = list(find_labels(tail, tail.lower(), _ASKED_FOR))
    if not labels:
        return
    start, end = _last_request(tail.lower())
    request = tail.lower()[start:end]
    asked = [label for label in labels if start <= label.start < end]
    # "I have sent you a code. What is it?"
    is_vague = not asked and count_words(request) <= 6 and not words("other").within(request)
    for label in labels if is_vague else asked:
        if label.is_ambiguous and not _is_meant(label):
            continue
        found = list(_values(label, request, text, lower))
        if is_vague:
            found = [span for span in found if _stands_alone(lower, *span)]
        elif not found and " or " not in request and (words("asks").within(request) or request.endswith(":")):
            found = list(_plain_answer(label, text, lower))
        yield from found


def _stands_alone(lower: str, start: int, end: int) -> bool:
    """Whether a value is all that its clause says, as in "Got it, 482913" and not "5000 to savings"."""
    lead = re.split("[,.!]", lower[:start])[-1]
    return not (without_link(lead)[0] or words("of").leading(lower[end : end + REACH].lstrip()))


def _last_request(lower: str) -> Span:
    for found in reversed(list(re.finditer(r"(?:[^\n。.!?]|\.(?=\w))+[.!?]?", lower))):
        if found[0].endswith(("?", ":")) or words("asks").within(found[0]):
            return found.span()
    return 0, 0


def _is_meant(label: Label) -> bool:
    rest = label.lower[label.end :].strip(" ?.:。")
    return numbers.is_secret_code(label, rest) and not words("other").within(" ".join(rest.split()[:3]))


def _values(label: Label, request: str, text: str, lower: str) -> Iterator[Span]:
    if label.kind in ("password", "password?", "phrase", "key"):
        fits = tokens.looks_like_key if label.kind == "key" else tokens.looks_like_password
        found = [span for span in tokens.tokens(text, 0, REACH) if fits(text[slice(*span)])]
    else:
        found = list(numbers.values(label.kind, lower, 0, REACH))
    for start, end in found:
        lead = lower[:start]
        rest = re.split(r"[,.!?。\n]", lower[end : end + REACH])[0]
        if count_words(lead) > 6 or count_words(rest) > 4 or words("other").within(lead):
            continue
        # Asked for "the code", a programmer pastes a program.
        is_program = label.is_ambiguous and re.search(r"[=(\[{]", lead)
        if is_program or words("of").trailing(lead.rstrip()) or words("unit").leading(rest.lstrip()):
            continue
        if not (
            numbers.is_postal(label, lower[start:end]) or _asks_something_else(request, lower[start:end])
        ):
            yield tokens.whole(text, start, end)


def _asks_something_else(request: str, value: str) -> bool:
    """When did you last change your PIN?"""
    return bool(re.fullmatch(numbers.YEAR, value)) and not words("asks").within(request.replace("year", ""))


def _plain_answer(label: Label, text: str, lower: str) -> Iterator[Span]:
    if label.kind not in ("password", "phrase"):
        return
    links = [end for _, end in words("is").find(lower[:20]) if not without_link(lower[:end])[0]]
    start = max(links, default=0)
    start += lower[start : start + 1] == " "
    start += lower[start : start + 1] in ('"', "'")
    span = plain_words.at(label, text, start, is_sure=True)
    is_all = span and not lower[span[1] :].strip(" \"'.!。\n")
    if span and is_all and (label.kind == "phrase" or " " not in lower[slice(*span)]):
        yield span

"""Finds what must never be remembered: codes, passwords, keys, card numbers and identity numbers.

A secret is known by its own shape (`shapes`), by a label beside it (`numbers`, `passwords`, `keys`), or by a label
in the message before (`replies`). A bare number or hash is never enough. The words of each language are in the tables
`labels`, `grammar`, `topics` and `remarks`.

This runs on every message, so a pattern is compiled only once a text needs it.
"""

from collections.abc import Callable, Iterable, Iterator

from threadkeep.errors import Invalid
from threadkeep.memory.redaction import keys, numbers, passwords, replies, shapes
from threadkeep.memory.redaction.context import Label, find_labels
from threadkeep.memory.redaction.folding import Span, as_written, fold

WITHHELD = "[withheld]"
# How much of the end of an earlier message is read.
_EARLIER = 2000

_RULES: dict[str, Callable[[Label], Iterable[Span]]] = {
    "password": passwords.named_passwords,
    "password?": passwords.named_passwords,
    "phrase": passwords.named_passwords,
    "login": passwords.password_after_user,
    "key": keys.named_keys,
    "key?": keys.named_keys,
    "cvv": numbers.named_numbers,
    "code": numbers.named_numbers,
    "code?": numbers.named_numbers,
    "purpose": numbers.code_before_purpose,
    "card": numbers.named_numbers,
    "identity": numbers.named_numbers,
    "identity?": numbers.named_numbers,
}
_WITHOUT_DIGITS = ("password", "password?", "phrase", "login", "key", "key?")
_NAMES = {
    "key": "a key or token",
    "code": "a one-time code or PIN",
    "purpose": "a one-time code or PIN",
    "cvv": "a card's security code",
    "card": "a card number",
    "identity": "an identity number",
}


def redact(text: str, *earlier: str) -> str:
    """The text with each secret replaced, and the rest as it was written.

    `earlier` are the messages before it, unscreened and nearest first. One may ask for a secret, or give one that the
    next repeats. Two are enough for a question, its answer, and an echo of that.
    """
    spans = _spans(fold(text), earlier)
    if not spans:
        return text
    kept: list[str] = []
    done = 0
    for start, end in as_written(text, sorted(spans)):
        if start > done or not kept:
            kept += [text[done:start], WITHHELD]
        done = max(done, end)
    return "".join([*kept, text[done:]])


def repeats_a_secret(text: str, message: str, *earlier: str) -> bool:
    """Whether the text holds a secret that a message gave, in whatever words. `earlier` is as for `redact`."""
    plain, said = fold(text), fold(message)
    return any(any(_repeats(said[start:end], plain)) for start, end in _spans(said, earlier))


def refuse_secrets(text: str) -> None:
    """Raises if the text holds a secret. The error never repeats it."""
    for kind, _ in _secrets(fold(text)):
        name = _NAMES.get(kind.rstrip("?"), "a password")
        raise Invalid(
            f"This looks like it contains {name}, which is never kept as a memory. Leave that part out.",
            code="sensitive_content",
        )


def without_secrets(summary: str) -> str:
    """Drops each sentence that holds a secret, since what surrounds one often gives it away."""
    from threadkeep.memory.similarity import sentences

    return "".join(sentence for sentence in sentences(redact(summary)) if WITHHELD not in sentence).strip()


def _spans(plain: str, earlier: tuple[str, ...]) -> list[Span]:
    """`plain` is folded, and `earlier` is as it was written."""
    spans = [span for _, span in _secrets(plain)]
    known = []
    if earlier:
        before = fold(earlier[0][-_EARLIER:])
        spans += replies.answers(before, plain, plain.lower())
        known = [before[start:end] for start, end in _spans(before, earlier[1:])]
    known += [plain[start:end] for start, end in spans]
    # Looking for each of thousands would take quadratic time.
    return spans + [span for secret in list(dict.fromkeys(known))[:20] for span in _repeats(secret, plain)]


def _secrets(plain: str) -> Iterator[tuple[str, Span]]:
    lower = plain.lower()
    digits = sum(map(lower.count, filter(lower.__contains__, "0123456789")))
    if digits >= 9:
        yield from shapes.numbers_by_shape(lower)
    span = (0, 0)
    for label in find_labels(plain, lower, tuple(_RULES) if digits else _WITHOUT_DIGITS):
        if span[0] <= label.start < span[1]:
            continue
        for span in _RULES[label.kind](label):
            yield label.kind, span
    yield from shapes.keys_by_shape(plain)


def _repeats(secret: str, plain: str) -> Iterator[Span]:
    end = 0
    while len(secret) >= 4 and (start := plain.find(secret, end)) >= 0:
        end = start + len(secret)
        if not any(
            each.isascii() and each.isalnum() for each in plain[start - 1 : start] + plain[end : end + 1]
        ):
            yield start, end

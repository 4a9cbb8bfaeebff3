"""Makes outside text safe to store: Postgres refuses NUL, and UTF-8 has no lone surrogates."""

import hashlib
import json
import re
import unicodedata
from typing import Any, TypeVar, cast

from threadkeep.errors import Invalid

T = TypeVar("T")

MAX_THREAD_ID = 200
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_UNSEEN_CATEGORIES = frozenset({"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp", "Zs"})
# Letters, marks and symbols that are drawn as nothing: fillers, joiners, variation selectors, blank Braille.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U000e0100-\U000e01ef]"
)


def scrub(value: T) -> T:
    """A string, or JSON-like data, with NUL and lone surrogates replaced by U+FFFD."""
    if isinstance(value, str):
        # Each of these tests is far quicker than the pattern.
        if "\x00" not in value and (value.isascii() or _encodes(value)):
            return value
        return cast(T, _UNSTORABLE.sub("\ufffd", value))
    if isinstance(value, dict) and type(value) is dict:
        return cast(T, {scrub(key): scrub(item) for key, item in value.items()})
    if type(value) in (list, tuple):
        return cast(T, cast(Any, type(value))(scrub(item) for item in cast(Any, value)))
    return value


def _encodes(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def is_unseen(character: str) -> bool:
    """Whether it is drawn as nothing, as a space, or as a change to the text around it."""
    return unicodedata.category(character) in _UNSEEN_CATEGORIES or bool(_BLANK.match(character))


def digest(*parts: Any) -> str:
    """128 bits, in hex, that stand for these JSON values. Stored keys are made with it: never change it."""
    return hashlib.sha256(_CANONICAL.encode(parts).encode()).hexdigest()[:32]


def normal_thread_id(given: str) -> str:
    """The id in NFC, so that the same word typed on two keyboards names one thread."""
    thread_id = unicodedata.normalize("NFC", given)
    if not 1 <= len(thread_id) <= MAX_THREAD_ID:
        raise Invalid(
            f"thread_id must have 1 to {MAX_THREAD_ID} characters; this one has {len(thread_id)}.",
            code="invalid_thread_id",
        )
    for character in thread_id:
        if character == "/" or unicodedata.category(character) in ("Cc", "Cs"):
            raise Invalid(
                f"thread_id may not contain '/' or control characters; it contains {character!a}.",
                code="invalid_thread_id",
            )
    return thread_id

"""Keys and tokens that a label names. Here a hash or a UUID is a secret."""

import re
from collections.abc import Iterator

from threadkeep.memory.redaction.context import Gap, Label, Tie
from threadkeep.memory.redaction.folding import Span
from threadkeep.memory.redaction.tokens import is_in_a_name, looks_like_key, named_afterwards, tokens, whole

# A row's key, or the address of a coin.
_NAME = r"[A-Za-z]+(?:[_-][A-Za-z]+)*[_-]?v?\d+|0x[\da-fA-F]{40}"


def named_keys(label: Label) -> Iterator[Span]:
    if is_in_a_name(label) or ("arn:" in label.before and label.before.endswith(":")):
        return
    yield from named_afterwards(label, looks_like_key)
    for start, end in tokens(label.text, label.end, label.limit):
        value = label.text[start:end]
        if looks_like_key(value) and (gap := label.gap_to(start)) and _is_named(label, gap, value):
            yield whole(label.text, start, end)
            return


def _is_named(label: Label, gap: Gap, value: str) -> bool:
    if gap.tie is Tie.LOOSE or label.is_claimed(gap):
        return False
    if not label.is_ambiguous:
        return True
    # A "key" is far more often that of a table or a song.
    is_short = len(value) < 16 and (label.name == "key" or gap.qualifier)
    is_name = label.name != "secret" and re.fullmatch(_NAME, value)
    is_heading = gap.tie is Tie.BESIDE and label.name == "key" and not label.before.strip()
    return not (is_short or is_heading or is_name or label.is_of_something_else)

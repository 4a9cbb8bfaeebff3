"""Finds the labels in a text, and says how closely the words between a label and a value tie the two."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property, lru_cache

from threadkeep.memory.redaction.folding import Span
from threadkeep.memory.redaction.grammar import GRAMMAR
from threadkeep.memory.redaction.labels import LABELS
from threadkeep.memory.redaction.phrases import Phrases, is_spaced
from threadkeep.memory.redaction.remarks import REMARKS
from threadkeep.memory.redaction.topics import TOPICS

# How far from its label a value may begin. Every rule reads only this far, which keeps screening linear.
REACH = 60
SENTENCE_END = r"[\n。;!?]|(?<!\bno)(?<!\bnr)\.\s"
_SIGNS = ":=->→"
_BLANK = " \t\r\n\"'`*"


@cache
def words(role: str, *languages: str) -> Phrases:
    """One row of the tables, in these languages or in all. People mix languages, so most rules use all."""
    tables = (LABELS, GRAMMAR, TOPICS, REMARKS)
    return Phrases(table.get(each, {}).get(role, "") for table in tables for each in languages or table)


@lru_cache(maxsize=256)
def _languages(kind: str, name: str) -> tuple[str, ...]:
    return tuple(each for each in LABELS if words(kind, each).within(name))


class Tie(Enum):
    BESIDE = "PIN 4821"
    STATED = "the PIN of my card is 4821"
    LOOSE = "PIN my card 4821"


@dataclass(frozen=True)
class Gap:
    """The words between a label and a value. `qualifier` is what is left without the closing "is" or colon."""

    tie: Tie
    qualifier: str


@dataclass(frozen=True)
class Label:
    """`text` is folded, and `lower` is the same in small letters.

    A value begins by `limit` at the latest, and one that comes first ends after `previous`. Beyond those are other
    labels of this kind, so a text that is full of labels is still read only once.
    """

    kind: str
    text: str
    lower: str
    start: int
    end: int
    previous: int
    limit: int

    @property
    def name(self) -> str:
        return self.lower[self.start : self.end]

    @property
    def is_ambiguous(self) -> bool:
        return self.kind.endswith("?")

    @property
    def languages(self) -> tuple[str, ...]:
        return _languages(self.kind, self.name)

    @cached_property
    def before(self) -> str:
        """The sentence up to the label."""
        return re.split(SENTENCE_END, self.lower[max(0, self.start - REACH) : self.start])[-1]

    @cached_property
    def around(self) -> str:
        """The sentence without the label."""
        return f"{self.before} {re.split(SENTENCE_END, self.lower[self.end : self.end + REACH])[0]}"

    @cached_property
    def is_owned(self) -> bool:
        """Whether it is "my password" or "my new password"."""
        return words("mine").within(" ".join(self.before.split()[-2:]))

    @cached_property
    def opens_something(self) -> bool:
        return words("lock").within(self.around)

    @cached_property
    def is_of_something_else(self) -> bool:
        """Whether it is "error code" or "order id number"."""
        return bool(words("other").trailing(self.before.rstrip(" -_の的")))

    @cached_property
    def may_be_recalled(self) -> bool:
        return words("again").within(self.lower[max(self.previous, self.start - REACH) : self.limit])

    def gap_to(self, start: int) -> Gap | None:
        """None if the words up to a value at `start` part it from the label."""
        between = self.lower[self.end : start]
        if self.name.endswith((" no", " nr")):
            between = between.removeprefix(".")
        qualifier, is_linked = without_link(between)
        # As in "my PIN, which I never change, is".
        is_aside = is_linked and between.startswith(", ") and between.count(",") == 2
        if is_aside and not without_link(between.rpartition(",")[2])[0]:
            return Gap(Tie.STATED, "")
        if not qualifier.strip(",.#()"):
            if is_linked:
                return Gap(Tie.STATED, "")
            return None if "." in qualifier or "\n" in between else Gap(Tie.BESIDE, "")
        if re.search(SENTENCE_END + "|,", qualifier) or _has_another_clause(qualifier):
            return None
        if not is_linked and (size := self._closing_link(qualifier)):
            qualifier, is_linked = qualifier[:-size].strip(), True
        if is_linked:
            return Gap(Tie.STATED, qualifier) if count_words(qualifier) <= 8 else None
        is_governed = words("of").trailing(qualifier) or words("the").trailing(qualifier)
        is_parted = is_governed or count_words(qualifier) > 4 or "\n" in between or "," in between
        return None if is_parted else Gap(Tie.LOOSE, qualifier)

    def _closing_link(self, qualifier: str) -> int:
        """The length of a last word that is a link only in some sentences, as in "changed it to" and "a PIN of"."""
        if qualifier == "of" and not self.is_ambiguous:
            return 2
        if words("is?").trailing(qualifier):
            for each in GRAMMAR:
                is_in_language = each in self.languages or words("mine", each).within(self.before)
                size = words("is?", each).trailing(qualifier)
                if size and (is_in_language or words("of", each).leading(qualifier)):
                    return size
        if not words("to").trailing(qualifier):
            return 0
        # The verb may come after a password that ends in "!".
        nearby = self.before + self.lower[self.end : self.end + REACH]
        changed = (each for each in GRAMMAR if words("changed", each).within(nearby))
        return max((words("to", each).trailing(qualifier) for each in changed), default=0)

    def is_claimed(self, gap: Gap) -> bool:
        """Whether the value belongs to something else in the gap. "The PIN for my order is" keeps it."""
        if gap.tie is Tie.STATED and not self.is_ambiguous and words("of").leading(gap.qualifier):
            return False
        return words("other").within(gap.qualifier)

    def is_near(self, start: int, end: int) -> bool:
        """Whether a value is in the label's sentence, on either side, and nothing beside it says what else it is."""
        between = self._between(start, end)
        if (start < self.end and end > self.start) or re.search(SENTENCE_END, between):
            return False
        before = self.lower[max(0, start - REACH) : start]
        if names(before, "other") or names(before, "phone"):
            return False
        named, is_linked = without_link(before)
        return is_linked or not (words("of").trailing(named) or words("the").trailing(named))

    def is_recalled(self, start: int, end: int) -> bool:
        """Whether a value stands for the label in another clause, as in "I forgot my PIN. I think it was 4821"."""
        between = self._between(start, end)
        if not self.may_be_recalled or words("other").within(between) or words("phone").within(between):
            return False
        rest = self.lower[end : end + 20].lstrip(" \"'`")
        ends_clause = not rest[:1].isalpha() or self.lower[end - 1] == "!" or rest.startswith("as my ")
        ends_clause = ends_clause or words("and").leading(rest) > 0 or words("aside").leading(rest) > 0
        return ends_clause and names(self.lower[max(0, start - REACH) : start], "again")

    def _between(self, start: int, end: int) -> str:
        """The words between the label and a value on either side of it."""
        return self.lower[end : self.start] if end <= self.start else self.lower[self.end : start]

    def follows(self, end: int) -> bool:
        """Whether a value that ends at `end` is named after the fact, as in "4821 is my PIN"."""
        between = self.lower[end : self.start].lstrip(_BLANK)
        link = words("is").leading(between) or (2 if between.startswith("as ") else 0)
        rest = between[link:].removeprefix(" a ").strip()
        if not link or re.search(SENTENCE_END + "|,", rest) or count_words(rest) > 4:
            return False
        if words("other").within(rest) or words("of").within(rest):
            return False
        return between.startswith(("是", "as ")) or bool(
            words("mine").leading(rest) or words("the").leading(rest)
        )


def _has_another_clause(qualifier: str) -> bool:
    """The "and" of "for my laptop and email" begins none."""
    is_list = words("of").leading(qualifier)
    return words("and").within(" ".join(qualifier.split()[:-2]) if is_list else qualifier)


def without_link(between: str) -> tuple[str, bool]:
    """Takes "is", a colon and their fillers off the end. Gives the rest, and whether there was such a link."""
    rest, is_linked = between.rstrip(_BLANK), False
    while rest:
        if size := 1 if rest[-1] in _SIGNS else words("is").trailing(rest):
            is_linked = True
        elif not (size := words("filler").trailing(rest) or (rest[-1] in "#," and 1)):
            break
        rest = rest[:-size].rstrip(_BLANK)
    return rest.lstrip(_BLANK), is_linked


def names(before: str, role: str) -> bool:
    """Whether the words before a value end in one of this role, as "order number is" does."""
    before = before.lstrip(_BLANK)
    end_of_name = len(without_link(before)[0])
    return any(end >= end_of_name for _, end in words(role).find(before))


def count_words(text: str) -> int:
    """Where there are no spaces, two characters count as a word."""
    return max(len(text.split()), sum(each.isalpha() and not is_spaced(each) for each in text) // 2)


def find_labels(text: str, lower: str, kinds: tuple[str, ...]) -> Iterator[Label]:
    for kind, spans in _outermost(lower, kinds).items():
        starts = [0, *(start for start, _ in spans), len(text)]
        for (start, end), previous, following in zip(spans, starts, starts[2:], strict=False):
            yield Label(kind, text, lower, start, end, previous, min(end + REACH, following))


def _outermost(lower: str, kinds: tuple[str, ...]) -> dict[str, list[Span]]:
    """Leaves out a label that is part of a longer one, of a lookalike, or of an identifier."""
    found = {(span, kind) for kind in kinds for span in words(kind).find(lower)}
    if not found:
        return {}
    found.update((span, "lookalike") for span in words("lookalike").find(lower))
    kept: dict[str, list[Span]] = {kind: [] for kind in kinds}
    longest = (0, 0)
    for span, kind in sorted(found, key=lambda each: (each[0][0], -each[0][1])):
        if span[1] > longest[1]:
            longest = span
        after_a_digit = lower[span[0] - 1 : span[0]].isdigit() and lower[span[0]].isascii()
        if kind in kept and span == longest and not after_a_digit:
            kept[kind].append(span)
    return kept

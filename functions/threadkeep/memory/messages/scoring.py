"""Scores a shortlist of messages. A reply often lacks the words of its subject, so it borrows its neighbours'."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log

from threadkeep.storage.store_words import words

# How much the words of a message count for the one being scored, by its distance from that one.
NEARBY = {-2: 0.3, -1: 0.5, 0: 1.0, 1: 0.3, 2: 0.3}
ALONE = {0: 1.0}
# What each signal adds, where the best match by keywords gets 1.
MEANING, SPEAKER, PERIOD, LENGTH = 0.7, 0.25, 0.4, 0.1
# BM25's textbook constants.
_K1, _B = 1.2, 0.75


@dataclass(frozen=True)
class Candidate:
    """`counts` has the query's terms only. One that is not `wanted` is here as a neighbour of one that is."""

    id: int
    thread: int
    position: int
    length: int
    counts: Mapping[str, int]
    speaker: str | None
    in_period: bool
    similarity: float | None
    wanted: bool


@dataclass(frozen=True)
class Scorer:
    """`weights` says how rare each term of the query is. `nearby` is `NEARBY` or `ALONE`."""

    query_words: frozenset[str]
    weights: Mapping[str, float]
    usual_length: float
    nearby: Mapping[int, float]

    def best_first(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The wanted ones that have anything to do with the query. Of two that score alike, the later is first."""
        at = {(each.thread, each.position): each for each in candidates}
        keywords = {each.id: self._keywords(each, at) for each in candidates if each.wanted}
        related = [
            each for each in candidates if each.wanted and (keywords[each.id] or each.similarity is not None)
        ]
        best = max(keywords.values(), default=0) or 1
        similarities = [each.similarity for each in related if each.similarity is not None]
        lowest, highest = min(similarities, default=0), max(similarities, default=0)
        named = {name for name in {each.speaker for each in related} if name and self._names(name)}

        def score(message: Candidate) -> tuple[float, int]:
            total = by_words = keywords[message.id] / best
            if highest > lowest:
                # A message that awaits its vector is scored by keywords alone, on the same scale as the rest.
                known = message.similarity
                total += MEANING * (by_words if known is None else (known - lowest) / (highest - lowest))
            total += SPEAKER * (message.speaker in named) + PERIOD * message.in_period
            # "Thanks!" is seldom what was looked for. Past twice the usual length, more is no better.
            return total + LENGTH * log(min(message.length + 1, 2 * self.usual_length)), message.id

        return sorted(related, key=score, reverse=True)

    def _keywords(self, message: Candidate, at: Mapping[tuple[int, int], Candidate]) -> float:
        counts: dict[str, float] = defaultdict(float)
        length = 0.0
        for step, share in self.nearby.items():
            other = at.get((message.thread, message.position + step))
            length += share * (other.length if other else self.usual_length)
            for term, times in other.counts.items() if other else ():
                counts[term] += share * times
        damping = _K1 * (1 - _B + _B * length / (self.usual_length * sum(self.nearby.values())))
        return sum(self.weights[term] * times / (times + damping) for term, times in counts.items())

    def _names(self, speaker: str) -> bool:
        return not self.query_words.isdisjoint(words(speaker))

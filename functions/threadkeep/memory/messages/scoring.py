"""Scores a shortlist of messages. `docs/search.md` lists the signals, and says how their weights were chosen."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log
from statistics import fmean

from threadkeep.storage.store_words import words

# A reply often lacks the words of its subject. So the words of nearby messages count too, by their distance.
NEARBY = {-2: 0.3, -1: 0.5, 0: 1.0, 1: 0.3, 2: 0.3}
_ALONE = {0: 1.0}
# Added to the share of the message before, if that is a question.
_ANSWERED = 0.4
# What each signal adds, where the best match by keywords gets 1.
_EVERY_TERM, _MEANING, _PERIOD, _SPEAKER, _THREAD, _LENGTH, _QUESTION = 1.0, 0.7, 0.6, 0.3, 0.2, 0.15, -0.1
# BM25's textbook constants.
_K1, _B = 1.2, 0.75


@dataclass(frozen=True)
class Candidate:
    """`counts` has the query's terms only. One that is not `wanted` is here as a neighbour of one that is."""

    id: int
    counts: Mapping[str, int]
    thread: int
    position: int
    length: int
    role: str
    speaker: str | None
    is_question: bool
    in_period: bool
    similarity: float | None
    wanted: bool


@dataclass(frozen=True)
class Scorer:
    """`weights` says how rare each term of the query is. Without `context`, each message stands alone."""

    query_words: frozenset[str]
    weights: Mapping[str, float]
    usual_length: float
    context: bool

    def best_first(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The wanted ones that have anything to do with the query. Of two that score alike, the later is first."""
        at = {(each.thread, each.position): each for each in candidates}
        keywords = _scaled({each.id: self._keywords(each, at) for each in candidates if each.wanted})
        related = [
            each for each in candidates if each.wanted and (keywords[each.id] or each.similarity is not None)
        ]
        similarities = {each.id: each.similarity for each in related if each.similarity is not None}
        lowest = min(similarities.values(), default=0)
        meaning = _scaled({key: each - lowest for key, each in similarities.items()})
        threads = _scaled(self._threads(candidates))
        lengths = self._lengths(candidates)
        speakers = {each.speaker for each in related if each.speaker}
        named = {name for name in speakers if not self.query_words.isdisjoint(words(name))}

        def score(message: Candidate) -> tuple[float, int]:
            total = keywords[message.id]
            if meaning:
                # A message that awaits its vector is scored by keywords alone, on the same scale as the rest.
                total += _MEANING * meaning.get(message.id, total)
            total += _SPEAKER * (message.speaker in named) + _PERIOD * message.in_period
            if self.context:
                total += _THREAD * threads[message.thread] + self._substance(message, lengths[message.id])
            return total, message.id

        return sorted(related, key=score, reverse=True)

    def _keywords(self, message: Candidate, at: Mapping[tuple[int, int], Candidate]) -> float:
        shares = NEARBY if self.context else _ALONE
        counts: dict[str, float] = defaultdict(float)
        length = 0.0
        for step, share in shares.items():
            other = at.get((message.thread, message.position + step))
            length += share * (other.length if other else self.usual_length)
            if other:
                for term, times in other.counts.items():
                    counts[term] += times * (share + _ANSWERED * (step == -1 and other.is_question))
        return self._bm25(counts, length / (self.usual_length * sum(shares.values())))

    def _threads(self, candidates: Sequence[Candidate]) -> dict[int, float]:
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        for each in candidates:
            counts[each.thread].update(each.counts)
        return {thread: self._bm25(terms, 1) for thread, terms in counts.items()}

    def _bm25(self, counts: Mapping[str, float], relative_length: float) -> float:
        damping = _K1 * (1 - _B + _B * relative_length)
        return sum(self.weights[term] * times / (times + damping) for term, times in counts.items())

    def _lengths(self, candidates: Sequence[Candidate]) -> dict[int, float]:
        """Each is compared with others of its role. Or a wordy answer would outrank the message that it echoes."""
        logs = {each.id: log(min(each.length + 1, 2 * self.usual_length)) for each in candidates}
        usual = {
            role: fmean(logs[each.id] for each in candidates if each.role == role)
            for role in {each.role for each in candidates}
        }
        return {each.id: logs[each.id] - usual[each.role] for each in candidates}

    def _substance(self, message: Candidate, length: float) -> float:
        """Keeps a "Thanks!" that has borrowed its words behind the message that lent them."""
        return (
            _EVERY_TERM * (len(message.counts) == len(self.weights) > 0)
            + _LENGTH * length
            + _QUESTION * message.is_question
        )


def _scaled(scores: Mapping[int, float]) -> dict[int, float]:
    best = max(scores.values(), default=0) or 1
    return {key: score / best for key, score in scores.items()}

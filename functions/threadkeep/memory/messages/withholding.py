"""Keeps facts that were deleted or replaced out of the messages that a model is given.

It is stricter than the screen for summaries. A message is given word for word, and an answer may apply a fact
without stating it, as "I left the peanuts out" does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from threadkeep.memory.messages.search import Hit
from threadkeep.memory.similarity import clauses, is_question, sentences
from threadkeep.memory.tombstones import Tombstone, Tombstones
from threadkeep.storage.database import Database, Row

# What many facts have. An answer that shares only one of these with a fact says nothing of it.
_PREDICATES = """like love hate prefer want need own use live work name call favourite favorite plan go going eat drink
play take moved not no type kind per day week month year old new 1 2 3 4 5 6 7 8 9 喜欢 住在 名字 工作 计划 不吃"""
_YOU = re.compile(r"\byour?\b|[你您]", re.IGNORECASE)
_I = re.compile(r"\b(?:i|me|my|we|our)\b|我", re.IGNORECASE)
# Longer than a year.
_FIGURE = re.compile(r"\d{5,}")
_BRIEF = 2

_ASKED = """
SELECT asked.message_id, asked.content, asked.said_at
FROM unnest(%(keys)s::text[], %(positions)s::int[]) WITH ORDINALITY hit (thread_key, position, place)
    LEFT JOIN LATERAL (
        SELECT * FROM threadkeep.messages m
        WHERE m.thread_key = hit.thread_key AND m.position <= hit.position AND role = 'user'
        ORDER BY m.position DESC LIMIT 1
    ) asked ON true
ORDER BY place
"""


def without_forgotten(db: Database, owner: str, hits: Sequence[Hit]) -> Iterator[tuple[Hit, bool]]:
    """The hits that may be shown, each with whether it has lost a sentence."""
    if not hits:
        return
    places = {"keys": [hit.thread_key for hit in hits], "positions": [hit.position for hit in hits]}
    questions = db.rows(_ASKED, **places)
    texts = [*(hit.content for hit in hits), *(each["content"] or "" for each in questions)]
    ids = [*(hit.message_id for hit in hits), *(each["message_id"] for each in questions)]
    ended = Tombstones.from_rows(owner, db.batch(Tombstones.select_about(owner, texts, ids))[0])
    for hit, asked in zip(hits, questions, strict=True):
        if not ended.stones:
            yield hit, False
        elif content := _what_stays(_standing(ended, asked), hit, asked):
            yield replace(hit, content=content), content != hit.content.strip()


def _standing(ended: Tombstones, asked: Row) -> Tombstones:
    """Without those that the user's message stated again. A question or a request to forget states nothing."""
    stated = " ".join(each for each in clauses(asked["content"] or "") if not is_question(each))
    terms, later = Tombstones.gist_of(ended.owner, stated), set(ended.deleted_after(asked["said_at"]).stones)
    return replace(ended, stones=[each for each in ended.stones if each in later or not each.matches(terms)])


def _what_stays(ended: Tombstones, hit: Hit, asked: Row) -> str:
    """`asked` is the user's message that an answer follows, or else the hit itself."""
    # The exchange that stated a fact, or asked to forget it, may have it in any words.
    own = {*ended.of_message(asked["message_id"]).stones, *ended.of_message(hit.message_id).stones}
    if own and (hit.role == "assistant" or any(stone.replaced_in is None for stone in own)):
        return ""
    # So may the answer to a message that is about little else: "Am I allergic to peanuts?" "Yes."
    question = asked["content"] or ""
    if hit.role == "assistant" and len(sentences(question)) <= _BRIEF and ended.match(question):
        return ""
    parts = sentences(hit.content)
    terms = [Tombstones.gist_of(ended.owner, each) for each in parts]
    common, everything = Tombstones.gist_of(ended.owner, _PREDICATES), frozenset[str]().union(*terms)
    stones = [stone for stone in ended.stones if stone.telling & everything]
    # What else the user said beside a fact that was merely replaced can stay, if the fact can be told from it.
    if not all((stone.telling - common) & everything for stone in own):
        return ""

    deleted_since = ended.deleted().deleted_after(hit.said_at).stones

    def hints_at(stone: Tombstone, sentence: str, said: frozenset[str]) -> bool:
        if stone in own and stone.telling & said:
            return True
        main = stone.gist - common
        has_half = 2 * len(main & said) >= len(main) and main & stone.telling & said
        figures = Tombstones.gist_of(ended.owner, " ".join(_FIGURE.findall(sentence)))
        if not (has_half or stone.telling & figures):
            return False
        if hit.role == "user":
            return stone in deleted_since and bool(_I.search(sentence))
        # Paris is still worth talking about after a move. Only what is said of the user there is out of date.
        return stone.replaced_in is None or bool(_YOU.search(sentence))

    def repeats(said: frozenset[str]) -> bool:
        return any(stone.matches(said) for stone in stones)

    rest = [n for n, said in enumerate(terms) if not repeats(said)]
    # "I have an allergy. It is peanuts."
    gone = {n for a, b in pairwise(rest) if repeats(terms[a] | terms[b]) for n in (a, b)}
    gone |= {n for n in rest if any(hints_at(stone, parts[n], terms[n]) for stone in stones)}
    return "".join(parts[n] for n in rest if n not in gone).strip()

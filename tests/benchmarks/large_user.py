"""A turn and a search for a user who has stored a great deal, against a turn for one who has stored nothing."""

import random
import string
from itertools import accumulate
from statistics import median
from urllib.parse import quote

from tests.benchmarks.rig import Rig, interleaved
from threadkeep.identity import Caller
from threadkeep.memory.facts import Memory
from threadkeep.storage.database import to_json
from threadkeep.storage.scoping import memory_prefix
from threadkeep.storage.store_words import words

DIMS = 384
_random = random.Random(0)

_TERMS = """LATERAL (
    SELECT coalesce(jsonb_object_agg(term, times), '{}') AS terms, coalesce(sum(times), 0) AS length
    FROM (SELECT term, count(*) AS times FROM threadkeep.terms(words) AS term GROUP BY term) counted
) indexed"""
_MEMORIES = f"""
WITH given AS (SELECT * FROM jsonb_to_recordset(%(rows)s) AS each (value jsonb, words text[])),
    stored AS (INSERT INTO store (prefix, key, value) SELECT %(prefix)s, value ->> 'id', value FROM given)
INSERT INTO threadkeep.store_index (prefix, key, fields, terms, length)
SELECT %(prefix)s, value ->> 'id', '{{content}}', terms, length FROM given, {_TERMS}
"""
_THREADS = """
INSERT INTO threadkeep.threads (thread_key, owner, thread_id)
SELECT md5(%(owner)s || n), %(owner)s, n FROM generate_series(0, %(count)s / 20) n
"""
_MESSAGES = """
INSERT INTO threadkeep.messages (said_at, position, length, owner, thread_key, message_id, role, terms, content)
SELECT now() - n * interval '10 minutes', n %% 20, length, %(owner)s, md5(%(owner)s || n / 20), n, 'user',
    terms, content
FROM jsonb_to_recordset(%(rows)s) AS each (n int, content text, words text[]), LATERAL (
    SELECT coalesce(string_agg(term, ' '), '') AS terms, count(*) AS length FROM threadkeep.terms(words) AS term
) indexed
"""
# The condition makes a new one for each row.
_VECTOR = f"ARRAY(SELECT random()::real - 0.5::real FROM generate_series(1, {DIMS}) WHERE {{}} IS NOT NULL)"
_VECTORS = f"""
INSERT INTO store_vectors (prefix, key, field_name, embedding)
SELECT prefix, key, 'content', {_VECTOR.format("key")} FROM store ON CONFLICT DO NOTHING;
UPDATE threadkeep.message_vectors SET unembedded_since = NULL, embedding = {_VECTOR.format("id")}
"""


def _language(vocabulary, separator):
    """By Zipf's law, with no stop words: the commonest word is in most texts, and the index cannot drop it."""
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    return lambda count: separator.join(_random.choices(vocabulary, cum_weights=weights, k=count))


english = _language(
    ["".join(_random.choices(string.ascii_lowercase, k=_random.randint(4, 9))) for _ in range(20_000)], " "
)
chinese = _language([chr(0x4E00 + n) for n in range(3000)], "")


def store_memories(db, user, texts):
    for start in range(0, len(texts), 500):
        rows = [
            {"value": Memory(content=text).model_dump(mode="json"), "words": words(text)}
            for text in texts[start : start + 500]
        ]
        db.rows(_MEMORIES, prefix=memory_prefix(Caller(user).owner), rows=to_json(rows))


def store_messages(db, user, texts):
    """In threads of twenty."""
    owner = Caller(user).owner
    db.rows(_THREADS, owner=owner, count=len(texts))
    for start in range(0, len(texts), 500):
        rows = [
            {"n": n, "content": text, "words": words(text)}
            for n, text in enumerate(texts[start : start + 500], start)
        ]
        db.rows(_MESSAGES, owner=owner, rows=to_json(rows))


def _turn(user, language, length):
    def measure(rig, number):
        body = {"question": language(length), "thread_id": f"{length}-{number // 10}"}
        return rig.request("POST", "/chat/ask", body, user=user)[0]

    return measure


def _search(length):
    return lambda rig, _: rig.request("GET", f"/chat/search?query={quote(english(length))}", user="talker")[0]


MEASURES = {
    "A turn with no memories": _turn("nobody", english, 12),
    "A turn with 1,000 Chinese memories of 400 characters": _turn("chinese", chinese, 30),
    "The same, for a question of 400 characters": _turn("chinese", chinese, 400),
    "A turn with 5,000 English memories": _turn("some", english, 12),
    "A turn with 50,000": _turn("many", english, 12),
    "The same, for a question of 200 words": _turn("many", english, 200),
    "A search of 100,000 messages, for two words": _search(2),
    "The same, for eight words": _search(8),
}


def fill(db, *, vectors):
    store_memories(db, "chinese", [chinese(400) for _ in range(1000)])
    store_memories(db, "some", [english(12) for _ in range(5000)])
    store_memories(db, "many", [english(12) for _ in range(50_000)])
    store_messages(db, "talker", [english(25) for _ in range(100_000)])
    if vectors:
        db.rows(_VECTORS)
    db.rows("VACUUM ANALYZE")


def _medians(postgres, model, **settings):
    with Rig(postgres, model, ours=True, **settings) as rig:
        fill(rig.db, vectors=bool(settings))
        times = interleaved(list(MEASURES.values()), 40, lambda measure, number: measure(rig, number) * 1000)
        return [median(each) for each in times]


def large(bench):
    postgres, model = bench.postgres, bench.model
    model.embedding_dims = DIMS
    columns = _medians(postgres, model), _medians(postgres, model, embedding_model="bag", embedding_dims=DIMS)
    print("\n| Measure | Keywords | Ratio | With vectors | Ratio |\n|---|--:|--:|--:|--:|")
    for row, name in enumerate(MEASURES):
        cells = " | ".join(f"{each[row]:.0f} ms | {each[row] / each[0]:.1f}x" for each in columns)
        print(f"| {name} | {cells} |", flush=True)

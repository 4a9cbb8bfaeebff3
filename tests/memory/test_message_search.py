"""How messages are ranked, and found among many."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.benchmarks.large_user import store_messages
from tests.support.vectors import Angles
from threadkeep.identity import Caller
from threadkeep.memory.messages.periods import periods
from threadkeep.memory.messages.search import search
from threadkeep.memory.messages.vectors import fill_message_vectors
from threadkeep.settings import Settings
from threadkeep.storage import shortlist
from threadkeep.storage.schema import migrate

ANA = Caller("ana").owner
FILLER = ["Fine, thanks"] * 5


def found(db, query, embedder=None, limit=20, **options):
    return [hit.content for hit in search(db, ANA, embedder, query, limit=limit, **options)]


def change(db, content, assignment):
    db.rows(f"UPDATE threadkeep.messages SET {assignment} WHERE content = %(content)s", content=content)


def test_a_question_finds_the_reply_that_lacks_its_words_and_a_word_finds_only_itself(db):
    store_messages(db, "ana", [*FILLER, "Which hotel did you book in Lisbon?", "The Avenida, again", *FILLER])
    assert found(db, "hotel booked for Lisbon")[:2] == [
        "Which hotel did you book in Lisbon?",
        "The Avenida, again",
    ]
    assert found(db, "Lisbon") == ["Which hotel did you book in Lisbon?"]
    assert found(db, "zebra") == found(db, "the ?!") == found(db, "'; \\ %s | & \x00:*", as_typed=True) == []


def test_a_named_speaker_or_date_comes_first(db):
    texts = ["ran in Oslo", "ran in Rome", "ran in Bern"]
    store_messages(db, "ana", [each for text in texts for each in (*FILLER, text)] + FILLER)
    db.rows("UPDATE threadkeep.messages SET said_at = '2024-08-20'")
    change(db, texts[0], "speaker = 'Coach'")
    change(db, texts[1], "said_at = '2024-03-07'")
    assert found(db, "ran")[0] == texts[2]
    assert found(db, "coach ran")[0] == texts[0]
    assert found(db, "ran in March")[0] == found(db, "ran 2024-03-07")[0] == texts[1]
    day = datetime(2024, 3, 7, tzinfo=UTC)
    assert found(db, "ran Oslo Rome Bern", since=day, until=day + timedelta(days=1)) == [texts[1]]
    assert found(db, "ran Oslo Rome Bern", until=day) == []


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("on 7 May, 2023?", ["2023-05-07"]),
        ("May 7th 2023", ["2023-05-07"]),
        ("in december 2022", ["2022-12-01"]),
        ("2023年5月7日说的", ["2023-05-07"]),
        ("May I march on?", []),
        ("APR\u0130L or apr\u0131l", []),
        ("31 February 2023, 0001-01-01, 9999-12, 2023-13", []),
    ],
)
def test_the_dates_in_a_query(query, days):
    assert [str(each.start.date() + timedelta(days=1)) for each in periods(query, datetime.now(UTC))] == days


def test_the_last_word_may_be_unfinished(db):
    store_messages(db, "ana", ["window seats, please", "I went running", "靠窗的座位"])
    assert found(db, "wind") == found(db, "wind ", as_typed=True) == []
    assert found(db, "wind", as_typed=True) == ["window seats, please"]
    assert found(db, "runni", as_typed=True) == ["I went running"]
    assert found(db, "座位", as_typed=True) == ["靠窗的座位"]
    assert found(db, "Ana's", as_typed=True) == []


def test_a_shared_kana_is_no_match(db):
    store_messages(db, "ana", ["東京でラーメンを食べました", *FILLER, "パスポートを更新したい"])
    assert found(db, "ラーメン") == found(db, "ラ") == ["東京でラーメンを食べました"]


def test_a_wordy_answer_does_not_outrank_the_message_that_it_echoes(db):
    said = "My landlord raised the rent to 1450"
    answer = (
        "That is frustrating. Whether your landlord can raise the rent depends on your lease and on local law. "
        "Many cities cap the yearly rise and require written notice. Compare similar flats nearby, and consider "
        "negotiating, since a reliable tenant is worth a good deal. Shall I draft a letter for you?"
    )
    store_messages(db, "ana", [said, answer])
    change(db, answer, "role = 'assistant'")
    assert found(db, "landlord raised rent") == [said, answer]


def test_pages_give_each_match_once_whatever_others_have_said(db):
    texts = [f"note {'x ' * (n % 7)}{n}" if n % 2 else "other" for n in range(500)]
    store_messages(db, "bo", ["note"] * 500)
    store_messages(db, "ana", texts)
    paged = [each for offset in range(0, 300, 60) for each in found(db, "note", limit=60, offset=offset)]
    assert sorted(paged) == sorted(texts[1::2])


def test_words_too_common_to_read_in_full_still_find_the_message_that_has_them_all(db, monkeypatch):
    monkeypatch.setattr(shortlist, "MOST_POSTINGS", 20)
    store_messages(db, "ana", ["blue sky", "fast car"] * 50 + FILLER + ["blue car", *FILLER, "rare bird"])
    assert found(db, "blue car")[0] == "blue car"
    assert found(db, "blue bird")[0] == "rare bird"


def test_messages_get_vectors_whether_said_before_or_after_the_model_was_set(db, database_url):
    store_messages(db, "ana", ["vegan", "bike"])
    assert db.rows("TABLE threadkeep.message_vectors") == []
    migrate(Settings(database_url=database_url, embedding_model="angles", embedding_dims=2))
    store_messages(db, "bo", ["supper"])
    angles = Angles({"supper": 0, "vegan": 5, "bike": 90})
    assert found(db, "bike", angles) == ["bike"]
    assert found(db, "supper", angles) == []
    assert [fill_message_vectors(db, angles) for _ in range(2)] == [3, 0]
    assert found(db, "supper", angles) == ["vegan", "bike"]
    assert found(db, "supper", angles, thread_key="another") == []
    migrate(Settings(database_url=database_url, embedding_model="another", embedding_dims=2))
    assert fill_message_vectors(db, angles) == 3

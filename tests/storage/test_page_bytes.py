import pytest

from threadkeep.errors import Invalid
from threadkeep.storage import page_bytes
from threadkeep.storage.database import Statement

ROWS = "SELECT n, repeat('x', 100) AS text FROM generate_series(1, %(count)s) n ORDER BY n DESC"


@pytest.mark.parametrize(
    ("count", "numbers", "cut"),
    [(0, [], False), (2, [2, 1], False), (3, [3, 2, 1], False), (9, [9, 8, 7], True)],
)
def test_a_page_ends_with_the_row_that_takes_it_past_its_bytes(db, count, numbers, cut):
    rows = db.rows(page_bytes.limited(ROWS, 300), count=count)
    assert (page_bytes.was_cut(rows), [row["n"] for row in rows]) == (cut, numbers)


def test_rows_far_past_the_limit_are_not_even_computed(db):
    rows = db.rows(page_bytes.limited("SELECT 1 / (9 - n) AS fails_last FROM generate_series(1, 9) n", 30))
    assert page_bytes.was_cut(rows)


def test_that_holds_for_rows_too_large_for_the_memory_of_a_query(db, monkeypatch):
    sql = "SELECT repeat('x', 100000) AS text, 1 / (9 - n) AS fails_last FROM generate_series(1, %(count)s) n"
    db.rows("SET work_mem = '64kB'")
    assert page_bytes.was_cut(db.rows(page_bytes.limited(sql, 150_000), count=9))
    monkeypatch.setattr(page_bytes, "MAX_BYTES", 150_000)
    parts = page_bytes.in_parts(db, range(9), lambda part: [Statement(sql, {"count": len(part)})])
    assert [len(part) for part, _ in parts] == [1] * 9


def test_a_page_by_offset_is_never_cut_short(db):
    with pytest.raises(Invalid) as caught:
        page_bytes.whole(db.rows(page_bytes.limited(ROWS, 300), count=9))
    assert caught.value.code == "page_too_large"


def texts(sizes):
    return [
        Statement(
            "SELECT repeat('x', n) AS text FROM unnest(%(sizes)s::int[]) n WHERE n > 0", {"sizes": sizes}
        )
    ]


@pytest.mark.parametrize(
    ("sizes", "at_once", "parts"),
    [
        ([], None, []),
        ([0, 0], None, [[0, 0]]),
        ([1, 2, 3], None, [[1, 2, 3]]),
        ([1, 2, 3], 2, [[1, 2], [3]]),
        ([5000, 5000, 1, 2, 3], None, [[5000], [5000], [1], [2, 3]]),
    ],
)
def test_only_a_single_item_may_bring_more_than_a_part_holds(db, monkeypatch, sizes, at_once, parts):
    monkeypatch.setattr(page_bytes, "MAX_BYTES", 1000)
    expected = [(part, [[{"text": "x" * size} for size in part if size]]) for part in parts]
    assert [*page_bytes.in_parts(db, sizes, texts, at_once)] == expected

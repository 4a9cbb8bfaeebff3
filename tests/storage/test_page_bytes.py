import pytest

from threadkeep.errors import Invalid
from threadkeep.storage import page_bytes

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


def test_a_page_by_offset_is_never_cut_short(db):
    with pytest.raises(Invalid) as caught:
        page_bytes.whole(db.rows(page_bytes.limited(ROWS, 300), count=9))
    assert caught.value.code == "page_too_large"

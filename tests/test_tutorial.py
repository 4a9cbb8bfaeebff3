"""Runs docs/tutorial.md from `threadkeep init` to the reader's own test."""

from tests.support.manual import Reader
from tests.support.waiting import eventually


def test_the_tutorial_leads_to_one_refund_and_a_passing_test(tmp_path):
    with Reader(tmp_path) as reader:
        assert reader.follow("docs/tutorial.md") == 5
        assert f"Threadkeep is serving at {reader.dev.url}" in reader.dev.output
        eventually(lambda: "refund" in reader.dev.http.get("/mailbox").text)
    assert (tmp_path / "refunds/payments.txt").read_text() == "A-1 30\n"

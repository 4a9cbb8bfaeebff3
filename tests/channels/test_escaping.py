import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from threadkeep.channels import escaping, translations

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.text('01"\\nu []trenl\u202e'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("张三", "张三"),
        (300, "300"),
        ("300", '"300"'),
        ("null", '"null"'),
        ("", '""'),
        ("Bob ", '"Bob "'),
        ("Bob\u200b", '"Bob\\u200b"'),
        ("Bob\\u200b", '"Bob\\\\u200b"'),
        ("\u202e001", '"\\u202e001"'),
        ("a\u00a0b\u3164\x7f\x1b", '"a\\u00a0b\\u3164\\u007f\\u001b"'),
        ("a\U000e0041", '"a\\udb40\\udc41"'),
        ({"k\u2066": ["\n"]}, '{\n  "k\\u2066": [\n    "\\n"\n  ]\n}'),
    ],
)
def test_unseen_characters_and_look_alike_types_are_spelt_out(value, shown):
    assert escaping.literal(value) == shown


@given(VALUES)
@settings(derandomize=True, max_examples=100, deadline=None, database=None)
def test_what_is_shown_stands_for_one_value_only(value):
    shown = escaping.literal(value)
    assert shown.replace("\n", "").isprintable()
    try:
        read = json.loads(shown)
    except ValueError:
        read = shown
    assert (read, type(read)) == (value, type(value))


def test_only_a_real_escape_is_highlighted():
    assert (
        escaping.marked(escaping.literal("<\u200b\\u200b")) == "&#34;&lt;<mark>\\u200b</mark>\\\\u200b&#34;"
    )
    assert not escaping.hides_something(escaping.literal("C:\\users\nline"))


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("", "en"),
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh"),
        ("en-US,zh-CN", "en"),
        ("fr, en;q=0.2, ZH-Hant-TW;q=0.5", "zh"),
        ("zh;q=0", "en"),
        ("zh;q=many,;;", "en"),
    ],
)
def test_the_browsers_best_language_is_chosen(header, language):
    assert translations.preferred(header) == language


def test_a_language_followed_by_a_long_gap_is_passed_over():
    assert translations.preferred("en" + " " * 300_000 + "x,zh") == "zh"

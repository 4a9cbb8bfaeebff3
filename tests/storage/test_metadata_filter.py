import pytest

from threadkeep.errors import Misconfigured
from threadkeep.storage.metadata_filter import admits

METADATA = {"owner": "O'Neil %s", "team": ["a", "b"], "level": 1, "label": "a"}
ADMITTED = [
    {"owner": "O'Neil %s", "level": {"$eq": 1}},
    {"team": {"$contains": "a"}},
    {"team": {"$contains": ["b", "a"]}},
    {"$or": [{"absent": 1}, {"$and": [{"level": 1}, {"label": "a"}]}]},
]
LEFT_OUT = [
    {"absent": None},
    {"level": "1"},
    {"team": "a"},
    {"team": ["a"]},
    {"label": {"$contains": "a"}},
    {"team": {"$contains": ["a", "c"]}},
    {"$or": [{"level": 1}, {"level": 2}], "label": "b"},
]


def test_a_filter_admits_only_what_matches(db):
    assert [each for each in ADMITTED + LEFT_OUT if admits(db, each, METADATA)] == ADMITTED
    for unknown in ({"level": {"$gt": 0}}, {"$not": {}}, {"$or": []}, {"$or": ["x"]}, {"level": {}}):
        with pytest.raises(Misconfigured):
            admits(db, unknown, METADATA)

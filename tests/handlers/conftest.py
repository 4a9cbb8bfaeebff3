import pytest

from tests.chaos import witness
from tests.support.trial import Trial


@pytest.fixture
def trial(deploy, db, wire):
    """`trial(**settings)` gives a `Trial`."""
    yield lambda **settings: Trial(deploy, db, wire, **settings)
    assert witness.intrusions(db) == []

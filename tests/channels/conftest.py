from contextlib import ExitStack

import pytest

from tests.support.links import Site


@pytest.fixture
def site(serve, aws):
    with ExitStack() as stack:
        yield lambda graphs=None, **settings: stack.enter_context(Site(serve, aws, graphs, **settings))

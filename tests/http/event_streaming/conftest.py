import pytest

from tests.http.event_streaming import graphs
from tests.http.event_streaming.client import Thread
from threadkeep.http.protocol import event_stream


@pytest.fixture
def server(host, model, monkeypatch):
    """`server(more_graphs, **settings)` serves this folder's graphs too, with a worker."""
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    ours = {"assistant": graphs.assistant, "survey": graphs.survey, "interview": graphs.interview}
    return lambda more=None, **settings: host({**ours, **(more or {})}, **{"worker": True, **settings})


@pytest.fixture
def thread(server):
    return Thread(server().client())


@pytest.fixture
def sliced(buffered, monkeypatch):
    """Replies as they are behind API Gateway, but quicker."""
    monkeypatch.setattr(event_stream, "SLICE_SECONDS", 0.05)

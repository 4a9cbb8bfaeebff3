"""What `compat.model_streams` relies on: the way from a response down to its socket, with and without TLS."""

import asyncio
import threading
from contextvars import copy_context

import openai
import pytest
from langchain_openai import ChatOpenAI

from tests.support.loopback import Hold
from tests.support.model import say
from tests.support.providers import Lenient
from tests.support.tls import OverTls
from threadkeep.models import batched_reads

TOKENS = 200
TEXT = "".join(f"{number:03} " for number in range(TOKENS))


class Burst(Lenient):
    """Sends all of the text, and then keeps the stream open until `end` is released."""

    def __init__(self):
        self.end = Hold()

    def deltas(self, message):
        yield from super().deltas(message)
        self.end.park()


@pytest.fixture(params=["http", "https"])
def server(request, model, tmp_path):
    if request.param == "http":
        model.trust = True
        yield model
    else:
        with OverTls(tmp_path) as secure:
            yield secure


def read(server, way, each_chunk, *, batched=True):
    client = ChatOpenAI(
        model="any",
        base_url=server.url,
        api_key="key",
        use_responses_api=False,
        http_client=openai.DefaultHttpxClient(verify=server.trust),
        http_async_client=openai.DefaultAsyncHttpxClient(verify=server.trust),
    )

    async def read_async():
        async with client.root_async_client:
            async for chunk in client.astream("hi"):
                each_chunk(chunk)

    def reading():
        if batched:
            batched_reads.enable()
        if way == "async":
            asyncio.run(read_async())
        else:
            for chunk in client.stream("hi"):
                each_chunk(chunk)

    with client.root_client:
        copy_context().run(reading)


@pytest.mark.parametrize("batched", [True, False])
@pytest.mark.parametrize("way", ["sync", "async"])
def test_what_has_arrived_is_read_in_one_batch_that_waits_for_nothing_more(server, way, batched):
    """Without batches there is a chunk for each token. If that changes, see whether they are still needed."""
    server.provider, texts = (burst := Burst()), []
    server.script(say(TEXT))
    late = threading.Timer(60, burst.end.release)

    def each_chunk(chunk):
        burst.end.wait_until_reached()
        texts.extend(filter(None, [chunk.text]))
        if "".join(texts) == TEXT:
            assert not late.finished.is_set()
            burst.end.release()

    late.start()
    try:
        read(server, way, each_chunk, batched=batched)
    finally:
        late.cancel()
    assert "".join(texts) == TEXT
    assert len(texts) < batched_reads.FIRST_PIECES + 10 if batched else len(texts) == TOKENS

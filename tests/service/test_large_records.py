"""Records that are large, or that many updates make large."""

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.config import get_stream_writer

from tests.support.graphs import agent, chain
from tests.support.model import call, calls, http_error
from tests.support.sdk import refused, run, sdk
from threadkeep import ApprovalMiddleware, reply_size
from threadkeep.http.protocol import run_responses
from threadkeep.service.policies import metadata_limit

LONG = "x" * 900_000


@pytest.mark.parametrize("kind", ["threads", "assistants"])
def test_metadata_stops_growing_at_its_limit_and_can_still_shrink(host, monkeypatch, kind):
    root = sdk(host(), operator=True)
    records = getattr(root, kind)
    name = root.threads.create()["thread_id"] if kind == "threads" else records.create("trip")["assistant_id"]
    for key in "ab":
        records.update(name, metadata={key: LONG})
    with refused(413, "metadata_too_large"):
        records.update(name, metadata={"c": LONG})
    assert list(records.get(name)["metadata"]) == ["a", "b"]
    monkeypatch.setattr(metadata_limit, "MAX_BYTES", 10)
    assert records.update(name, metadata={"a": None})["metadata"] == {"a": None, "b": LONG}


def test_a_list_that_selects_only_short_fields_is_never_too_large(host):
    root = sdk(host(), operator=True)
    for _ in range(16):
        root.threads.create(metadata={"note": LONG})
        root.assistants.create("trip", name="Long", context={"note": LONG})
        run(root, "counter", {}, context={"note": LONG})
    assert len(root.threads.search(limit=20, select=["thread_id"])) == 17
    assert len(root.assistants.search(name="Long", limit=20, select=["name"])) == 16
    assert len(root.runs.list("t", limit=20, select=["run_id"])) == 16
    with refused(422, "page_too_large"):
        root.runs.list("t", limit=20)


def test_the_history_counts_the_arguments_of_calls(serve):
    def draft(state):
        wanted = [{"name": "file", "args": {"text": LONG}, "id": str(number)} for number in range(8)]
        return {"messages": [AIMessage("", tool_calls=[each]) for each in wanted]}

    alice = serve({"g": chain(draft)}).client()
    alice.ask("go")
    assert reply_size.fits(alice.get("/chat/history?thread_id=t").content)
    assert len(alice.history()) == 9


def test_a_failed_turn_names_every_effect_however_long_their_arguments(serve, model, monkeypatch):
    monkeypatch.setattr(reply_size, "PAGE_BYTES", 100_000)
    monkeypatch.setattr("threadkeep.http.turns._SHARE_BYTES", 10_000)

    @tool
    def file(text: str) -> str:
        """Files a document."""
        return "Filed."

    model.script(calls(call("file", text="x" * 200_000), call("file", text="short")), http_error(401))
    alice = serve({"g": agent(model, [file], ApprovalMiddleware({"file": True}))}).client()
    turn = alice.decide(alice.decide(alice.ask("go"), "approve"), "approve")
    assert [(each["state"], each["args"]) for each in turn["effects"]] == [
        ("done", None),
        ("done", {"text": "short"}),
    ]


def test_a_slice_counts_the_frames_of_its_events(serve, buffered, monkeypatch):
    monkeypatch.setattr(run_responses, "MAX_BYTES", 2000)

    def chatter(state):
        for _ in range(1000):
            get_stream_writer()(1)

    alice = serve({"g": chain(chatter)}).client()
    reply = alice.post("/runs/stream", json={"assistant_id": "g", "input": {}, "stream_mode": "custom"})
    assert 1000 < len(reply.content) < 2200 and reply.headers["Location"].startswith("/unread/")

"""Tokens share events, and clients still put the same messages together."""

import json
import subprocess
from types import SimpleNamespace

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.pregel.remote import RemoteGraph

from tests.support import npm
from tests.support.graphs import chain
from tests.support.programs import require_program
from tests.support.providers import pieces
from tests.support.sdk import data_of, says, sdk, stream
from threadkeep.engine import message_chunks
from threadkeep.engine.message_chunks import Chunks
from threadkeep.graphs.client_json import as_json, as_text
from threadkeep.runs.events import Event, Outbox

TEXT = 'Snow, 雪 and "more"\n' * 40
WORDS, ARGUMENTS = pieces(TEXT), pieces(json.dumps({"text": TEXT}))
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}


def call(index, args, **more):
    return {"tool_call_chunks": [{"index": index, "args": args, **more}]}


def block(index, kind, **fields):
    return {"content": [{"index": index, "type": kind, **fields}]}


JOINED = {
    "text": [{"content": each, "response_metadata": {"model_provider": "any"}} for each in WORDS],
    "reasoning, text and usage": [
        *({"additional_kwargs": {"reasoning_content": each}} for each in WORDS),
        *({"content": each} for each in WORDS),
        {"usage_metadata": USAGE, "response_metadata": {"finish_reason": "stop"}},
    ],
    "two calls": [
        chunk
        for index in (0, 1)
        for chunk in (
            call(index, "", name="note", id=f"call{index}"),
            *(call(index, each) for each in ARGUMENTS),
        )
    ],
    "blocks": [
        *(block(0, "thinking", thinking=each) for each in WORDS),
        block(0, "thinking", signature="signed"),
        *(block(1, "text", text=each) for each in WORDS),
        block(2, "tool_use", id="call", name="note", input={}) | call(2, "", name="note", id="call"),
        *(block(2, "input_json_delta", partial_json=each) | call(2, each) for each in ARGUMENTS),
    ],
    "response items": [
        {
            "content": each,
            "additional_kwargs": {"response_items": [{"type": "text", "text": each, "index": 0}]},
        }
        for each in WORDS
    ],
}
LEFT_ALONE = {
    "usage in each chunk": [{"content": "a", "usage_metadata": USAGE}] * 5,
    "metadata that adds up": [{"content": "a", "response_metadata": {"model_name": "m"}}] * 5,
    "an unknown field": [{"content": "a", "additional_kwargs": {"count": 1, "mark": "x"}}] * 5,
    "blocks with no index": [{"content": [{"type": "text", "text": "a"}]}] * 5,
    "strings after a block": [block(0, "text", text="a"), *[{"content": "b"}] * 4],
}
REPLIES = JOINED | LEFT_ALONE


def chunks_of(reply):
    return [AIMessageChunk(**{"content": "", "id": "m", **each}) for each in REPLIES[reply]] + [
        AIMessageChunk("", id="m", chunk_position="last")
    ]


class Reciter(BaseChatModel):
    """Streams the reply that the question names."""

    @property
    def _llm_type(self):
        return "reciter"

    def _generate(self, *_, **__):
        raise NotImplementedError

    async def _astream(self, messages, *_, **__):
        for chunk in chunks_of(messages[-1].content):
            yield ChatGenerationChunk(message=chunk)


async def recite(state):
    await Reciter().ainvoke(state["messages"])


@pytest.fixture
def alice(host):
    return sdk(host({"recite": chain(recite)}))


def events_of(client, reply):
    return data_of(stream(client, "recite", says(reply), reply, stream_mode="messages-tuple"), "messages")


def added_up(messages):
    first, *rest = [AIMessageChunk(**each) if isinstance(each, dict) else each for each in messages]
    for each in rest:
        first += each
    return first


def test_python_clients_put_the_same_message_together_from_fewer_events(alice):
    remote = RemoteGraph("recite", sync_client=alice)
    for reply in REPLIES:
        events, chunks = events_of(alice, reply), chunks_of(reply)
        assert added_up(message for message, _ in events) == added_up(chunks), reply
        assert {metadata["langgraph_node"] for _, metadata in events} == {"recite"}
        assert len(events) < len(chunks) / 4 if reply in JOINED else len(events) == len(chunks), reply
        relayed = [message for message, _ in remote.stream(says(reply), stream_mode="messages")]
        assert added_up(relayed) == added_up(chunks), reply


def test_the_npm_sdk_puts_the_same_message_together(alice):
    def in_javascript(lists):
        command = [require_program("node"), "add_up.mjs"]
        done = subprocess.run(
            command, cwd=npm.installed_sdk(), input=as_text(lists).encode(), capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    one_by_one = in_javascript([[as_json((each, {})) for each in chunks_of(reply)] for reply in REPLIES])
    assert in_javascript([events_of(alice, reply) for reply in REPLIES]) == one_by_one
    assert one_by_one[0][0]["content"] == TEXT


def test_a_stream_of_joined_tokens_is_resumed_from_any_event(alice):
    parts = list(stream(alice, "recite", says("blocks"), stream_mode="messages-tuple"))
    assert [int(part.id) for part in parts] == list(range(len(parts)))
    for place, part in enumerate(parts):
        rest = alice.runs.join_stream("t", parts[0].data["run_id"], last_event_id=part.id)
        assert list(rest) == parts[place + 1 :]


class Box(Outbox):
    METADATA = {}  # noqa: RUF012

    def __init__(self):
        super().__init__(SimpleNamespace(run_id="r", fence=SimpleNamespace(thread_key="t")), 0)

    def say(self, *texts, by="m"):
        for text in texts:
            message = AIMessageChunk(text, id=by)
            self.add_draft(
                by, Chunks.of(message, self.METADATA, lambda pair: Event("messages", pair[0].content))
            )

    def batch(self):
        [statement] = self.statements()
        return statement.params["after"], statement.params["data"].split("\n")


def test_a_batch_that_is_sent_again_gives_each_id_the_same_tokens():
    box = Box()
    box.say("a", "b")
    assert box.batch() == (0, ["ab"])
    box.say("c", "d")
    assert box.batch() == (0, ["ab", "cd"])
    box.say("e")
    box.sent()
    assert box.batch() == (2, ["e"])


def test_tokens_pass_those_of_another_message_but_no_other_event():
    box = Box()
    for text in "ab":
        box.say(text)
        box.say(text.upper(), by="other")
    box.add(Event("custom", "1"))
    box.say("c")
    assert box.batch() == (0, ["ab", "AB", "1", "c"])


def test_an_event_stops_growing_long_before_it_is_too_large():
    box, half = Box(), "x" * (message_chunks.MAX_CHARACTERS // 2)
    box.say(half, half, half)
    assert box.batch() == (0, [half * 2, half])

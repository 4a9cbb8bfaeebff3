"""Long replies in a streamed run, which are read from the model in batches."""

import json

import pytest
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI

from tests.support.graphs import chain
from tests.support.loopback import Response
from tests.support.model import call, calls
from tests.support.providers import DeepSeek
from tests.support.sdk import data_of, says, sdk, stream
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings

TEXT = "".join(f"{number} 雪\n" for number in range(1000))


def streamed(host, client, way):
    """The reply as the node got it, and the parts of the stream."""
    replies = []

    def sync_node(state):
        replies.append(client.invoke(state["messages"]))

    async def async_node(state):
        replies.append(await client.ainvoke(state["messages"]))

    app = host({"g": chain(sync_node if way == "sync" else async_node)})
    return replies, list(stream(sdk(app), "g", says("Write"), stream_mode="messages-tuple"))


@pytest.mark.parametrize("way", ["sync", "async"])
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_text_calls_reasoning_and_usage_reach_the_node_and_the_client(host, model, api, way):
    options = {"use_responses_api": True} if api == "responses" else {"stream_usage": True}
    if api == "chat":
        model.provider = DeepSeek(TEXT)
    model.script(calls(call("a", text=TEXT), call("b", text=TEXT), text=TEXT))
    [reply], parts = streamed(
        host, chat_model(Settings(openai_base_url=model.url, model_options=options)), way
    )
    first, *rest = [AIMessageChunk(**message) for message, _ in data_of(parts, "messages")]
    for message in (reply, first + rest):
        assert message.content == TEXT
        assert [(each["name"], each["args"]) for each in message.tool_calls] == [
            (name, {"text": TEXT}) for name in "ab"
        ]
        assert message.usage_metadata == reply.usage_metadata and message.usage_metadata["output_tokens"]
        assert message.additional_kwargs == reply.additional_kwargs
    assert api == "responses" or reply.additional_kwargs["reasoning_content"].startswith(TEXT)
    # One event for each token would be 7,000 events and 6 MB.
    assert len(rest) < 500 and len(json.dumps([part.data for part in parts])) < 750_000


@pytest.mark.parametrize("way", ["sync", "async"])
def test_a_reply_that_breaks_off_gives_its_tokens_and_then_fails(host, model, way):
    def events():
        body = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "a"}}]}
        yield from [f"data: {json.dumps(body)}\n\n".encode()] * 200
        raise OSError

    model.rule = lambda request: Response(200, events(), {"Content-Type": "text/event-stream"})
    client = ChatOpenAI(model="any", base_url=model.url, api_key="key", use_responses_api=False)
    replies, parts = streamed(host, client, way)
    text = "".join(message["content"] for message, _ in data_of(parts, "messages"))
    assert text == "a" * 200 * len(model.requests)
    assert (replies, parts[-1].event) == ([], "error")

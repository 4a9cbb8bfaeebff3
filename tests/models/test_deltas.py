import json

import pytest

from threadkeep.models.deltas import join


def chat(delta, choice=None, **more):
    body = {"id": "c", "choices": [{"index": 0, "delta": delta, **(choice or {})}], **more}
    return f"data: {json.dumps(body)}\n\n".encode()


def responses(kind, delta, **more):
    body = {"type": f"response.{kind}.delta", "output_index": 0, "delta": delta, **more}
    return f"event: {body['type']}\ndata: {json.dumps(body)}\n\n".encode()


def call(arguments, index=0, name=None, **more):
    return chat(
        {"tool_calls": [{"index": index, "function": {"name": name, "arguments": arguments}, **more}]}
    )


def parsed(stream):
    frames = [each.partition(b"data: ") for each in stream.split(b"\n\n") if each]
    return [(head, json.loads(data)) for head, _, data in frames]


@pytest.mark.parametrize(
    "event",
    [
        lambda text, n: chat({"content": text}, obfuscation="x" * n, created=n, usage=None),
        lambda text, n: chat({"role": "assistant", "content": None, "reasoning_content": text}),
        lambda text, n: call(text),
        lambda text, n: responses("output_text", text, sequence_number=n, logprobs=[]),
        lambda text, n: responses("function_call_arguments", text, sequence_number=n),
    ],
)
def test_neighbouring_texts_become_one(event):
    stream = b"".join(event(text, n) for n, text in enumerate(["雪", "\n\n", "data: "]))
    assert parsed(join(stream)) == parsed(event("雪\n\ndata: ", 0))


@pytest.mark.parametrize(
    "stream",
    [
        chat({"reasoning_content": "a"}) + chat({"content": "a"}),
        chat({"content": "a"}) + chat({"content": "a"}, {"index": 1}),
        chat({"content": "a"}, {"finish_reason": "stop"}) * 2,
        chat({"content": "a"}, {"logprobs": {"content": [1]}}) * 2,
        chat({"content": "a"}, usage={"total_tokens": 1}) * 2,
        chat({"content": "a", "reasoning_details": [{"text": "b"}]}) * 2,
        chat({"content": [{"type": "text", "text": "a"}]}) * 2,
        call("a") + call("a", index=1),
        call("{}", name="pay") * 2,
        call("a", id="call") * 2,
        call("a", index=None) * 2,
        call("a", extra_content={"signature": "s"}) * 2,
        responses("output_text", "a") + responses("output_text", "a", output_index=1),
        responses("audio", "YQ==") * 2,
    ],
)
def test_events_that_say_more_than_their_text_stay_apart(stream):
    assert parsed(join(stream)) == parsed(stream)


@pytest.mark.parametrize(
    "stream",
    [
        b": alive\n\n" * 2 + b"data: [DONE]\n\n",
        b'data: {"error": {"message": "No."}}\n\ndata: null\n\ndata: [1]\n\ndata: \xff\n\n',
        chat({"content": "a"}).replace(b"\n", b"\r\n") * 3,
        (b"id: 1\n" + chat({"content": "a"})) * 3,
    ],
)
def test_what_is_not_understood_keeps_its_bytes(stream):
    assert join(stream) == stream


def test_a_stream_may_be_cut_anywhere():
    stream = "".join(chat({"content": each}).decode() for each in "雪abcde").replace("\\u96ea", "雪").encode()
    for place in range(len(stream)):
        events = parsed(join(stream[:place]) + join(stream[place:]))
        assert "".join(body["choices"][0]["delta"]["content"] for _, body in events) == "雪abcde"

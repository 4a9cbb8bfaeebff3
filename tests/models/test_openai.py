"""The default model, on OpenAI's own API and through other servers."""

import asyncio

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.support.conversations import add, facts, findings, run_task
from tests.support.model import Say, call, calls
from tests.support.providers import LlamaCpp, OpenAI
from tests.support.responses_api import event_stream
from threadkeep.models import openai_chat
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings


@pytest.mark.parametrize(
    ("settings", "responses"),
    [
        ({}, True),
        ({"openai_base_url": "https://api.openai.com/v1"}, True),
        ({"openai_base_url": "https://eu.api.openai.com/v1", "model": "openai:gpt-6.2-sol"}, True),
        ({"model": "gpt-4.1-mini"}, False),
        ({"model_options": {"use_responses_api": False}}, False),
        ({"openai_base_url": "https://api.openai.com.invalid/v1"}, False),
        ({"openai_base_url": "https://gateway.invalid/v1", "model": "gpt-5.5-pro"}, False),
        ({"model_options": {"base_url": "https://gateway.invalid/v1"}}, False),
        (
            {"openai_base_url": "https://gateway.invalid/v1", "model_options": {"use_responses_api": True}},
            True,
        ),
    ],
)
def test_only_openai_gets_the_responses_api_unasked(settings, responses):
    assert chat_model(Settings(**settings)).use_responses_api is responses


def test_the_default_model_is_current_and_calls_tools():
    profile = chat_model(Settings()).profile
    assert (profile.get("status"), profile["tool_calling"], profile["structured_output"]) == (
        None,
        True,
        True,
    )


def test_a_transfer_keeps_its_reasoning_across_a_pause(at_openai, serve, model, payments, ask):
    [card] = ask(serve().client(), "Transfer 300 to 张三")
    alice = serve().client()
    turn = alice.decide(card, "edit", args={"to": "张三", "amount": 30})
    assert (model.refusals, payments.paid) == ([], [("张三", "30")])
    assert turn["answer"].endswith("Transferred 30 to 张三.")
    assert alice.ask("thanks")["answer"] == "You said: thanks"
    assert {(each.api, each["store"]) for each in model.requests} == {("responses", False)}
    assert "secret_" not in str(alice.history())


def test_a_call_that_is_cut_to_fit_keeps_its_reasoning(at_openai, serve, model):
    model.script(calls(call("transfer", to="B", amount=5), text="Well. " * 3000))
    alice = serve(context_tokens=3000).client()
    assert alice.decide(alice.ask("pay"), "approve")["answer"] == "Done: Transferred 5 to B."
    assert "cut to fit" in model.requests[-1].text


def test_the_memory_job_works_there(at_openai, serve, model):
    app = serve(memory_idle_seconds=0)
    app.client().ask("I am vegan")
    model.script(findings(add("Is vegan", "I am vegan")))
    run_task(app)
    assert facts(app.client()) == ["Is vegan"]
    request = model.requests[-1]
    assert (request["text"]["format"]["type"], request["max_output_tokens"]) == ("json_schema", 4096)


def test_a_refusal_is_the_answer(at_openai, app, model, ask):
    model.script(Say(refusal="I cannot help with that."))
    ask(app.client(), "hi")
    assert app.client().history()[-1]["content"] == "I cannot help with that."


def test_a_rate_limit_within_a_stream_is_tried_again(at_openai, serve, model):
    model.script(event_stream([{"type": "error", "code": "rate_limit_exceeded", "message": "Slow down."}]))
    assert serve(model_options={"streaming": True}).client().ask("hi")["answer"] == "You said: hi"


def test_a_thread_moves_between_the_two_apis(serve, model, payments, monkeypatch):
    for host in ("elsewhere", "127.0.0.1", "elsewhere"):
        monkeypatch.setattr(openai_chat, "OPENAI_HOST", host)
        alice = serve().client()
        assert alice.decide(alice.ask("Transfer 5 to B"), "approve")["status"] == "success"
    assert [each.api for each in model.requests[::2]] == ["chat", "responses", "chat"]
    assert b"secret_" not in str(dict(model.requests[-1])).encode()


def test_a_thread_moves_to_another_server_of_the_responses_api(at_openai, model):
    client = chat_model(Settings(openai_base_url=model.url))
    other = chat_model(
        Settings(
            openai_base_url=model.url.replace("127.0.0.1", "localhost"),
            model_options={"use_responses_api": True},
        )
    )
    other.invoke(["one", client.invoke("one"), "two"])
    assert [each["type"] for each in model.requests[-1]["input"]] == ["message"] * 3


@pytest.mark.parametrize("streaming", [False, True])
def test_content_is_a_string_unless_blocks_are_asked_for(at_openai, model, streaming):
    def client(**options):
        return chat_model(
            Settings(openai_base_url=model.url, model_options={"streaming": streaming, **options})
        )

    assert client().invoke("hi").content == "You said: hi"
    assert asyncio.run(client().ainvoke("hi")).content == "You said: hi"
    assert "".join(chunk.content for chunk in client().stream("hi")) == "You said: hi"
    blocks = client(output_version="responses/v1").invoke("hi").content
    assert [each["type"] for each in blocks] == ["reasoning", "text"]


def test_the_model_is_shown_a_reply_as_it_was_edited(at_openai, model):
    client = chat_model(Settings(openai_base_url=model.url))
    model.script(calls(call("transfer", amount=300), text="Paying 300."))
    reply = client.invoke("pay")
    reply.content, reply.tool_calls[0]["args"] = "Paying 30.", {"amount": 30}
    client.invoke(["pay", reply, ToolMessage("paid", tool_call_id=reply.tool_calls[0]["id"])])
    _, thought, said, called, _ = model.requests[-1]["input"]
    assert (thought["type"], said["content"][0]["text"]) == ("reasoning", "Paying 30.")
    assert (called["id"][:3], called["arguments"]) == ("fc_", '{"amount": 30}')


def test_ids_that_another_server_reused_are_sent_only_once(at_openai, model):
    step = [
        AIMessage("", tool_calls=[{"id": "call_0", "name": "ping", "args": {}}]),
        ToolMessage("pong", tool_call_id="call_0"),
    ]
    reply = chat_model(Settings(openai_base_url=model.url)).invoke([HumanMessage("go"), *step, *step])
    assert reply.text == "Done: pong"


@pytest.mark.parametrize("provider", [OpenAI, LlamaCpp])
def test_the_shipped_agent_suits_a_gateway_to_openai_and_llama_cpp(app, model, provider, ask):
    model.provider = provider()
    [card] = ask(app.client(), "Transfer 5 to B")
    assert app.client().decide(card, "approve")["answer"] == "Done: Transferred 5 to B."
    assert {each.api for each in model.requests} == {"chat"}

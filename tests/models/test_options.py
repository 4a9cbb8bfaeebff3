"""`MODEL_OPTIONS`, and `MODEL` as `provider:name`."""

import asyncio
import os

import pytest
from langchain_openai import AzureChatOpenAI

from tests.support.conversations import add, facts, findings, run_task
from threadkeep.errors import Misconfigured
from threadkeep.models.chat import chat_model, memory_model
from threadkeep.settings import Settings, get_settings


def test_options_reach_the_request_however_it_is_made(model, monkeypatch):
    options = '{"temperature": 0.5, "max_tokens": 99, "extra_body": {"top_k": 20}}'
    monkeypatch.setenv("THREADKEEP_MODEL_OPTIONS", options)
    client = chat_model(Settings(openai_base_url=model.url, model="qwen"))
    client.invoke("hi")
    asyncio.run(client.ainvoke("hi"))
    list(client.stream("hi"))
    sent = [(each["temperature"], each["max_tokens"], each["top_k"]) for each in model.requests]
    assert sent == [(0.5, 99, 20)] * 3
    assert not any("extra_body" in each for each in model.requests)


def test_a_limit_keeps_the_name_that_it_was_given(model):
    client = chat_model(
        Settings(openai_base_url=model.url, model="qwen", model_options={"max_completion_tokens": 9})
    )
    client.invoke("hi")
    assert (client.max_tokens, model.requests[0]["max_completion_tokens"]) == (9, 9)


@pytest.mark.parametrize(("own", "temperature"), [("", 0.5), ("{}", None), ('{"temperature": 0}', 0)])
def test_the_memory_model_has_the_same_options_unless_given_its_own(own, temperature):
    settings = Settings(memory_model="small", model_options={"temperature": 0.5}, memory_model_options=own)
    client = memory_model(settings)
    assert (client.model_name, client.temperature) == ("small", temperature)


def test_one_providers_options_are_not_given_to_another():
    settings = Settings(model="anthropic:large", memory_model="small", model_options={"top_k": 5})
    assert memory_model(settings).model_kwargs == {}


@pytest.mark.parametrize("given", ["{temperature: hunter2}", "[1]", "null", '{"model": "hunter2"}'])
def test_options_that_are_not_an_object_stop_the_start(monkeypatch, given):
    monkeypatch.setenv("THREADKEEP_MODEL_OPTIONS", given)
    with pytest.raises(Misconfigured, match="THREADKEEP_MODEL_OPTIONS: m") as raised:
        get_settings()
    assert "hunter2" not in str(raised.value)


@pytest.mark.filterwarnings("ignore:WARNING! top_k")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_k": 20}, "MODEL_OPTIONS has top_k.*extra_body"),
        ({"temperature": "hot"}, "temperature.*OPTIONS"),
    ],
)
def test_an_option_that_cannot_work_is_named(options, message):
    with pytest.raises(Misconfigured, match=message):
        chat_model(Settings(model_options=options))


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("llama3:8b", "llama3:8b"),
        ("deepseek:7b-chat", "deepseek:7b-chat"),
        ("ft:gpt-4.1:shop::abc", "ft:gpt-4.1:shop::abc"),
        ("claude-sonnet", "claude-sonnet"),
        ("openai:small", "small"),
        ("openai:ollama:llama3:8b", "ollama:llama3:8b"),
    ],
)
def test_a_name_with_no_provider_goes_to_the_server_as_it_is(model, given, sent):
    chat_model(Settings(openai_base_url=model.url, model=given)).invoke("hi")
    assert model.requests[0]["model"] == sent


def test_a_provider_without_its_package_says_what_to_install():
    with pytest.raises(Misconfigured, match=r"upstage:solar needs .*langchain.upstage"):
        chat_model(Settings(model="upstage:solar"))


def test_another_provider_runs_the_agent_and_the_memory_job_with_its_key_from_the_secret(
    serve, model, payments, monkeypatch
):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    app = serve(
        model="azure_openai:shop",
        model_options={"azure_endpoint": model.origin, "api_version": "2026-01-01"},
        environment_secret='{"AZURE_OPENAI_API_KEY": "azure-key"}',
        memory_idle_seconds=0,
    )
    alice = app.client()
    alice.decide(alice.ask("Transfer 5 to B"), "approve")
    model.script(findings(add("Pays B", "5 to B")))
    run_task(app)
    assert (payments.paid, facts(alice)) == ([("B", "5")], ["Pays B"])
    assert {each.headers["api-key"] for each in model.requests} == {"azure-key"}
    assert isinstance(chat_model(app.engine.settings), AzureChatOpenAI)

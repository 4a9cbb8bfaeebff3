"""What `compat.chat_models` relies on. A test of a fault fails when LangChain mends it: drop our code then."""

import asyncio
import inspect
import subprocess
import sys

import openai
import pytest
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI

from tests.support.dripping import WAYS, Drip
from tests.support.providers import DeepSeek
from threadkeep.compat.chat_models import OpenAIHooks, add_mixins, is_provider, on_response


def stock_client(model, provider="openai", **options):
    azure = {"azure_endpoint": model.origin, "api_version": "2026-01-01"}
    address = azure if provider == "azure_openai" else {"base_url": model.url}
    return init_chat_model("any", model_provider=provider, api_key="key", max_retries=0, **address, **options)


@pytest.mark.parametrize(
    ("hook", "parameters"),
    [
        ("_get_request_payload", "self input_ stop kwargs"),
        ("_create_chat_result", "self response generation_info"),
        ("_convert_chunk_to_generation_chunk", "self chunk default_chunk_class base_generation_info"),
        ("_convert_input", "self model_input"),
    ],
)
def test_the_base_has_each_hook_with_its_signature(hook, parameters):
    assert list(inspect.signature(getattr(BaseChatOpenAI, hook)).parameters) == parameters.split()


def test_our_names_hide_none_of_the_bases():
    ours = {name for name in vars(OpenAIHooks) if not name.startswith("_")}
    assert not ours & {*dir(ChatOpenAI), *ChatOpenAI.model_fields}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("provider", ["openai", "azure_openai", "deepseek"])
def test_each_way_to_call_passes_through_the_hooks(model, provider, way):
    seen = {}

    class Spy(OpenAIHooks):
        def build_request(self, messages, **options):
            seen["messages"] = messages
            return {**super().build_request(messages, **options), "user": "spy"}

        def parse_reply(self, response, *args, **options):
            seen["reply"] = response.choices[0].message.content
            return super().parse_reply(response, *args, **options)

        def parse_chunk(self, chunk, *args, **options):
            for choice in chunk["choices"]:
                seen["chunks"] = seen.get("chunks", "") + (choice["delta"].get("content") or "")
            return super().parse_chunk(chunk, *args, **options)

    add_mixins(client := stock_client(model, provider), Spy)
    WAYS[way](client)
    assert seen == {
        "messages": [HumanMessage("hi")],
        "chunks" if "stream" in way else "reply": "You said: hi",
    }
    assert model.requests[0]["user"] == "spy"


def test_the_stock_client_drops_reasoning_both_ways(model):
    client = stock_client(model)
    client.invoke(["hi", AIMessage("Hello.", additional_kwargs={"reasoning_content": "Hmm."}), "hi"])
    assert "reasoning_content" not in model.requests[0]["messages"][1]
    model.provider = DeepSeek()
    raw = client.root_client.chat.completions.create(
        model="any", messages=[{"role": "user", "content": "hi"}]
    )
    assert raw.choices[0].message.reasoning_content
    assert "reasoning_content" not in client.invoke("hi").additional_kwargs


def test_the_stock_timeout_does_not_end_a_reply_that_drips(model):
    model.script(Drip())
    call = stock_client(model, timeout=1).ainvoke("hi")
    with pytest.raises(TimeoutError) as raised:
        asyncio.run(asyncio.wait_for(call, 3))
    assert type(raised.value) is TimeoutError


def test_a_model_with_mixins_passes_for_its_providers_class(model):
    client, other = stock_client(model, "deepseek"), stock_client(model, "deepseek")
    stock, fields = type(client), dict(client)
    add_mixins(client, OpenAIHooks, colour=lambda self: "red")
    assert (isinstance(client, stock), dict(client), client.model_copy().colour()) == (True, fields, "red")
    assert (type(client).__module__, type(client).__name__) == (stock.__module__, stock.__name__)
    assert not isinstance(other, OpenAIHooks)


def test_providers_are_those_that_init_chat_model_takes():
    assert all(map(is_provider, ["openai", "azure_openai", "anthropic", "deepseek", "ollama"]))
    assert not is_provider("qwen3")
    with pytest.raises(ValueError, match="Unsupported"):
        init_chat_model("any", model_provider="qwen3")


def test_a_hook_sees_each_response_once_while_its_socket_is_open(model):
    seen = []

    def hook(response):
        seen.append(
            (response.is_closed, response.extensions["network_stream"].get_extra_info("socket").fileno())
        )

    with openai.OpenAI(base_url=model.url, api_key="key") as client:
        on_response(client, hook)
        on_response(client, hook)
        client.chat.completions.create(model="any", messages=[{"role": "user", "content": "hi"}])
    [(closed, descriptor)] = seen
    assert (closed, descriptor >= 0) == (False, True)


def test_importing_it_loads_no_client():
    probe = "import sys, threadkeep.compat.chat_models; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], check=True, capture_output=True, text=True).stdout
    assert [name for name in loaded.split() if name.startswith(("lang", "openai"))] == []

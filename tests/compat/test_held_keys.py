import gc

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langsmith import utils

from threadkeep.compat import held_keys


def rotate(old, new):
    for holder in held_keys.find(gc.get_objects(), {old}):
        holder.replace(new)


def test_openais_clients_send_the_new_key(model):
    options = {"api_key": "sk-held-by-openai", "base_url": model.url}
    chat, embeddings = ChatOpenAI(model="sk-held-by-openai", **options), OpenAIEmbeddings(**options)
    chat.invoke("Hello")
    rotate("sk-held-by-openai", "sk-new")
    chat.invoke("Hello")
    assert model.requests[-1].headers["Authorization"] == "Bearer sk-new"
    assert embeddings.openai_api_key.get_secret_value() == embeddings.client._client.api_key == "sk-new"
    assert chat.model_name == "sk-held-by-openai"


@pytest.mark.parametrize("has_client", [False, True])
def test_anthropics_client_has_the_new_key(model, has_client):
    chat = ChatAnthropic(model="any", api_key="sk-held-by-anthropic", base_url=model.url)
    if has_client:
        assert chat._client
    rotate("sk-held-by-anthropic", "sk-new")
    assert [value.split()[-1] for value in chat._client.auth_headers.values()] == ["sk-new"]


def test_langsmith_reads_a_variable_again_only_when_told_to(monkeypatch):
    for value in ("old", "new"):
        monkeypatch.setenv("LANGSMITH_HELD", value)
        assert utils.get_env_var("HELD") == "old"
    held_keys.forget_langsmiths_variables()
    assert utils.get_env_var("HELD") == "new"

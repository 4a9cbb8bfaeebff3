"""A server that drips bytes for ever. Without a limit on the whole call, these would never end."""

import pytest
from langchain_core.exceptions import ModelTimeoutError

from tests.support.dripping import WAYS, Drip
from threadkeep.models import embeddings
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings


@pytest.mark.parametrize(
    ("way", "tokens"), [*((way, False) for way in WAYS), ("sync stream", True), ("async stream", True)]
)
@pytest.mark.parametrize("api", ["chat", "responses", "another provider"])
def test_a_call_ends_at_its_deadline(model, way, tokens, api):
    azure = {"azure_endpoint": model.origin, "api_version": "2026-01-01", "api_key": "key"}
    chosen = {
        "chat": {},
        "responses": {"model_options": {"use_responses_api": True}},
        "another provider": {"model": "azure_openai:shop", "model_options": azure},
    }[api]
    client = chat_model(Settings(openai_base_url=model.url, model_timeout_seconds=0.5, **chosen))
    model.rule = lambda request: Drip(tokens=tokens)
    with pytest.raises(ModelTimeoutError):
        WAYS[way](client)


@pytest.mark.parametrize("way", WAYS)
def test_the_server_is_told_to_stop(model, way):
    model.script(slow := Drip(tokens="stream" in way))
    client = chat_model(Settings(openai_base_url=model.url, model_timeout_seconds=3))
    with pytest.raises(ModelTimeoutError):
        WAYS[way](client)
    assert slow.hung_up.wait(60)


def test_a_turn_asks_again_after_a_call_that_dripped(serve, model):
    model.script(Drip())
    assert serve(model_timeout_seconds=2).client().ask("hi")["answer"] == "You said: hi"


def test_an_embeddings_call_ends_at_its_deadline(model, monkeypatch):
    embedder = embeddings.Embedder(Settings(openai_base_url=model.url, embedding_model="bag"))
    assert len(embedder.embed_documents(["tea"])) == 1
    monkeypatch.setattr(embeddings, "QUERY_SECONDS", 1)
    model.embedding_failure = slow = Drip()
    with pytest.raises(TimeoutError):
        embedder.embed_query("tea")
    assert slow.hung_up.wait(60)

"""`MODEL` as `provider:name`, with each provider's own LangChain package."""

import json

import pytest

from tests.support.conversations import add, facts, findings, run_task
from tests.support.loopback import LoopbackServer, Response
from tests.support.providers import DeepSeek, Gemini


class Scripted(LoopbackServer):
    """Answers each request with the next of `replies`, and keeps the bodies."""

    def __init__(self):
        super().__init__()
        self.replies, self.bodies = [], []

    def handle(self, request):
        self.bodies.append(request.json())
        return self.replies.pop(0)


@pytest.fixture
def server():
    with Scripted() as started:
        yield started


def from_ollama(text):
    message = {"role": "assistant", "content": text}
    return Response.json({"model": "small", "message": message, "done": True, "done_reason": "stop"})


def from_anthropic(text):
    content = [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}, {"type": "text", "text": text}]
    usage = {"input_tokens": 1, "output_tokens": 1}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    return Response.json({**head, "content": content, "stop_reason": "end_turn", "usage": usage})


@pytest.mark.parametrize("provider", [DeepSeek, Gemini])
@pytest.mark.parametrize("name", ["deepseek:deepseek-reasoner", "azure_openai:shop"])
def test_classes_built_on_openais_client_send_reasoning_back(serve, model, payments, ask, name, provider):
    model.provider = provider()
    azure = {"azure_endpoint": model.origin, "api_version": "2026-01-01"}
    options = {"api_key": "key", **(azure if name.startswith("azure") else {"base_url": model.url})}
    alice = serve(model=name, model_options=options).client()
    [card] = ask(alice, "Transfer 5 to B")
    assert alice.decide(card, "approve")["answer"] == "Done: Transferred 5 to B."
    assert (model.refusals, payments.paid) == ([], [("B", "5")])


def test_a_busy_server_is_tried_again(serve, server):
    server.replies = [Response.json({"error": "server busy"}, 503), from_ollama("Hello.")]
    alice = serve(model="ollama:small", model_options={"base_url": server.origin}).client()
    assert alice.ask("hi")["answer"] == "Hello."


def test_a_thread_moves_from_openai_to_another_provider(at_openai, serve, server):
    alice = serve().client()
    alice.decide(alice.ask("Transfer 5 to B"), "approve")
    server.replies = [from_ollama("Hello.")]
    alice = serve(model="ollama:small", model_options={"base_url": server.origin}).client()
    assert alice.ask("hi")["answer"] == "Hello."
    assert "secret_" not in json.dumps(server.bodies)


@pytest.mark.filterwarnings("ignore:You are attempting to use structured output")
def test_the_memory_job_works_with_a_model_that_thinks(serve, server):
    found = findings(add("Is vegan", "I am vegan"))
    server.replies = [from_anthropic("Noted."), from_anthropic(found), from_anthropic(found)]
    thinking = {"type": "enabled", "budget_tokens": 8000}
    options = {"base_url": server.origin, "api_key": "key", "max_tokens": 16000, "thinking": thinking}
    app = serve(model="anthropic:claude-sonnet-4-5", model_options=options, memory_idle_seconds=0)
    assert app.client().ask("I am vegan")["answer"] == "Noted."
    run_task(app)
    assert (facts(app.client()), server.bodies[-1]["max_tokens"]) == (["Is vegan"], 8000 + 4096)

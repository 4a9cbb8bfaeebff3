"""Anthropic, Bedrock and Gemini, through their real clients. Each key arrives in the environment secret."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from botocore.exceptions import ClientError, EndpointConnectionError
from langchain.chat_models import init_chat_model

from tests.support.conversations import facts, remember, run_task
from tests.support.graphs import chain
from tests.support.model import call, http_error
from tests.support.native.base import DROP, KEY
from tests.support.native.claude import Anthropic, Bedrock
from tests.support.native.gemini import Gemini
from threadkeep.errors import Misconfigured
from threadkeep.graphs.failures import classify
from threadkeep.models import extras
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore:.*structured output")
PROVIDERS = [Anthropic, Bedrock, Gemini]


@pytest.fixture(autouse=True)
def _no_key_is_inherited_or_left_behind():
    with mock.patch.dict(os.environ):
        for name in [each for each in os.environ if each.startswith(("ANTHROPIC_", "GOOGLE_", "GEMINI_"))]:
            del os.environ[name]
        yield


@pytest.fixture(params=PROVIDERS)
def provider(request):
    with request.param() as server:
        yield server


def own_model(provider, **options):
    """As a graph makes it, with nothing of ours around it."""
    os.environ.update(provider.environment)
    return init_chat_model(provider.model, max_retries=0, **provider.options, **options)


def stream(client, text, thread="t"):
    """The text that was streamed."""
    body = {
        "assistant_id": "agent",
        "input": {"messages": [{"role": "user", "content": text}]},
        "stream_mode": ["messages-tuple"],
        "if_not_exists": "create",
    }
    return client.post(f"/threads/{thread}/runs/stream", json=body).text


def pending(client):
    cards = client.get("/approvals", params={"status": "pending"}).json()["approvals"]
    return sorted(cards, key=lambda card: card["action"]["args"]["to"])


def test_the_shipped_agent_pays_and_the_memory_job_remembers(serve, provider, payments):
    app = serve(**provider.settings(**provider.thinking), memory_idle_seconds=0)
    alice = app.client()
    assert (
        alice.decide(alice.ask("Transfer 5 to 张三"), "approve")["answer"] == "Done: Transferred 5 to 张三."
    )
    assert provider.prompts[-1].signatures == 1

    assert "event: error" not in stream(alice, "Transfer 1 to A and 2 to B")
    assert provider.prompts[-1].streamed
    first, second = pending(alice)
    alice.decide(first, "edit", args={"to": "A", "amount": 3})
    answer = alice.decide(second, "reject")["answer"]
    assert "Transferred 3 to A." in answer and "was rejected" in answer
    assert provider.prompts[-1].signatures == 3

    provider.script(provider.error("rate limit"), provider.midway("overloaded"))
    assert "event: messages" in stream(alice, "I am vegan")
    assert alice.history()[-1]["content"] == "You said: I am vegan"
    assert alice.ask("Thanks")["answer"] == "You said: Thanks"
    assert provider.prompts[-1].system.startswith("You are a helpful assistant")
    run_task(app)
    assert "I am vegan" in facts(alice)
    assert (provider.refusals, payments.paid) == ([], [("张三", "5"), ("A", "3")])


def test_a_summary_and_a_cancelled_call_leave_a_prompt_that_the_provider_takes(serve, provider):
    alice = serve(**provider.settings(**provider.thinking), context_tokens=2000).client()
    alice.ask("Transfer 5 to B")
    assert alice.ask("Never mind", if_pending="cancel")["answer"] == "You said: Never mind"
    provider.script(call("no_such_tool", text="long " * 3000))
    for text in ("Use a tool", "otters " * 200, "More"):
        assert alice.ask(text)["status"] == "success"
    assert "They spoke of otters." in provider.prompts[-1].system
    assert provider.refusals == []


def test_a_thread_moves_through_every_provider_with_a_payment_waiting(serve, payments):
    with Anthropic() as anthropic, Bedrock() as bedrock, Gemini() as gemini:
        options = {anthropic: {}, bedrock: {}, gemini: Gemini.thinking}
        at = {each: serve(**each.settings(**options[each])).client() for each in (anthropic, bedrock, gemini)}
        at[None] = serve().client()
        route = [None, anthropic, bedrock, gemini, anthropic, gemini, bedrock, anthropic, None, gemini, None]
        for amount, (old, new) in enumerate(zip(route, route[1:]), 1):  # noqa: B905, RUF007
            turn = at[new].decide(at[old].ask(f"Transfer {amount} to B"), "approve")
            assert turn["answer"] == f"Done: Transferred {amount} to B.", (old, new, new and new.refusals)
        assert anthropic.refusals == gemini.refusals == []
    assert len(payments.paid) == 10


@pytest.mark.parametrize("kind", [Anthropic, Bedrock])
def test_thinking_that_a_changed_prompt_has_outdated_is_left_out(serve, kind):
    with kind() as provider:
        provider.binds_thinking = True
        alice = serve(**provider.settings()).client()
        alice.ask("Hello")
        remember(alice, "Is allergic to peanuts", pinned=True)
        stream(alice, "Transfer 5 to B")
        assert alice.decide(pending(alice)[0], "approve")["answer"] == "Done: Transferred 5 to B."
        assert provider.refusals and provider.prompts[-1].signatures == 1

        turn = alice.ask("Transfer 6 to B")
        remember(alice, "Lives in Oslo", pinned=True)
        assert alice.decide(turn, "approve")["answer"] == "Done: Transferred 6 to B."
        assert provider.prompts[-1].signatures == 0


@pytest.mark.parametrize("provider", [Anthropic], indirect=True)
def test_the_memory_job_alone_gets_its_key_and_outlasts_an_overload(serve, provider):
    given = provider.settings()
    app = serve(
        {"g": chain(lambda state: None)},
        memory_model=given["model"],
        memory_model_options=given["model_options"],
        environment_secret=given["environment_secret"],
        memory_idle_seconds=0,
    )
    app.client().ask("I am vegan")
    provider.script(provider.error("overloaded"))
    run_task(app)
    app.db.rows("UPDATE threadkeep.jobs SET not_before = now()")
    app.wakes.waiting = [(0, message) for _, message in app.wakes.waiting]
    app.work()
    assert (facts(app.client()), len(provider.prompts)) == (["I am vegan"], 2)


def test_the_memory_job_asks_again_if_bedrocks_model_gives_fewer_tokens(serve):
    with Bedrock() as provider:
        provider.most_tokens = 2048
        app = serve(**provider.settings(), memory_idle_seconds=0, model_timeout_seconds=30.5)
        app.client().ask("I am vegan")
        run_task(app)
        assert (facts(app.client()), len(provider.refusals)) == (["I am vegan"], 1)


def test_a_graphs_own_client_is_retried_after_a_passing_fault_and_not_a_lasting_one(serve, provider):
    own = own_model(provider, **provider.thinking)

    async def answer(state):
        return {"messages": [await own.ainvoke(state["messages"])]}

    alice = serve({"agent": chain(answer)}, retry_seconds=0.001).client()
    provider.script(provider.error("rate limit"), provider.error("overloaded"), DROP)
    assert (alice.ask("one")["answer"], len(provider.prompts)) == ("You said: one", 4)

    provider.script(provider.midway("overloaded"), provider.midway("rate limit"), provider.midway())
    stream(alice, "two")
    assert [each["content"] for each in alice.history()[2:]] == ["two", "You said: two"]

    provider.prompts.clear()
    provider.script(provider.error("bad key"))
    error = alice.ask("three")["error"]
    assert (error["code"], len(provider.prompts), KEY in error["detail"]) == ("model_refused", 1, False)


def failure_of(calling):
    with pytest.raises(Exception) as raised:
        calling()
    return classify(raised.value)


def test_each_error_gets_the_code_that_openais_would(provider):
    model = own_model(provider)
    for kind in provider.errors:
        lasting = kind in ("bad key", "too long", "quota", "no model")
        expected = (False, "model_refused") if lasting else (True, "model_unavailable")
        provider.script(provider.error(kind))
        assert failure_of(lambda: model.invoke("hi"))[:2] == expected, kind
        within = [] if kind in ("bad key", "quota", "no model") else [provider.midway(kind)]
        for fault in (provider.error(kind), *within):
            provider.script(fault)
            assert failure_of(lambda: [*model.stream("hi")])[:2] == expected, kind
    provider.script(DROP, provider.midway(), provider.error("rate limit", retry_after=37))
    assert failure_of(lambda: model.invoke("hi"))[:2] == (True, "model_unavailable")
    assert failure_of(lambda: [*model.stream("hi")])[:2] == (True, "model_unavailable")
    assert failure_of(lambda: model.invoke("hi")).retry_after == 37


def test_openais_spent_quota_is_not_retried_either(model):
    model.script(http_error(429, code="insufficient_quota"))
    failure = failure_of(lambda: chat_model(Settings(openai_base_url=model.url)).invoke("hi"))
    assert (failure.transient, failure.code, "quota" in failure.detail) == (False, "model_refused", True)


def test_a_missing_key_is_named():
    with Anthropic() as provider:
        model = chat_model(Settings(model=provider.model, model_options=provider.options))
        failure = failure_of(lambda: model.invoke("hi"))
        assert (failure.code, "key is not set" in failure.detail) == ("model_refused", True)
    with pytest.raises(Misconfigured, match="GOOGLE_API_KEY"):
        chat_model(Settings(model=Gemini.model))


def test_another_aws_service_is_not_taken_for_a_model():
    throttled = {"Error": {"Code": "ThrottlingException"}, "ResponseMetadata": {"HTTPStatusCode": 429}}
    for error in (ClientError(throttled, "PutItem"), EndpointConnectionError(endpoint_url="nowhere")):
        assert classify(error)[:2] == (False, "graph_error")


@pytest.mark.parametrize(
    ("kind", "package", "extra"),
    [
        (Anthropic, "langchain_anthropic", "anthropic"),
        (Bedrock, "langchain_aws", "bedrock"),
        (Gemini, "langchain_google_genai", "google"),
    ],
)
def test_a_missing_package_is_named_with_the_command_that_installs_it(kind, package, extra):
    script = mock.patch("langchain.chat_models.init_chat_model", side_effect=ImportError(package))
    with script, pytest.raises(Misconfigured) as refusal:
        chat_model(Settings(model=kind.model))
    assert f"pip install -e '{Path(__file__).parents[2]}[{extra}]'" in refusal.value.detail


@pytest.mark.parametrize(
    ("origin", "argument"),
    [
        ({"url": "file:///my%20code", "dir_info": {"editable": True}}, "-e '/my code[google]'"),
        ({"url": "file:///t.whl", "archive_info": {}}, "'threadkeep[google] @ file:///t.whl'"),
        (
            {"url": "https://example.com/t.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "'threadkeep[google] @ git+https://example.com/t.git@abc'",
        ),
        ({}, "langchain-google-genai"),
    ],
)
def test_the_command_never_asks_an_index_for_threadkeep(monkeypatch, origin, argument):
    installed = mock.Mock(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(extras, "distributions", lambda name: [installed])
    assert extras.install_command("google_genai") == f"pip install {argument}"


def test_only_the_chosen_provider_is_imported():
    script = """
import sys
from threadkeep.graphs.registry import Graphs
from threadkeep.settings import Settings
Graphs.load(Settings(model="bedrock_converse:amazon.nova-lite-v1:0"))
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"openai", "anthropic", "google.genai", "langchain_aws"} & set(loaded.split()) == {"langchain_aws"}

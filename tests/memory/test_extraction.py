"""The memory model's call, on servers that enforce a schema, refuse it or ignore it."""

import json
from datetime import date

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from openai import AuthenticationError, LengthFinishReasonError
from pydantic import ValidationError

from tests.support.conversations import add, facts, findings, run_task
from tests.support.model import hold, http_error, say
from tests.support.providers import DeepSeek, OpenAI
from tests.support.waiting import in_background
from threadkeep.memory.dialogue import Line
from threadkeep.memory.extraction import MAX_OUTPUT_TOKENS, extract
from threadkeep.models.chat import memory_model
from threadkeep.settings import Settings

FOUND = findings(add("Is vegan", "I am vegan"))


def learned(client):
    found = extract(client, [Line("user", "I am vegan")], [], "", date(2026, 1, 1))
    return [change.content for change in found.changes]


@pytest.fixture
def read(model):
    return lambda **settings: learned(
        memory_model(Settings(openai_base_url=model.url, **{"model": "local", **settings}))
    )


def formats(model):
    return [each.get("response_format", {}).get("type") for each in model.requests]


def test_the_job_works_where_a_schema_is_refused(serve, model):
    model.provider = DeepSeek()
    app = serve(memory_idle_seconds=0)
    app.client().ask("I am vegan")
    model.script(f"<think>Say {{}}?</think>\nHere you go:\n```json\n{FOUND}\n```")
    run_task(app)
    assert (facts(app.client()), formats(model)) == (["Is vegan"], [None, "json_schema", "json_object"])


def test_the_jobs_claim_outlasts_the_longest_call(serve, model):
    app = serve(memory_idle_seconds=0, model_timeout_seconds=800)
    app.client().ask("I am vegan")
    model.script(held := hold(FOUND))
    reading = in_background(run_task, app)
    held.wait_until_reached()
    claim = app.db.row("SELECT not_before > now() + interval '800 seconds' AS outlasts FROM threadkeep.jobs")
    held.release()
    reading.result(60)
    assert (claim["outlasts"], facts(app.client())) == (True, ["Is vegan"])


@pytest.mark.parametrize("status", [400, 422])
def test_where_every_format_is_refused_the_prompt_alone_gives_the_schema(read, model, status):
    model.rule = lambda request: http_error(status) if "response_format" in request else FOUND
    assert (read(), formats(model)) == (["Is vegan"], ["json_schema", "json_object", None])
    assert '"expires_on"' in model.requests[-1].system


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>\nA draft:\n```json\n{findings()}\n```\n</think>\nHere it is:\n```json\n{FOUND}\n```\nBye {{now}}.",
        f"A draft is {findings()}\n</think>\n{FOUND}",
        f"With nothing new I would say {findings()}. But:\n```json\n{FOUND}\n```",
        f'You said {{"role": "user"}}, so: {FOUND}',
        f"1 fact, in the form {{summary, changes}}:\n```JSON\n{FOUND}\n```",
        f"Here it is: {FOUND} Anything else?",
        findings(add("Is vegan", "I am vegan", kind=None, pinned=None), summary="Of ``` and <think>."),
        findings(add("Is vegan", "I am vegan"), summary="Of a</think> tag."),
    ],
)
def test_the_json_is_found_among_thoughts_and_prose(read, model, reply):
    model.script(reply)
    assert read() == ["Is vegan"]


@pytest.mark.parametrize("reply", ["I found nothing.", FOUND[: FOUND.index("gan")], f"<think>\n{FOUND}"])
def test_a_reply_without_whole_json_teaches_nothing(read, model, reply):
    model.script(reply)
    with pytest.raises(ValidationError):
        read()


@pytest.mark.parametrize(
    ("reply", "error"),
    [(http_error(401), AuthenticationError), (say("{", finish_reason="length"), LengthFinishReasonError)],
)
def test_other_failures_are_not_taken_for_a_refused_format(read, model, reply, error):
    model.script(reply)
    with pytest.raises(error):
        read()
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("settings", "cap"),
    [
        ({}, MAX_OUTPUT_TOKENS),
        ({"model_options": {"max_tokens": 50}}, MAX_OUTPUT_TOKENS),
        ({"memory_model_options": {"max_tokens": 500}}, 500),
        ({"memory_model_options": {"max_tokens": 9000}}, 9000),
    ],
)
def test_its_output_is_capped(read, model, settings, cap):
    model.script(FOUND)
    read(**settings)
    assert model.requests[0]["max_tokens"] == cap


@pytest.mark.parametrize(
    "refusal", ["'max_tokens' is too large: 4096.", "This model's maximum context length is 4096 tokens."]
)
def test_a_server_with_no_room_for_the_cap_is_asked_without_it(read, model, refusal):
    model.rule = lambda request: http_error(400, refusal) if "max_tokens" in request else FOUND
    assert (read(), formats(model)[-1]) == (["Is vegan"], "json_schema")


@pytest.mark.parametrize(("name", "requests"), [("gpt-6-luna", 1), ("an-alias", 2)])
def test_the_cap_has_openais_own_name_behind_a_gateway(read, model, name, requests):
    model.provider = OpenAI()
    model.script(FOUND)
    assert read(model=name) == ["Is vegan"]
    assert formats(model) == ["json_schema"] * requests
    assert model.requests[-1]["max_completion_tokens"] == MAX_OUTPUT_TOKENS


def test_a_limit_that_the_client_filled_in_is_capped_too(read, model):
    model.script(FOUND)
    read(memory_model_options={"max_tokens": 64000, "profile": {"max_output_tokens": 64000}})
    assert model.requests[0]["max_tokens"] == MAX_OUTPUT_TOKENS


def test_another_providers_own_structured_output_is_used():
    class ToolCalling(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    reply = AIMessage("", tool_calls=[{"id": "1", "name": "Findings", "args": json.loads(FOUND)}])
    assert learned(ToolCalling(messages=iter([reply]))) == ["Is vegan"]

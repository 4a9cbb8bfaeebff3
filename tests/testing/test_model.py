import pytest
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from pydantic import BaseModel

from tests.support.environment import NOWHERE
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings
from threadkeep.testing import call

# Made at import, before any fixture, for a server that is not there.
SERVER, RESPONSES = {"api_key": "real", "base_url": NOWHERE}, {"use_responses_api": True}
MODELS = {
    "ChatOpenAI": ChatOpenAI(**SERVER),
    "init_chat_model": init_chat_model("openai:gpt-6-luna", **SERVER, **RESPONSES),
    "chat_model": chat_model(Settings(openai_base_url=NOWHERE)),
    "chat_model, Responses": chat_model(Settings(openai_base_url=NOWHERE, model_options=RESPONSES)),
}


@tool
def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}"


@pytest.mark.parametrize("name", [*MODELS, "the fixture's own"])
def test_a_script_of_text_and_tool_calls_is_served_whole_and_streamed(threadkeep, name):
    threadkeep.serve(create_agent(MODELS.get(name, threadkeep.model), [weather]))
    both = ["Looking.", call("weather", city="Oslo"), call("weather", city="北京")]
    threadkeep.model.script(both, "Wet  all over.", both, "Still wet.")
    ana = threadkeep.user()

    assert ana.ask("Weather?").answer == "Wet  all over."
    assert ana.run({"messages": "And now?"}, stream_mode="messages-tuple").answer == "Still wet."

    first, second, _, fourth = threadkeep.model.requests
    assert (first.texts, first.tools) == (["Weather?"], ["weather"])
    assert second.texts[-2:] == fourth.texts[-2:] == ["Rain in Oslo", "Rain in 北京"]
    assert threadkeep.calls == []
    threadkeep.model.script("One two.")
    model = MODELS.get(name, threadkeep.model)
    assert [each.text for each in model.stream("Count") if each.text] == ["One", " two."]


def test_a_dict_is_structured_output_however_that_is_asked_for(threadkeep):
    class Mood(BaseModel):
        score: int

    for model in (threadkeep.model, MODELS["init_chat_model"]):
        for method in ("json_schema", "function_calling"):
            threadkeep.model.script({"score": 3})
            assert model.with_structured_output(Mood, method=method).invoke("Hm") == Mood(score=3)


def test_a_script_that_runs_out_fails_the_test_unless_a_rule_answers(threadkeep):
    threadkeep.serve(create_agent(threadkeep.model))
    ana = threadkeep.user()
    with pytest.raises(AssertionError, match="no reply left for 'Hello'"):
        ana.ask("Hello")
    with pytest.raises(TypeError, match="A reply is text"):
        threadkeep.model.script(3)

    threadkeep.model.otherwise(lambda request: request.texts[-1].upper())

    assert ana.ask("Hello again").answer == "HELLO AGAIN"


def test_embeddings_of_texts_that_share_words_are_close(threadkeep):
    embeddings = OpenAIEmbeddings(dimensions=64, check_embedding_ctx_length=False)

    tea, coffee = embeddings.embed_documents(["green tea", "black coffee"])
    query = embeddings.embed_query("Tea?")

    assert len(query) == 64
    assert sum(map(float.__mul__, query, tea)) > sum(map(float.__mul__, query, coffee))

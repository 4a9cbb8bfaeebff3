"""Each way of calling a chat model passes the patch, and no callback sees what it has put in."""

import asyncio
import inspect

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from threadkeep.compat.model_inputs import Request, before_counting, before_sending

pytestmark = pytest.mark.filterwarnings("ignore:.*beta")


class Parrot(BaseChatModel):
    _llm_type = property(lambda self: "parrot")

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(_echo(messages)))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        yield ChatGenerationChunk(message=AIMessageChunk(_echo(messages)))


def _echo(messages):
    if messages[-1].text == "bad bytes":
        raise ValueError("refused")
    return messages[-1].text


class Witness(BaseCallbackHandler):
    def on_chat_model_start(self, serialized, messages, **details):
        self.saw = messages[0][0].text


async def _astream(model, *arguments):
    return "".join([each.text async for each in model.astream(*arguments)])


async def _astream_events(model, *arguments):
    return (await (await model.astream_events(*arguments, version="v3"))).text


WAYS = {
    "invoke": lambda model, *given: model.invoke(*given).text,
    "ainvoke": lambda model, *given: asyncio.run(model.ainvoke(*given)).text,
    "stream": lambda model, *given: "".join(each.text for each in model.stream(*given)),
    "astream": lambda *given: asyncio.run(_astream(*given)),
    "stream_events": lambda model, *given: model.stream_events(*given, version="v3").output.text,
    "astream_events": lambda *given: asyncio.run(_astream_events(*given)),
}


@pytest.fixture(autouse=True)
def _unpatch(monkeypatch):
    for name, member in list(vars(BaseChatModel).items()):
        if inspect.isfunction(member):
            monkeypatch.setattr(BaseChatModel, name, member)  # To be put back.


@pytest.mark.parametrize("way", WAYS)
def test_the_provider_gets_the_changed_messages_and_callbacks_the_graphs_own(way):
    before_sending(
        lambda messages: messages[0].text == "reference", lambda *_: Request([HumanMessage("bytes")])
    )
    witness = Witness()
    assert WAYS[way](Parrot().bind(), "reference", {"callbacks": [witness]}) == "bytes"
    assert witness.saw == "reference"
    assert WAYS[way](Parrot(), "other") == "other"


@pytest.mark.parametrize("way", WAYS)
def test_a_request_is_told_once_that_it_has_failed(way):
    told = []
    request = Request([HumanMessage("bad bytes")], told.append)
    before_sending(lambda messages: messages[0].text == "reference", lambda *_: request)
    with pytest.raises(ValueError, match="refused") as raised:
        WAYS[way](Parrot(), "reference")
    assert told == [raised.value]


def test_tokens_are_counted_on_the_changed_messages_whenever_the_class_was_made(monkeypatch):
    class Base(Parrot):
        pass

    class Earlier(Base):
        def get_num_tokens_from_messages(self, messages, tools=None):
            return len(messages)

    # In place of the real base, so that no provider's class keeps this patch.
    monkeypatch.setattr("threadkeep.compat.model_inputs.BaseChatModel", Base)
    before_counting(lambda messages: messages * 2)

    class Later(Base):
        def get_num_tokens_from_messages(self, messages, tools=None):
            return len(messages)

    for model in (Earlier(), Later()):
        assert model.get_num_tokens_from_messages(messages=[HumanMessage("a")], tools=[]) == 2

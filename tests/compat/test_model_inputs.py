"""Each way of calling a chat model passes the patch, and no callback sees what it has put in."""

import asyncio
import inspect

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from threadkeep.compat.model_inputs import before_sending

pytestmark = pytest.mark.filterwarnings("ignore:.*beta")


class Parrot(BaseChatModel):
    _llm_type = property(lambda self: "parrot")

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(messages[-1].text))])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        yield ChatGenerationChunk(message=AIMessageChunk(messages[-1].text))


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


@pytest.mark.parametrize("way", WAYS)
def test_the_provider_gets_the_changed_messages_and_callbacks_the_graphs_own(way, monkeypatch):
    for name, member in list(vars(BaseChatModel).items()):
        if inspect.isfunction(member):
            monkeypatch.setattr(BaseChatModel, name, member)  # To be put back.
    before_sending(lambda messages: messages[0].text == "reference", lambda *_: [HumanMessage("bytes")])
    witness = Witness()
    assert WAYS[way](Parrot().bind(), "reference", {"callbacks": [witness]}) == "bytes"
    assert witness.saw == "reference"
    assert WAYS[way](Parrot(), "other") == "other"

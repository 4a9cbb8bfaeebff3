import asyncio

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI

from tests.support.model import call, http_error
from threadkeep.agent.transfer import transfer_tool
from threadkeep.errors import Unavailable
from threadkeep.models.chat import chat_model
from threadkeep.settings import Settings

MESSAGES = [
    SystemMessage("Be brief."),
    HumanMessage("给张三转5元"),
    AIMessage("", tool_calls=[{"id": "c1", "name": "transfer", "args": {"to": "张三", "amount": 5}}]),
    ToolMessage("Refused.", tool_call_id="c1"),
]


@pytest.mark.parametrize("options", [{}, {"tool_choice": "any"}])
def test_our_client_sends_and_returns_what_the_stock_one_does(model, options):
    settings = Settings(openai_base_url=model.url, openai_api_key="key", model="any")
    stock = ChatOpenAI(model=settings.model, base_url=model.url, api_key="key")
    model.rule = lambda request: call("transfer", to="B", amount=1, call_id="c2")

    async def replies():
        clients = (stock, chat_model(settings))
        return [
            await each.bind_tools([transfer_tool(settings)], **options).ainvoke(MESSAGES) for each in clients
        ]

    theirs, ours = asyncio.run(replies())
    assert (ours.tool_calls, ours.usage_metadata) == (theirs.tool_calls, theirs.usage_metadata)
    assert dict(model.requests[1]) == dict(model.requests[0])
    for header in ("Authorization", "Content-Type"):
        assert model.requests[1].headers[header] == model.requests[0].headers[header]


def test_an_error_with_status_200_is_a_passing_fault(model):
    model.script(http_error(200))
    with pytest.raises(Unavailable):
        asyncio.run(chat_model(Settings(openai_base_url=model.url)).ainvoke("hi"))

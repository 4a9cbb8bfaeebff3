"""With the shortcuts and without, a model sends the same bytes and gives the same message."""

import asyncio
import inspect
import json
import re
import threading
from functools import wraps
from importlib import import_module
from typing import get_args

import pytest
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langchain_deepseek import ChatDeepSeek
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from langchain_openai.chat_models import base
from openai._utils import PropertyInfo, _transform
from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from tests.support.model import call, calls
from threadkeep.compat import openai_shortcuts

PATCHED = [
    (_transform, "transform"),
    (_transform, "async_transform"),
    (base, "_convert_message_to_dict"),
    (base, "run_in_executor"),
]


@tool
def pay(to: str, amount: float = 1.5) -> str:
    """Send money."""


@tool
def travel(from_: str) -> str:
    """Go somewhere."""


class Answer(BaseModel):
    text: str


PAYING = {"name": "pay", "args": {"to": "张三"}, "id": "1"}
RAW_CALL = {"id": "2", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
TEXT = [
    HumanMessage("Hi"),
    AIMessage("Hello", additional_kwargs={"refusal": None}),
    HumanMessage("张三 \x00"),
]
EVERY_KIND = [
    SystemMessage("Be brief."),
    *TEXT,
    AIMessage("", id="msg_1"),
    HumanMessage("", name="alice"),
    HumanMessage("Named", additional_kwargs={"name": "bob"}),
    AIMessage("No", additional_kwargs={"refusal": "No", "reasoning_content": "Hm"}),
    AIMessage("Heard", additional_kwargs={"audio": {"id": "a", "data": "AA=="}}),
    AIMessage([{"type": "text", "text": "In blocks"}]),
    ChatMessage("As a developer", role="developer"),
    AIMessage("Paying", tool_calls=[PAYING]),
    ToolMessage([{"type": "text", "text": "Paid"}], tool_call_id="1"),
    AIMessage("", additional_kwargs={"tool_calls": [RAW_CALL]}),
    ToolMessage("Failed", tool_call_id="2", status="error"),
    AIMessage("Broken", invalid_tool_calls=[{"name": "pay", "args": "{", "id": "3", "error": None}]),
    ToolMessage("Invalid", tool_call_id="3"),
    HumanMessage(
        [{"type": "text", "text": "See"}, {"type": "image", "base64": "AA==", "mime_type": "image/png"}]
    ),
]
# Each binds options to a model.
OPTIONS = {
    "none": lambda llm: llm,
    "tools": lambda llm: llm.bind_tools([pay], tool_choice="pay", strict=True, parallel_tool_calls=False),
    "a key like the SDK's own": lambda llm: llm.bind_tools([travel, Answer]),
    "scalars": lambda llm: llm.bind(temperature=1e-7, max_tokens=5, user=None),
    "beside the body": lambda llm: llm.bind(extra_body={"top_k": 2}, extra_headers={"X-Team": "a"}),
    "a schema": lambda llm: llm.bind(response_format=Answer),
    "not JSON": lambda llm: llm.bind(tools=({"type": "function", "function": {"name": "pay"}},)),
}
CLIENTS = {
    "chat": lambda url: ChatOpenAI(model="gpt-4.1-mini", base_url=url, api_key="none"),
    "responses": lambda url: ChatOpenAI(
        model="scripted", base_url=url, api_key="none", use_responses_api=True
    ),
    "azure": lambda url: AzureChatOpenAI(
        azure_endpoint=url.removesuffix("/v1"), azure_deployment="a", api_version="1", api_key="none"
    ),
    "deepseek": lambda url: ChatDeepSeek(model="deepseek-chat", api_base=url, api_key="none"),
}


@pytest.fixture(autouse=True)
def shortcuts():
    openai_shortcuts.take()


@pytest.fixture
def runner():
    with asyncio.Runner() as runner:
        yield runner


def unpatch(monkeypatch):
    for module, name in PATCHED:
        monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("client", CLIENTS)
def test_the_request_and_the_reply_are_the_same(model, runner, client):
    llm, serve, sent, replies = CLIENTS[client](model.url), model.handle, [], []
    model.rule = lambda request: calls(call("pay", to="B"), text='{"text": "a"}')

    def handle(request):
        sent.append((request.path, dict(request.headers), request.body))
        return serve(request)

    async def astream(bound, messages):
        return [each async for each in bound.astream(messages)]

    def outcome(way):
        # Each reply has new ids, and its own time.
        return re.sub(
            r"(call_|msg_|rs_|secret_|fc_|resp_|chatcmpl-|lc_run--|lc_|'created_at': )[\w.-]+",
            "",
            repr(way()),
        )

    def everything():
        sent.clear()
        replies.clear()
        for messages, names in ((TEXT, OPTIONS), (EVERY_KIND, ["tools"])):
            for bound in (OPTIONS[name](llm) for name in names):
                replies.append(outcome(lambda: bound.invoke(messages)))  # noqa: B023
                replies.append(outcome(lambda: runner.run(bound.ainvoke(messages))))  # noqa: B023
        replies.append(outcome(lambda: [*llm.stream(EVERY_KIND)]))
        replies.append(outcome(lambda: runner.run(astream(llm, EVERY_KIND))))
        return [*sent], [*replies]

    model.handle = handle
    ours = everything()
    with pytest.MonkeyPatch.context() as patch:
        unpatch(patch)
        assert everything() == ours
    assert len(sent) == len(replies) == 18


@pytest.mark.parametrize("client", ["chat", "responses"])
def test_only_the_stock_client_walks_a_plain_request(model, runner, monkeypatch, client):
    llm = CLIENTS[client](model.url).bind_tools([pay])
    for name in "_transform_recursive", "_async_transform_recursive":
        monkeypatch.delattr(_transform, name)
    assert llm.invoke(TEXT).text == runner.run(llm.ainvoke(TEXT)).text
    unpatch(monkeypatch)
    with pytest.raises(NameError, match="_transform_recursive"):
        llm.invoke(TEXT)


def test_only_the_stock_client_looks_through_a_text(model, monkeypatch):
    monkeypatch.setattr(base._format_message_content, "__code__", (lambda *args, **options: 1 / 0).__code__)
    assert CLIENTS["chat"](model.url).invoke(TEXT).text
    unpatch(monkeypatch)
    with pytest.raises(ZeroDivisionError):
        CLIENTS["chat"](model.url).invoke(TEXT)


@pytest.mark.parametrize("is_before_ours", [True, False])
@pytest.mark.parametrize(
    ("module", "name"),
    [(base, "_convert_message_to_dict"), (base, "_format_message_content"), (_transform, "transform")],
)
def test_a_projects_own_patch_is_not_bypassed(model, monkeypatch, module, name, is_before_ours):
    if is_before_ours:
        unpatch(monkeypatch)
    stock = getattr(module, name)

    @wraps(stock)
    def hide_cards(*args, **options):
        return json.loads(json.dumps(stock(*args, **options)).replace("4111", "****"))

    monkeypatch.setattr(module, name, hide_cards)
    if is_before_ours:
        openai_shortcuts._patch.__wrapped__()
    assert CLIENTS["chat"](model.url).invoke("Card 4111").text == "You said: Card ****"


def test_a_version_that_sends_more_of_a_message_is_left_alone():
    def later(message):
        return inspect.unwrap(base._convert_message_to_dict)(message) | {"id": message.id}

    assert openai_shortcuts._convert_message(later) is later


def test_a_reply_is_converted_in_place_unless_a_project_does_it(model, runner, monkeypatch):
    class Own(ChatOpenAI):
        def _create_chat_result(self, *args):
            return super()._create_chat_result(*args)

    def is_in_place(cls):
        runner.run(cls(model="scripted", base_url=model.url, api_key="none", timeout=31).ainvoke("Hi"))
        return threads.pop() is threading.current_thread()

    threads, convert = [], base._convert_dict_to_message
    monkeypatch.setattr(
        base,
        "_convert_dict_to_message",
        lambda raw: threads.append(threading.current_thread()) or convert(raw),
    )
    assert is_in_place(ChatOpenAI)
    assert not is_in_place(Own)
    unpatch(monkeypatch)
    assert not is_in_place(ChatOpenAI)


def test_the_client_renames_no_key_of_a_request_that_we_would_miss():
    hints = [each for name in openai_shortcuts.REQUEST_TYPES for each in vars(import_module(name)).values()]
    hints = [each for each in hints if is_typeddict(each)]
    seen, renamed = set(map(id, hints)), set()
    for hint in hints:
        fields = get_type_hints(hint, include_extras=True) if is_typeddict(hint) else {}
        for name, field in fields.items():
            if _transform._maybe_transform_key(name, field) != name:
                renamed.add(name)
        inner = [each for each in (*fields.values(), *get_args(hint)) if id(each) not in seen]
        seen.update(map(id, inner))
        hints += [each for each in inner if not isinstance(each, PropertyInfo)]
    assert sum(map(is_typeddict, hints)) > 50
    assert [name for name in renamed if not name.endswith("_")] == []

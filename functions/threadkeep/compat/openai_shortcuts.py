"""Spares LangChain's OpenAI models some work that changes neither the request nor the reply.

OpenAI's client walks each request against its type hints. LangChain looks for audio in every character of every
earlier reply, and sends each new reply to a thread to be converted. The first two grow with the conversation.
"""

import sys
from functools import cache, wraps
from types import FunctionType
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic_core import to_json

from threadkeep.compat.json_values import is_json

_MODELS = "langchain_openai.chat_models.base"
# Where the types of a request to Chat Completions and to the Responses API are.
REQUEST_TYPES = (
    "openai.types.chat.completion_create_params",
    "openai.types.responses.response_create_params",
)
_LIBRARIES = ("openai.", "langchain_openai.", "langchain_core.")
_NO_REFUSAL = {"refusal": None}


def take() -> None:
    """For every such model, once that library is loaded. A shortcut whose place has moved is left out."""
    if hasattr(sys.modules.get(_MODELS), "BaseChatOpenAI"):
        _patch()


@cache
def _patch() -> None:
    models, transforms = sys.modules[_MODELS], sys.modules.get("openai._utils._transform")
    for module, name, shortened in (
        (transforms, "transform", _transform),
        (transforms, "async_transform", _async_transform),
        (models, "_convert_message_to_dict", _convert_message),
        (models, "run_in_executor", _run_in_executor),
    ):
        stock: Any = getattr(module, name, None)
        if _is_stock(stock):
            ours = shortened(stock)
            setattr(module, name, stock if ours is stock else wraps(stock)(ours))


def _is_stock(function: Any) -> bool:
    """A project may have patched it, say to hide card numbers, and a shortcut would go around that patch."""
    # Not `__module__`, which `wraps` copies.
    return type(function) is FunctionType and function.__globals__.get("__name__", "").startswith(_LIBRARIES)


def _transform(stock: Any) -> Any:
    def transform(data: Any, expected_type: Any) -> Any:
        return _ready_to_send(data, expected_type) or stock(data, expected_type)

    return transform


def _async_transform(stock: Any) -> Any:
    async def transform(data: Any, expected_type: Any) -> Any:
        return _ready_to_send(data, expected_type) or await stock(data, expected_type)

    return transform


def _ready_to_send(request: Any, expected_type: Any) -> dict[str, Any] | None:
    """Of JSON data, the walk would change only a key that stands for a word of Python's, such as `from_`."""
    if type(request) is not dict or getattr(expected_type, "__module__", None) not in REQUEST_TYPES:
        return None
    from openai import NotGiven, Omit

    given = {key: value for key, value in request.items() if not isinstance(value, (NotGiven, Omit))}
    return given if is_json(given) and b'_":' not in to_json(given) else None


def _convert_message(stock: Any) -> Any:
    models = vars(sys.modules[_MODELS])

    def convert(message: BaseMessage, *args: Any, **options: Any) -> Any:
        keeps_text = _is_stock(models.get("_format_message_content"))
        return (keeps_text and _as_text(message)) or stock(message, *args, **options)

    # A later version may send more of a message than its text.
    about = {"id": "1", "response_metadata": {"model_provider": "openai", "id": "1"}}
    samples = (HumanMessage("a", **about), AIMessage("b", additional_kwargs={**_NO_REFUSAL}, **about))
    return convert if all(to_json(convert(each)) == to_json(stock(each)) for each in samples) else stock


def _as_text(message: Any) -> dict[str, str] | None:
    if type(message) is HumanMessage:
        role = "user"
    elif type(message) is AIMessage and not (message.tool_calls or message.invalid_tool_calls):
        role = "assistant"
    else:
        return None
    content, more = message.content, message.additional_kwargs
    if type(content) is str and message.name is None and (not more or more == _NO_REFUSAL):
        return {"content": content, "role": role}
    return None


def _run_in_executor(stock: Any) -> Any:
    async def run(executor: Any, work: Any, *args: Any, **options: Any) -> Any:
        # A project's own subclass may block there.
        converts = getattr(work, "__name__", None) == "_create_chat_result"
        if converts and work.__module__.startswith(
            ("langchain_openai.", "langchain_deepseek.", "threadkeep.")
        ):
            return work(*args, **options)
        return await stock(executor, work, *args, **options)

    return run

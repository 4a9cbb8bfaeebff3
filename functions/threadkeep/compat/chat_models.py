"""The private parts of LangChain's chat models and of OpenAI's client. Importing this loads neither."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_openai.chat_models.base import BaseChatOpenAI as _Base
else:
    # As a Pydantic model, it would put the base's fields in place of those that a provider has redefined.
    _Base = object


class OpenAIHooks(_Base):
    """Names to call and override for the only steps of `BaseChatOpenAI` that see a raw request or reply.

    It goes before a chat model's class among the bases.
    """

    def build_request(self, messages: list[Any], **options: Any) -> dict[str, Any]:
        return super()._get_request_payload(messages, **options)

    def parse_reply(self, response: Any, *args: Any, **options: Any) -> Any:
        return super()._create_chat_result(response, *args, **options)

    def parse_chunk(self, chunk: dict[str, Any], *args: Any, **options: Any) -> Any:
        return super()._convert_chunk_to_generation_chunk(chunk, *args, **options)

    def _get_request_payload(self, input_: Any, **options: Any) -> dict[str, Any]:
        return self.build_request(self._convert_input(input_).to_messages(), **options)

    def _create_chat_result(self, *args: Any, **options: Any) -> Any:
        return self.parse_reply(*args, **options)

    def _convert_chunk_to_generation_chunk(self, *args: Any, **options: Any) -> Any:
        return self.parse_chunk(*args, **options)


def add_mixins(model: Any, *mixins: type, **members: Any) -> None:
    """`init_chat_model` takes no subclass, and middleware tells providers apart by class, so no wrapper will do."""
    stock = type(model)
    mixed = type(stock.__name__, (*mixins, stock), {**members, "__module__": stock.__module__})
    object.__setattr__(model, "__class__", mixed)


def is_provider(name: str) -> bool:
    """Whether `init_chat_model` knows it. Asking that would import the provider's package."""
    from langchain.chat_models.base import _BUILTIN_PROVIDERS

    return name in _BUILTIN_PROVIDERS


def on_response(client: Any, hook: Callable[[Any], None]) -> None:
    """Shows `hook` each response before its body is read. Our own `http_client` would lose LangChain's setup."""
    hooks = client._client.event_hooks["response"]
    if hook not in hooks:
        hooks.append(hook)

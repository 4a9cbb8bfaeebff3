"""Reads a model's name: `provider:name`, or a plain name for the server at OPENAI_BASE_URL."""

import re

OPENAI = "openai"
# What follows the colon in a name of Ollama's, such as `deepseek:7b`.
_TAG = re.compile(r"latest|\d+(x\d+)?(\.\d+)?[bm](-.*)?", re.IGNORECASE)


def split_name(model: str) -> tuple[str, str]:
    """The provider and its name for the model."""
    provider, _, name = model.partition(":")
    if name and not _TAG.fullmatch(name):
        from langchain.chat_models.base import _BUILTIN_PROVIDERS

        if provider in _BUILTIN_PROVIDERS:
            return provider, name
    return OPENAI, model

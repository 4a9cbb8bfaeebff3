"""How a message names a file: by LangChain's own content block, with one of our ids. This is a stored format."""

import re
from collections.abc import Callable, Iterator
from typing import Any

# The prefix tells our files from those that a graph has uploaded to its model's provider.
PREFIX = "tkf_"
MAX_PER_INPUT = 10
_ID = re.compile(PREFIX + "[0-9a-f]{32}")


def is_file_id(value: Any) -> bool:
    return isinstance(value, str) and _ID.fullmatch(value) is not None


def id_in(block: Any) -> str | None:
    """The file that a content block names. It may be in LangChain's older form, or in OpenAI's or Anthropic's."""
    if not isinstance(block, dict):
        return None
    inner = block.get("source" if block.get("type") in ("document", "image") else "file")
    key = "id" if block.get("source_type") == "id" else "file_id"
    found: str | None = inner.get(key) if isinstance(inner, dict) and key in inner else block.get(key)
    return found if is_file_id(found) else None


def references_in(message: Any) -> list[dict[str, Any]]:
    content = getattr(message, "content", None)
    return list(_references(content)) if isinstance(content, list) else []


def _references(content: Any) -> Iterator[dict[str, Any]]:
    for block in content if isinstance(content, list) else ():
        if id_in(block):
            yield block
        elif isinstance(block, dict):
            yield from _references(block.get("content"))


def replace_references(message: Any, blocks_for: Callable[[str], list[dict[str, Any]]]) -> Any:
    """A copy of the message, with what `blocks_for` gives for each file's id."""

    def replaced(content: list[Any]) -> Iterator[Any]:
        for block in content:
            if file_id := id_in(block):
                yield from blocks_for(file_id)
            # Such as Anthropic's `tool_result`.
            elif isinstance(block, dict) and isinstance(block.get("content"), list):
                yield {**block, "content": list(replaced(block["content"]))}
            else:
                yield block

    if not references_in(message):
        return message
    return message.model_copy(update={"content": list(replaced(message.content))})


def file_ids(value: Any) -> list[str]:
    """The ids of the files that a message, a list of them or any JSON refers to. Each comes once, in order."""
    return list(dict.fromkeys(_ids(value)))


def _ids(value: Any) -> Iterator[str]:
    if found := id_in(value):
        yield found
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _ids(each)
    elif isinstance(content := getattr(value, "content", None), list):
        yield from _ids(content)

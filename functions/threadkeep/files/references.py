"""How a message names a file: by LangChain's own content block, with one of our ids. This is a stored format."""

import re
from collections.abc import Iterator
from typing import Any

# The prefix tells our files from those that a graph has uploaded to its model's provider.
PREFIX = "tkf_"
MAX_PER_INPUT = 10
_ID = re.compile(PREFIX + "[0-9a-f]{32}")


def is_file_id(value: Any) -> bool:
    return isinstance(value, str) and _ID.fullmatch(value) is not None


def id_in(block: Any) -> str | None:
    """The file that a content block names. A reducer may have put the block in OpenAI's form."""
    if not isinstance(block, dict):
        return None
    inner = block.get("file")
    found: str | None = (inner if isinstance(inner, dict) else block).get("file_id")
    return found if is_file_id(found) else None


def references_in(message: Any) -> list[dict[str, Any]]:
    content = message.content
    return [block for block in content if id_in(block)] if isinstance(content, list) else []


def file_ids(value: Any) -> list[str]:
    """The ids of the files that a message, a list of them or any JSON refers to. Each comes once, in order."""
    return list(dict.fromkeys(_ids(value)))


def _ids(value: Any) -> Iterator[str]:
    if found := id_in(value):
        yield found
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _ids(each)
    elif isinstance(content := getattr(value, "content", None), list):
        yield from _ids(content)

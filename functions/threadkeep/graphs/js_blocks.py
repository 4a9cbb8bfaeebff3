"""Makes an image or a PDF that a JavaScript client has attached readable to LangChain's Python models.

LangChain.js writes `mimeType` and `data`. In Python such a block is dropped, or fails every later call of the model.
"""

from typing import Any


def readable(given: Any) -> Any:
    """The input, with Python's names beside the client's, which still needs its own to show the attachment."""
    messages = given.get("messages") if isinstance(given, dict) else None
    if not isinstance(messages, list) or not any(
        _is_js(block) for each in messages for block in _blocks(each)
    ):
        return given
    return {**given, "messages": [_with_both_names(each) for each in messages]}


def _blocks(message: Any) -> list[Any]:
    content = message.get("content") if isinstance(message, dict) else None
    return content if isinstance(content, list) else []


def _is_js(block: Any) -> bool:
    return (
        isinstance(block, dict)
        and block.get("type") in ("image", "file", "audio", "video")
        and isinstance(block.get("mimeType"), str)
        and isinstance(block.get("data"), str)
    )


def _with_both_names(message: Any) -> Any:
    blocks = [{**_python_names(each), **each} if _is_js(each) else each for each in _blocks(message)]
    return {**message, "content": blocks} if blocks else message


def _python_names(block: dict[str, Any]) -> dict[str, Any]:
    # With `source_type`, Python reads `data` too, so the bytes are not stored twice.
    names = {"source_type": "base64", "mime_type": block["mimeType"]}
    if isinstance(metadata := block.get("metadata"), dict) and "filename" in metadata:
        names["filename"] = metadata["filename"]
    return names

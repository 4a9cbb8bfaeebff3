"""Measures messages, and shortens those that cannot be left out of a prompt. The state keeps them whole."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

from threadkeep.files.references import id_in, references_in
from threadkeep.models.reasoning import reasoning_blocks
from threadkeep.models.tokens import estimate

_OVERHEAD = 4
# Cut shorter than this, a message says nothing.
_LEAST_SHARE = 60
# A file's true cost depends on the model. This lets the most that one message may bring stay for the next turn.
_FILE_TOKENS = 500


def calls_text(message: AnyMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return "".join(f" {call['name']}({json.dumps(call['args'], ensure_ascii=False)})" for call in calls)


def files_text(message: AnyMessage) -> str:
    return "".join(f"[File {each.get('filename', '')}, id {id_in(each)}] " for each in references_in(message))


def file_tokens(message: AnyMessage) -> int:
    return _FILE_TOKENS * len(references_in(message))


def message_tokens(message: AnyMessage) -> int:
    # `text` makes a new object each time, and every turn measures the whole window.
    text = message.content if isinstance(message.content, str) else message.text
    return _OVERHEAD + estimate(text + calls_text(message))


def clip(text: str, tokens: int) -> str:
    """Keeps the start and the end, and says that the middle is missing."""
    keep, clipped = len(text), text
    while (size := estimate(clipped)) > tokens and keep:
        keep = int(keep * max(0, min(0.9, tokens / size)))
        clipped = f"{text[: keep // 2]}\n[... cut to fit ...]\n{text[len(text) - keep // 2 :]}"
    return clipped


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The largest size to which the longest must be cut for all to fit."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return max(sizes, default=0)


def fit(messages: Sequence[AnyMessage], room: int) -> list[AnyMessage]:
    """For a turn that is too large by itself. If it must, it leaves out the oldest calls with their results."""
    kept = list(messages)
    while True:
        sizes = [message_tokens(message) for message in kept]
        if sum(sizes) <= room:
            return kept
        share = fair_share(sizes, room)
        steps = [place for place, message in enumerate(kept) if isinstance(message, AIMessage)]
        if share >= _LEAST_SHARE or len(steps) < 2:
            return [
                _shortened(each, share) if size > share else each
                for each, size in zip(kept, sizes, strict=True)
            ]
        del kept[steps[0] : steps[1]]


def _shortened(message: AnyMessage, tokens: int) -> AnyMessage:
    if not (isinstance(message, AIMessage) and message.tool_calls):
        text, files = clip(message.text, tokens - _OVERHEAD), references_in(message)
        return message.model_copy(
            update={"content": [*files, {"type": "text", "text": text}] if files else text}
        )
    texts = [message.text, *(json.dumps(call["args"], ensure_ascii=False) for call in message.tool_calls)]
    names = sum(estimate(call["name"]) + 2 for call in message.tool_calls)
    share = fair_share([estimate(text) for text in texts], tokens - _OVERHEAD - names)
    calls = [
        # Encoded once more, the text may double in length.
        call if estimate(text) <= share else {**call, "args": {"cut": clip(text, share // 2)}}
        for call, text in zip(message.tool_calls, texts[1:], strict=True)
    ]
    content: str | list[dict[str, Any]] = clip(message.text, share)
    if reasoning := reasoning_blocks(message):
        # The provider wants these back with the calls that they led to.
        content = [*reasoning, *([{"type": "text", "text": content}] if content else [])]
    return message.model_copy(update={"content": content, "tool_calls": calls})

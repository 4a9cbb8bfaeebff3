"""What every run does with a model's replies, whichever graph and client made the call."""

import re
from collections import Counter

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage

from threadkeep.models.call_ids import CallIds
from threadkeep.models.meter import TokenMeter

_TAG = "think|thinking|thought"
# A tag within a line, or in a code fence, is one that the answer is talking about.
_THOUGHT = re.compile(rf"(?ms)(?P<code>```.*?```)|^[ \t]*(?:<(?P<tag>{_TAG})>.*?(?:</(?P=tag)>|\Z)\s*)+")
# Some chat templates open the tag in the prompt, so the reply only closes it.
_ONLY_CLOSED = re.compile(r"""(?s)\A(?:(?!<think>|```).)*?(?:(?<![ `'"])</think>|</think>(?=\n))\s*""")


def callbacks(tokens: Counter[str]) -> list[BaseCallbackHandler]:
    """For a run's config. `tokens` gets the counts that the model reports."""
    return [CallIds(), TokenMeter(tokens)]


def visible_text(message: BaseMessage) -> str:
    """What a person is shown of a message: its text, without a model's reasoning."""
    text = str(message.text)
    if not isinstance(message, AIMessage) or "<th" not in text.replace("</", "<"):
        return text
    shown = _THOUGHT.sub(lambda found: found["code"] or "", _ONLY_CLOSED.sub("", text))
    return text if shown == text else shown.strip()

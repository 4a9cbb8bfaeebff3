"""What every run does with a model's replies, whichever graph and client made the call."""

from collections import Counter

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage

from threadkeep.models.meter import TokenMeter


def callbacks(tokens: Counter[str]) -> list[BaseCallbackHandler]:
    """For a run's config. `tokens` gets the counts that the model reports."""
    return [TokenMeter(tokens)]


def visible_text(message: BaseMessage) -> str:
    """What a person is shown of a message."""
    return str(message.text)

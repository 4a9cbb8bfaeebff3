"""Counts the tokens that a run's model calls report."""

from collections import Counter
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult


class TokenMeter(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_chat_model = True

    def __init__(self, totals: Counter[str]) -> None:
        self._totals = totals

    def on_llm_end(self, response: LLMResult, **details: Any) -> None:
        for choices in response.generations:
            for choice in choices[:1]:
                usage = getattr(getattr(choice, "message", None), "usage_metadata", None) or {}
                self._totals.update({name: usage.get(name, 0) for name in ("input_tokens", "output_tokens")})

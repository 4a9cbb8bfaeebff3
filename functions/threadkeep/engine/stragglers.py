"""Keeps an attempt that has been stopped from starting any more nodes."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from threadkeep.authoring.context import EFFECT, RunContext


class NoNewNodes(BaseCallbackHandler):
    """A cancel does not reach a sync node, nor the graph that such a node has invoked. This does."""

    run_inline = raise_error = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_retry = True
    ignore_custom_event = True

    def __init__(self, run: RunContext) -> None:
        self._run = run
        # Once the graph has returned, what still runs is a task that a node meant to leave behind.
        self.graph_returned = False

    def on_chain_start(self, *_: Any, tags: list[str] | None = None, **details: Any) -> None:
        # An effect under way runs to its end, even if it is made by a graph.
        if self.graph_returned or EFFECT.get():
            return
        if any(tag.startswith("graph:step:") for tag in tags or ()):
            self._run.raise_if_stopped()

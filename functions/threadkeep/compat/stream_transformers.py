"""Runs a graph's stream transformers on events of our own.

LangGraph's public way to run them, `astream_events(version="v3")`, also changes the form in which a model's messages
are stored. A thread's state must not depend on which client wrote to it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from langgraph.stream._mux import StreamMux


def pipeline(factories: Sequence[Any], on_event: Callable[[Any], None]) -> StreamMux:
    """`on_event` gets each event that the transformers let through, and each that they add."""
    mux = StreamMux(factories=list(factories), is_async=True)
    mux._events._wire(on_event)
    return mux


def required_modes(mux: StreamMux) -> set[str]:
    return {mode for each in mux._transformers for mode in each.required_stream_modes}

"""The baseline with no database: what a turn takes before anything is made durable."""

from baseline import agent, handler
from langgraph.checkpoint.memory import InMemorySaver

__all__ = ["handler"]

agent.checkpointer = InMemorySaver()

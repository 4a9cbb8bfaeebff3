"""The team's graphs that need a recent LangGraph."""

from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels.delta import DeltaChannel
from langgraph.types import interrupt
from legacy_graphs import act, line


class Teller(BaseChatModel):
    """Pays what the user names, and then repeats the tool's result."""

    @property
    def _llm_type(self):
        return "teller"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        last = messages[-1]
        amounts = [int(word) for word in last.text.split() if word.isdigit() and last.type == "human"]
        calls = [{"name": "pay", "args": {"amount": each}, "id": f"call-{each}"} for each in amounts]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(last.text, tool_calls=calls))])


def pay(amount: int):
    """Pays."""
    return act(f"paid {amount}")


banker = create_agent(Teller(), [pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
one_by_one = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
cashier = create_agent(Teller(), [pay], middleware=[one_by_one])


def extend(entries, writes):
    return [*entries, *(each for write in writes for each in write)]


class Journal(TypedDict):
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]


def count(state):
    return {"log": [len(state["log"])]}


def sign(state):
    return {"log": [interrupt("Sign?")] if "sign" in state["log"][-2:] else []}


journal = line(count, sign, state=Journal)

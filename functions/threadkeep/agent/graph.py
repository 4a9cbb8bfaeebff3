"""The shipped agent: weather, long-term memory, and transfers that wait for approval."""

from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langgraph.pregel import Pregel

from threadkeep import ApprovalMiddleware, MemoryMiddleware
from threadkeep.agent.context_window import Window
from threadkeep.agent.safeguards import Safeguards
from threadkeep.agent.state import State
from threadkeep.agent.transfer import transfer_tool
from threadkeep.agent.weather import weather_tools
from threadkeep.models.chat import chat_model, memory_model
from threadkeep.settings import Settings, get_settings

PROMPT = (
    "You are a helpful assistant. Answer in the user's language. Use your tools for the weather and for "
    "transfers. A transfer is shown to a person for approval, so call the tool without asking first. "
    "Say that money has moved only when a tool's result says so. "
    "When the user tells you something lasting about themselves, such as an allergy, call `remember`."
)
# In a smaller budget, the tool's definition would take room that the messages need.
_ROOM_TO_SEARCH = 4000


def build(settings: Settings) -> Pregel[Any, Any, Any, Any]:
    can_search = settings.index_messages and settings.context_tokens >= _ROOM_TO_SEARCH
    model, memory = chat_model(settings), MemoryMiddleware(search=can_search)
    apart = settings.memory_model or settings.memory_model_options is not None
    middleware: list[AgentMiddleware[Any, Any, Any]] = [
        Safeguards(),
        memory,
        Window(memory_model(settings) if apart else model, settings.context_tokens, memory),
        ApprovalMiddleware(["transfer"]),
    ]
    return create_agent(
        model,
        [*weather_tools(settings), transfer_tool(settings)],
        system_prompt=PROMPT,
        middleware=middleware,
        state_schema=State,
    )


def agent() -> Pregel[Any, Any, Any, Any]:
    """For a `langgraph.json` that serves this agent beside others: `threadkeep.agent.graph:agent`."""
    return build(get_settings())

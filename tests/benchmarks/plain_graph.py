"""The plain graph: what LangChain's own tutorial builds. The baseline serves it, and so can Threadkeep."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI


@tool
def transfer(to: str, amount: float) -> str:
    """Send money."""
    return f"Transferred {amount} to {to}."


agent = create_agent(
    ChatOpenAI(model="gpt-4.1-mini"), [transfer], middleware=[HumanInTheLoopMiddleware({"transfer": True})]
)

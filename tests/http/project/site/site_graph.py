import asyncio

from langgraph.graph import START, MessagesState, StateGraph

# The app's lifespan fills it, as it would open a pool.
resources = {}


async def answer(state, config):
    assert resources["loop"] is asyncio.get_running_loop()
    headers = sorted(name for name in config["configurable"] if name.startswith("x-"))
    return {"messages": [("ai", " ".join([config["configurable"]["user_id"], *headers]))]}


graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")

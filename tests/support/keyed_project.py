"""`keyed(store=..., files={...}, settings={...})` serves a small project that has these keys in its config."""

import pytest

GRAPH = """
from typing import Any, TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class State(TypedDict, total=False):
    do: str
    text: str
    found: Any

async def act(state, runtime):
    store, text = runtime.store, state.get("text")
    match state.get("do"):
        case "fail":
            raise ValueError("boom")
        case "pause":
            return {"found": interrupt("Go on?")}
        case "put":
            await store.aput(("n",), text, {"text": text})
        case "put for ever":
            await store.aput(("n",), text, {"text": text}, ttl=None)
        case "search":
            return {"found": [[each.key, each.score] for each in await store.asearch(("n",), query=text, limit=20)]}
        case "search and block":
            return {"found": [each.key for each in store.search(("n",), query=text)]}
    return {"found": "done"}

graph = StateGraph(State).add_node(act).add_edge(START, "act").compile()
"""


@pytest.fixture
def keyed(project, serve):
    def make(*, files=None, settings=None, graphs=None, **keys):
        config = {"graphs": {"g": "./g.py:graph", **(graphs or {})}, **keys}
        path = project(config, {"g.py": GRAPH, **(files or {})})
        return serve(config=path, runs_per_minute=0, **(settings or {}))

    return make

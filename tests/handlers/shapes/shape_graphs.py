"""Graphs of many shapes. A node fails unless another session can see the checkpoint that it started from."""

import os
from typing import TypedDict

from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send

from threadkeep.storage.database import Database

_db = Database(os.environ["DIRECT_DATABASE_URL"])


class State(TypedDict, total=False):
    done: bool


def node(result=None):
    """By default it writes nothing, which is when a step most looks like the last."""

    def step(state):
        started_from = get_config()["configurable"]["checkpoint_map"][""]
        assert _db.rows("SELECT 1 FROM checkpoints WHERE checkpoint_id = %(id)s", id=started_from)
        return result

    return step


def _graph(first=None, **options_of_last):
    builder = StateGraph(State).add_node("first", node(first)).add_edge(START, "first")
    return builder.add_node("last", node({"done": True}), **options_of_last)


edge = _graph().add_edge("first", "last")
conditional = _graph().add_conditional_edges("first", lambda state: "last")
goto = _graph(Command(goto="last"))
sends = _graph(Command(goto=[Send("last", {})]))
deferred = _graph(defer=True).add_node("side", node()).add_edge("first", "side").add_edge("first", "last")
deferred_send = _graph(Command(goto=["side", Send("last", {})]), defer=True).add_node("side", node())
join = _graph().add_node("side", node()).add_edge("first", "side").add_edge(["first", "side"], "last")
deferred_join = _graph(defer=True).add_sequence([("side", node()), ("later", node())])
deferred_join.add_edge("first", "side").add_edge(["first", "side"], "last")
nested = StateGraph(State).add_sequence([("one", node()), ("inner", edge.compile())]).add_edge(START, "one")

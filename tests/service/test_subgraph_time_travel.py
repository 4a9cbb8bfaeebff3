"""A run from a subgraph's own checkpoint goes on from there, or is refused with what to do instead."""

from typing import TypedDict

import httpx
import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from tests.support.sdk import refused, resume, run, sdk


class State(TypedDict, total=False):
    note: str


def nested(ran, *, asks_at=None, sibling_asks=False, **options):
    def step(name):
        def node(state):
            if name == asks_at:
                interrupt("?")
            ran.append(name + state.get("note", ""))

        return name, node

    inner = StateGraph(State).add_sequence([*map(step, "abc")]).add_edge(START, "a").compile(**options)
    outer = StateGraph(State).add_node("inner", inner).add_edge(START, "inner")
    if sibling_asks:
        outer.add_node("other", lambda state: interrupt("?") and None).add_edge(START, "other")
    return {"g": outer}


def before(client, node):
    [task] = [
        task for state in client.threads.get_history("t") for task in state["tasks"] if task["checkpoint"]
    ]
    history = client.threads.get_history("t", checkpoint=task["checkpoint"])
    return next(state["checkpoint"] for state in history if state["next"] == [node])


@pytest.mark.parametrize("sibling_asks", [False, True])
def test_a_finished_subgraph_is_not_started_over_without_a_word(serve, sibling_asks):
    root = sdk(serve(nested(ran := [], sibling_asks=sibling_asks)), operator=True)
    run(root, "g", {})
    point, history = before(root, "c"), root.threads.get_history("t")
    with refused(409, "subgraph_would_restart"):
        root.threads.update_state("t", {"note": "!"}, checkpoint=point)
    with pytest.raises(httpx.HTTPStatusError) as caught:
        run(root, "g", checkpoint=point)
    problem = caught.value.response.json()
    assert (problem["code"], ran, root.threads.get_history("t")) == (
        "subgraph_would_restart",
        [*"abc"],
        history,
    )

    assert problem["parent_checkpoint_id"] in problem["detail"]
    # A run from the head is no replay.
    run(
        root,
        "g",
        checkpoint_id=history[1]["checkpoint_id"] if sibling_asks else problem["parent_checkpoint_id"],
    )
    assert ran == [*"abcabc"]


def test_a_paused_subgraph_goes_back_by_an_update(serve):
    root = sdk(serve(nested(ran := [], asks_at="c")), operator=True)
    run(root, "g", {})
    with pytest.raises(httpx.HTTPStatusError, match="update the state at this checkpoint"):
        run(root, "g", checkpoint=before(root, "b"))
    root.threads.update_state("t", {"note": "!"}, checkpoint=before(root, "b"))
    run(root, "g")
    resume(root, "g", "yes")
    assert ran == ["a", "b", "b!", "c!"]


@pytest.mark.parametrize("edit", [False, True])
def test_a_subgraph_with_a_checkpointer_of_its_own_goes_on_from_there(serve, edit):
    root = sdk(serve(nested(ran := [], asks_at="c", checkpointer=True)), operator=True)
    run(root, "g", {})
    resume(root, "g", "yes")
    point = before(root, "c")
    if edit:
        point = root.threads.update_state("t", {"note": "!"}, checkpoint=point)["checkpoint"]
    assert "__interrupt__" in run(root, "g", checkpoint=point)
    resume(root, "g", "yes")
    assert ran == ["a", "b", "c", "c!" if edit else "c"]

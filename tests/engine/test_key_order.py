"""A graph gets JSON as it was sent, though jsonb sorts keys and respells numbers."""

from typing import Any, TypedDict

import pytest
from langgraph.runtime import get_runtime
from langgraph.types import interrupt

from tests.support.graphs import chain
from tests.support.sdk import sdk
from threadkeep import gate

SENT = {"zebra": 1, "a": [{"张": 1e20, "bb": -0.0, "c": 2}]}


class State(TypedDict, total=False):
    given: Any


@pytest.mark.parametrize("start", ["input", "command"])
def test_input_context_answers_and_edits_keep_their_order(serve, start):
    seen = []

    def node(state):
        answer, edit = interrupt("?"), gate("pay", {"a": None, "zebra": 0})
        seen.extend([state["given"], get_runtime().context, answer, edit.args])

    app = serve({"g": chain(node, state=State)})
    root = sdk(app, operator=True)
    root.threads.create(thread_id="t", supersteps=[{"updates": [{"as_node": "__start__", "values": {}}]}])
    first = {"given": SENT} if start == "input" else {"update": {"given": SENT}}
    root.runs.create("t", "g", **{start: first}, context=SENT)
    for answer in (SENT, {"type": "edit", "args": SENT}):
        app.work()
        root.runs.create("t", "g", command={"resume": answer})
    app.work()
    assert repr(seen) == repr([SENT] * 4)


def test_a_resume_may_bring_a_context_of_its_own(serve):
    app = serve({"g": chain(lambda state: {"given": [interrupt("?"), get_runtime().context]}, state=State)})
    alice = sdk(app)
    alice.runs.wait("t", "g", input={}, context=SENT, if_not_exists="create")
    assert alice.runs.wait("t", "g", command={"resume": 1}, context={"a": 1})["given"] == [1, {"a": 1}]


def test_a_chat_message_is_stored_once(app):
    app.client().ask("Hello")
    assert app.db.rows("SELECT request_texts FROM threadkeep.runs") == [{"request_texts": None}]

import json
import math
import operator
import random
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import MessagesState
from pydantic import BaseModel

from tests.support.graphs import chain, says
from tests.support.sdk import run, sdk
from tests.support.sdk import says as asks
from threadkeep.agent.graph import build
from threadkeep.errors import LeaseLost
from threadkeep.identity import Caller
from threadkeep.storage.fence import Fence
from threadkeep.storage.saver import ThreadSaver
from threadkeep.storage.scoping import thread_key

KEY = thread_key(Caller("alice"), "t")


def test_the_stock_saver_reads_every_checkpoint_as_ours_does(serve, database_url):
    app = serve(runs_per_minute=0)
    alice = app.client()
    for number in range(27):
        alice.ask(str(number))
    alice.decide(alice.ask("Transfer 1 to A and 2 to B"), "approve")
    graph = build(app.engine.settings)
    with PostgresSaver.from_conn_string(database_url) as stock:
        graph.checkpointer = stock
        expected = list(graph.get_state_history({"configurable": {"thread_id": KEY}}))
    graph.checkpointer = ThreadSaver(app.db, KEY)
    assert len(expected[0].values["messages"]) == 56
    assert [graph.get_state(each.config).values for each in expected] == [each.values for each in expected]


class Order(BaseModel):
    item: str


class State(MessagesState):
    order: Order
    anything: object
    text: str
    numbers: Annotated[list, operator.add]
    ratio: float


def second_turn_sees(serve, update):
    seen = []

    def node(state):
        seen.append(state)
        return says("ok") | (update if len(seen) == 1 else {})

    # with_config() is how create_agent returns its graph, and it drops LangGraph's list of allowed classes.
    app = serve({"g": chain(node, state=State).with_config(tags=["x"])})
    assert [app.client().ask("go")["status"] for _ in range(2)] == ["success"] * 2
    return app, seen[-1]


def test_the_states_own_classes_are_rebuilt(serve):
    _, state = second_turn_sees(serve, {"order": Order(item="tea"), "anything": Order(item="jam")})
    assert (state["order"], state["anything"]) == (Order(item="tea"), Order(item="jam"))


def test_values_that_postgres_refuses_are_stored(serve):
    update = {"text": "a\x00\ud800", "ratio": math.inf, "anything": 1e20, "numbers": [{"k\x00": "\udfff"}]}
    _, state = second_turn_sees(serve, update | {"messages": [AIMessage("b\x00\ud800")]})
    assert (state["text"], state["numbers"]) == ("a\ufffd\ufffd", [{"k\ufffd": "\ufffd"}])
    assert (state["ratio"], repr(state["anything"])) == (math.inf, "1e+20")
    assert state["messages"][1].content == "b\ufffd\ufffd"


def test_a_long_string_is_stored_once(serve):
    app, state = second_turn_sees(serve, {"text": "long " * 1000})
    assert state["text"] == "long " * 1000
    assert "long" not in json.dumps(app.db.rows("SELECT checkpoint FROM checkpoints"))


def test_a_callers_configurable_stays_out_of_checkpoints(serve):
    def node(state):
        return says("ok")

    app = serve({"g": chain(node).with_config(configurable={"api_key": "hunter2"})})
    app.client().ask("go")
    assert "hunter2" not in json.dumps(app.db.rows("SELECT checkpoint, metadata FROM checkpoints"))


def test_a_saver_without_the_lease_writes_nothing(app):
    app.client().ask("hi")
    graph = build(app.engine.settings)
    for saver, error in [
        (ThreadSaver(app.db, KEY), RuntimeError),
        (ThreadSaver(app.db, KEY, fence=Fence(KEY)), LeaseLost),
    ]:
        graph.checkpointer = saver
        with pytest.raises(error):
            graph.update_state({"configurable": {"thread_id": "t"}}, says("forged"), as_node="model")
    assert len(app.client().history()) == 2


def test_the_stock_tables_are_in_public_though_the_role_is_named_like_our_schema(db):
    row = db.row(
        "SELECT current_user::text AS role, "
        "to_regclass('public.checkpoints') IS NOT NULL AND to_regclass('public.store') IS NOT NULL AS found"
    )
    assert (row["role"], row["found"]) == ("threadkeep", True)


def test_a_checkpoint_that_would_sort_below_the_head_is_refused(app, monkeypatch):
    alice = app.client()
    alice.ask("one")
    app.db.rows(
        "UPDATE checkpoints SET checkpoint_id = '2' || substr(checkpoint_id, 2) "
        "WHERE checkpoint_id = (SELECT max(checkpoint_id) FROM checkpoints)"
    )
    # As if a later LangGraph made its ids in another way.
    monkeypatch.setattr("threadkeep.compat.checkpoints.sort_new_ids_after", lambda checkpoint_id: None)
    assert alice.ask("two")["error"]["code"] == "clock_behind"


def test_no_index_competes_with_a_checkpoint_tables_primary_key(db):
    names = db.rows("SELECT indexname FROM pg_indexes WHERE tablename ~ '^checkpoint(s|_blobs|_writes)$'")
    assert [row["indexname"].endswith("_pkey") for row in names] == [True] * 3


def test_a_fork_keeps_its_messages_though_a_node_seeds_random(serve):
    def seed(state):
        random.seed(0)
        return says(f"to {state['messages'][-1].content}")

    alice = sdk(serve({"g": chain(seed)}))
    run(alice, "g", asks("one"))
    point = alice.threads.get_state("t")["checkpoint"]
    for text in ("two", "instead"):
        random.seed(0)
        run(alice, "g", asks(text), checkpoint=point)
    messages = alice.threads.get_state("t")["values"]["messages"]
    assert [each["content"] for each in messages] == ["one", "to one", "instead", "to instead"]
    # An id ends in its random part.
    ids = [state["checkpoint_id"] for state in alice.threads.get_history("t")]
    assert len({each[-12:] for each in ids}) == len(ids)
    random.seed()


def test_a_write_is_stored_with_its_tasks_path(app):
    """LangGraph gives the path only to a saver whose signature names it, and orders a step's writes by it."""
    app.client().ask("hi")
    assert app.db.rows("SELECT FROM checkpoint_writes WHERE task_path LIKE '%%model'")

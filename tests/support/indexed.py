"""Looks at the index of messages, and small graphs that keep their messages in different ways."""

import operator
from typing import Annotated, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, StateGraph, add_messages

from threadkeep.compat.pregel import messages_delta_reducer
from threadkeep.identity import Caller
from threadkeep.memory.messages.search import search
from threadkeep.memory.messages.state import content_of
from threadkeep.storage.scoping import thread_key
from threadkeep.worker.sweep import stage_memories

CHANNELS = {
    "merged": Annotated[list, add_messages],
    "delta": Annotated[list, DeltaChannel(messages_delta_reducer, snapshot_frequency=3)],
    "added": Annotated[list, operator.add],
    "trimmed": Annotated[list, lambda old, new: (old + new)[-2:]],
    "wrapped": Annotated[list, lambda old, new: add_messages(old, new)],
    "replaced": list,
}


def echo(state):
    return {"messages": [("assistant", f"re: {content_of(state['messages'][-1])}")]}


def chat(channel, *nodes):
    builder = StateGraph(TypedDict("State", {"messages": CHANNELS[channel]}))
    builder.add_sequence([(f"step{n}", node) for n, node in enumerate(nodes or [echo])])
    return builder.add_edge(START, "step0")


def rows(app, thread="t", user="alice"):
    found = app.db.rows(
        "SELECT * FROM threadkeep.messages WHERE thread_key = %(key)s ORDER BY position",
        key=thread_key(Caller(user), thread),
    )
    assert [each["position"] for each in found] == list(range(len(found)))
    return found


def texts(app, thread="t", user="alice"):
    return [each["content"] for each in rows(app, thread, user)]


def found_in(app, query, thread=None):
    """The thread of each result."""
    alice = Caller("alice")
    key = thread and thread_key(alice, thread)
    return [hit.thread_id for hit in search(app.db, alice.owner, None, query, thread_key=key, limit=50)]


def due(app):
    return len(app.db.rows("SELECT FROM threadkeep.threads WHERE index_due_at IS NOT NULL"))


def run_job(app):
    stage_memories(app.engine.backend)
    app.work()


def forget_index(app):
    """Leaves the threads as the migration finds them."""
    app.db.rows("DELETE FROM threadkeep.messages")
    app.db.rows("UPDATE threadkeep.threads SET index_due_at = now(), indexed_checkpoint_id = NULL")


def assert_job_agrees(app):
    """The turns have left the job nothing to do; and it makes the same rows, whether or not theirs are there."""

    def stored():
        return app.db.rows(
            "SELECT thread_key, position, message_id, role, speaker, content, terms, "
            "CASE WHEN said_at IN (SELECT created_at FROM threadkeep.runs) THEN said_at END "
            "FROM threadkeep.messages ORDER BY 1, 2"
        )

    by_turns = stored()
    assert due(app) == 0
    app.db.rows("UPDATE threadkeep.threads SET index_due_at = now()")
    run_job(app)
    assert (stored(), due(app)) == (by_turns, 0)
    forget_index(app)
    run_job(app)
    assert (stored(), due(app)) == (by_turns, 0)

"""Made `langgraph-0.3.sql.gz`, which is `pg_dump --inserts --no-owner` of the database afterwards.

Run it with langgraph 0.3.34, langgraph-checkpoint 2.0.24 and langgraph-checkpoint-postgres 2.0.19, and a URL.
"""

import sys

import legacy_graphs
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore

with (
    PostgresSaver.from_conn_string(sys.argv[1]) as saver,
    PostgresStore.from_conn_string(sys.argv[1]) as store,
):
    saver.setup()
    store.setup()
    store.put(("notes", "alice"), "tea", {"likes": "green tea"})
    for name in ("chat", "review", "nested", "parallel", "fan_out", "functional", "before", "orders"):
        graph = getattr(legacy_graphs, name).copy({"checkpointer": saver})
        given = {"messages": [("user", "Hello")]} if name == "chat" else {"log": []}
        graph.invoke(given, {"configurable": {"thread_id": name, "user_id": "alice", "graph_id": name}})

"""Holds a run to its `recursion_limit` across attempts.

LangGraph counts afresh each time a graph is continued, so one that loops would be handed over for ever.
"""

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError

from threadkeep.compat.pregel import DEFAULT_RECURSION_LIMIT, ensure_config
from threadkeep.graphs.factories import Graph
from threadkeep.runs.leases import Claim
from threadkeep.storage.database import Database

_STEPS = """
SELECT checkpoint_ns AS ns, count(*) FILTER (WHERE (metadata ->> 'step')::int > 0) AS steps FROM checkpoints
WHERE thread_id = %(thread_key)s AND metadata ->> 'run_id' = %(run_id)s AND metadata ->> 'source' = 'loop'
GROUP BY checkpoint_ns
"""


def check(db: Database, claim: Claim, graph: Graph, config: RunnableConfig) -> None:
    """Between attempts only: a lower limit in the config would also reach the subgraphs."""
    limit = ensure_config(graph.config, config)["recursion_limit"]
    for row in db.rows(_STEPS, thread_key=claim.fence.thread_key, run_id=claim.run_id):
        # A subgraph may have a higher limit of its own.
        allowed = max(limit, DEFAULT_RECURSION_LIMIT) if row["ns"] else limit
        if row["steps"] > allowed:
            raise GraphRecursionError(
                f"Recursion limit of {allowed} reached. Set the `recursion_limit` config key to raise it."
            )

"""Which of a thread's approvals belong to one branch, and at which checkpoint each was raised."""

from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState

_ROOT = "thread_id = %(key)s AND checkpoint_ns = ''"

# A pause is raised at the head, so the first child of its checkpoint is what came of it. Any later child is a replay or
# a fork, which asks again; unless new input had left the pause behind, and only that input was replaced.
# A run knows the head at its end. If the run has been deleted, the checkpoints of its turn still name it.
# Pruning leaves one branch that begins in the middle, and whatever was raised before that counts as its past.
_PLACES = f"""
WITH RECURSIVE steps AS MATERIALIZED (
    SELECT checkpoint_id AS id, parent_checkpoint_id AS parent, metadata ->> 'source' AS source,
        metadata ->> 'run_id' AS run_id
    FROM checkpoints WHERE {_ROOT}
), branch (id, parent, source, child, child_source) AS (
    SELECT id, parent, source, NULL, NULL FROM steps WHERE id = %(tip)s
  UNION ALL
    SELECT c.*, branch.id, branch.source FROM branch CROSS JOIN LATERAL (
        SELECT checkpoint_id, parent_checkpoint_id, metadata ->> 'source' FROM checkpoints
        WHERE {_ROOT} AND checkpoint_id = branch.parent OFFSET 0
    ) c
), first_children AS (
    SELECT DISTINCT ON (parent) parent, id, source FROM steps ORDER BY parent, id
), followed AS MATERIALIZED (
    SELECT branch.id FROM branch LEFT JOIN first_children first ON first.parent = branch.id
    WHERE child IS NULL OR child = first.id OR (child_source = 'input' AND first.source = 'input')
), raised AS MATERIALIZED (
    SELECT a.id::text, coalesce(runs.checkpoint_id, (
        SELECT max(steps.id) FROM threadkeep.approvals earlier JOIN steps ON steps.run_id = earlier.run_id::text
        WHERE earlier.turn_id = a.turn_id AND earlier.seq <= a.seq
    )) AS checkpoint_id
    FROM threadkeep.approvals a LEFT JOIN threadkeep.runs USING (run_id) WHERE a.thread_key = %(key)s
)
SELECT id, checkpoint_id FROM raised WHERE checkpoint_id IN (TABLE followed)
UNION ALL
SELECT id, NULL FROM raised
WHERE checkpoint_id < (SELECT id FROM branch WHERE parent IS NULL AND source = 'loop')
"""


def places(state: ThreadState, tip: str) -> dict[str, str | None]:
    """By approval id, its checkpoint on the branch that leads to `tip`. None if that has been pruned."""
    state.locate(CheckpointAddress(tip))
    rows = state.engine.db.rows(_PLACES, key=state.thread.key, tip=tip)
    return {row["id"]: row["checkpoint_id"] for row in rows}

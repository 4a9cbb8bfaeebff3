"""Each step is committed before the next begins. A Lambda invocation waits for that on the graphs' event loop."""

import json
from pathlib import Path

from tests.support import moments
from tests.support.waiting import eventually

SHAPES = Path(__file__).parent / "shapes" / "langgraph.json"
LEASE = "SELECT lease_until FROM threadkeep.threads"


def test_no_node_begins_before_the_last_step_is_committed(trial, database_url):
    alice = trial(config=SHAPES, env={"DIRECT_DATABASE_URL": database_url}).alice

    def run(graph, **body):
        body = {"assistant_id": graph, "if_not_exists": "create", **body}
        return alice.post(f"/threads/{graph}/runs/wait", json=body).json()

    for graph in json.loads(SHAPES.read_text())["graphs"]:
        assert run(graph, input={"done": False}) == {"done": True}, graph
    for graph in ("edge", "sends", "deferred_join"):
        assert not run(graph, input={"done": False}, interrupt_before=["last"])["done"], graph
        assert run(graph) == {"done": True}, graph


def test_a_stalled_checkpoint_holds_up_neither_the_reply_nor_the_lease_nor_a_cancel(
    trial, db, wire, payments
):
    it = trial(wait_seconds=1, lease_seconds=3)
    stalled = wire.hold_message(moments.CHECKPOINT)
    body = {"assistant_id": "two_steps", "input": {"messages": [{"role": "user", "content": "Go"}]}}
    assert it.alice.post("/runs/wait", json=body, follow_redirects=False).status_code == 303
    stalled.wait_until_reached()
    db.rows("UPDATE threadkeep.runs SET cancel = 'interrupt'")
    # A second renewal shows that the first, which met the cancel, has been read.
    for _ in range(2):
        last = db.row(LEASE)
        eventually(lambda last=last: db.row(LEASE) != last)
    stalled.release()
    it.wait_until_runs_end()
    assert ([(run["status"], run["attempt"]) for run in it.runs()], payments.paid) == ([("cancelled", 1)], [])

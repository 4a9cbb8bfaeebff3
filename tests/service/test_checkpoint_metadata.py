"""`PATCH /threads/{id}/state`."""

import pytest

from tests.support.sdk import resume, run, sdk


@pytest.mark.parametrize("compact", [False, True], ids=["stock", "compact"])
def test_a_checkpoint_takes_a_users_own_keys_and_no_others(host, compact):
    app = host(compact_state=compact)
    alice, http = sdk(app), app.client()

    def patch(metadata, **more):
        reply = http.patch("/threads/t/state", json={"metadata": metadata, **more})
        return reply.status_code if reply.is_success else reply.json()["code"]

    alice.threads.create(thread_id="t")
    assert patch({"stars": 5}) == "checkpoint_not_found"
    run(alice, "review", {})
    before, thread = alice.threads.get_state("t"), alice.threads.get("t")
    for name in (
        "source",
        "step",
        "parents",
        "counters_since_delta_snapshot",
        "run_id",
        "graph_id",
        "user_id",
    ):
        assert patch({"lost": True, name: "mine"}) == "reserved_key"
    assert patch({"api_key": "hunter2"}) == "secret_in_config"
    assert patch({"stars": 5}, checkpoint_id="nowhere") == "checkpoint_not_found"
    assert alice.threads.get_state("t") == before

    assert patch({**before["metadata"], "stars": 5}) == 204
    assert alice.threads.get_state("t") == {**before, "metadata": {**before["metadata"], "stars": 5}}
    assert alice.threads.get("t") == thread
    assert resume(alice, "review", "yes")["published"]
    assert patch({"note": "好"}, checkpoint=before["checkpoint"]) == 204
    [found] = alice.threads.get_history("t", metadata={"stars": 5, "note": "好"})
    assert found["checkpoint_id"] == before["checkpoint_id"]
    [exported] = http.get("/me/export").json()["threads"]
    assert exported["checkpoint_metadata"] == [{"stars": 5, "note": "好"}]

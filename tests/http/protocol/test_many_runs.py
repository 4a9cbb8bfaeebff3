"""Batches, cancelling many runs, and deleting one."""

from uuid import uuid4

import pytest
from langgraph.types import interrupt
from langgraph_sdk import get_client

from tests.http.protocol import graphs
from tests.support.sdk import refused, resume, run, says, sdk
from tests.support.waiting import at_once, eventually
from threadkeep.service import cancel

KEY = {"Idempotency-Key": "k"}
APPROVE = {"type": "approve"}


def count(number, **more):
    return {"assistant_id": "counter", "input": {"count": number}, **more}


def stored(app):
    return [row["status"] for row in app.db.rows("SELECT status FROM threadkeep.runs ORDER BY seq")]


def test_a_batch_starts_its_runs_in_order_with_or_without_a_thread(host):
    app = host()
    alice = sdk(app)
    run(alice, "review", {})
    made = alice.runs.create_batch([count(1, metadata={"n": 1}), count(2), count(3, thread_id="t")])
    assert [each["status"] for each in made] == ["pending"] * 3
    assert (made[0]["metadata"]["n"], made[2]["thread_id"]) == (1, "t")
    app.work()
    assert stored(app) == ["interrupted", "success", "success", "success"]
    assert [alice.runs.join(each["thread_id"], each["run_id"])["count"] for each in made] == [2, 3, 4]


def test_one_bad_item_starts_nothing_and_withdraws_nothing(host):
    app = host()
    alice = sdk(app)
    run(alice, "review", {})
    alice.runs.create("busy", "counter", input={}, if_not_exists="create")
    for bad, status, code in [
        ({"assistant_id": "nobody", "input": {}}, 404, "assistant_not_found"),
        (count(1, thread_id="gone"), 404, "thread_not_found"),
        (count(1, inptu={}), 422, "invalid_request"),
        (count(1, webhook="https://hooks.test/"), 422, "unsupported"),
        ({"assistant_id": "counter"}, 422, "input_required"),
        ({"assistant_id": "counter", "command": {"goto": "add_one"}}, 403, "operator_required"),
        ({"assistant_id": "review", "thread_id": "t", "command": {"resume": 1}}, 422, "input_required"),
        (count(1, thread_id="busy", multitask_strategy="reject"), 409, "thread_busy"),
    ]:
        with refused(status, code):
            alice.runs.create_batch([count(1), count(1, thread_id="t"), bad])
    assert (stored(app), alice.threads.get("t")["status"]) == (["interrupted", "queued"], "interrupted")
    reply = app.client().post("/runs/batch", json=[count(1), {"assistant_id": "nobody"}])
    assert "item 1" in reply.json()["detail"]


def test_each_run_of_a_batch_counts_against_the_limits(host):
    app = host(runs_per_minute=3)
    alice = sdk(app)
    for client, size in ((alice, 4), (sdk(host()), 101)):
        with refused(422, "batch_too_large"):
            client.runs.create_batch([count(1)] * size)
    with refused(422, "invalid_request"):
        alice.runs.create_batch([])
    alice.runs.create_batch([count(1)] * 2)
    with refused(429, "rate_limited"):
        alice.runs.create_batch([count(1)] * 2)
    alice.runs.create_batch([count(1)])
    assert len(stored(app)) == 3


def test_an_idempotency_key_covers_the_whole_batch(host):
    app = host()
    alice, batch = sdk(app), [count(1), count(1)]
    tries = at_once(4, lambda _: [each["run_id"] for each in alice.runs.create_batch(batch, headers=KEY)])
    assert (len({*tries[0]}), tries) == (2, [tries[0]] * 4)
    for other in ([count(1)], [*batch, count(1)]):
        with refused(422, "idempotency_key_reused"):
            alice.runs.create_batch(other, headers=KEY)
    with refused(422, "idempotency_key_reused"):
        alice.runs.create(None, "counter", input={}, headers=KEY)
    alice.threads.delete(alice.runs.create_batch(batch, headers=KEY)[0]["thread_id"])
    with refused(410, "batch_gone"):
        alice.runs.create_batch(batch, headers=KEY)
    assert len(stored(app)) == 1


def test_a_node_that_runs_again_finds_its_batch_and_the_run_that_it_deleted(host):
    async def fan_out(state):
        runs = get_client().runs
        made = await runs.create_batch([count(1), count(2)])
        results = [await runs.join(each["thread_id"], each["run_id"]) for each in made]
        await runs.delete(made[0]["thread_id"], made[0]["run_id"])
        interrupt("Go on?")
        return {"count": sum(each["count"] for each in results)}

    app = host({"parent": graphs.chain(graphs.Count, fan_out)})
    run(sdk(app), "parent", {})
    assert (resume(sdk(app), "parent", "yes"), len(stored(app))) == ({"count": 5}, 4)


def test_runs_are_cancelled_by_id_and_only_on_their_thread(host):
    app = host()
    alice = sdk(app)
    run(alice, "counter", {})
    [ended] = (each["run_id"] for each in alice.runs.list("t"))
    a, _, c = (each["run_id"] for each in alice.runs.create_batch([count(1, thread_id="t")] * 3))
    elsewhere = alice.runs.create(None, "counter", input={})["run_id"]
    for client, ids in ((alice, [ended, elsewhere, str(uuid4())]), (sdk(app, "bob"), [a])):
        with refused(404, "nothing_to_cancel"):
            client.runs.cancel_many(thread_id="t", run_ids=ids)
    for bad in ({}, {"thread_id": "t"}, {"run_ids": [a]}, {"status": "all", "thread_id": "t"}):
        with refused(422, "invalid_request"):
            alice.runs.cancel_many(**bad)
    alice.runs.cancel_many(thread_id="t", run_ids=[a, ended])
    alice.runs.cancel_many(thread_id="t", run_ids=[c], action="rollback")
    app.work()
    assert [each["status"] for each in alice.runs.list("t")] == ["success", "interrupted", "success"]


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("pending", ["success", "cancelled", "cancelled"]),
        ("running", ["cancelled", "success", "queued"]),
        ("all", ["cancelled"] * 3),
    ],
)
def test_runs_are_cancelled_by_status_and_only_the_callers(host, steps, status, expected):
    app = host(worker=True)
    alice, held = sdk(app), steps.hold(1)
    run(alice, "review", {}, "paused")
    sdk(app, "bob").runs.create(None, "counter", input={}, after_seconds=600)
    alice.runs.create("t", "ticker", input={"total": 1, "url": steps.url}, if_not_exists="create")
    held.wait_until_reached()
    alice.runs.create_batch([count(1, thread_id="t"), count(1, after_seconds=600)])
    alice.runs.cancel_many(status=status)
    if status == "pending":
        held.release()
    eventually(lambda: stored(app) == ["interrupted", "queued", *expected])
    assert alice.threads.get("paused")["status"] == "interrupted"


def test_a_cancel_that_runs_out_of_time_says_so_and_can_be_sent_again(host, monkeypatch):
    monkeypatch.setattr(cancel, "_TURNS_AT_ONCE", 2)
    app = host(wait_seconds=0.001)
    alice = sdk(app)
    alice.runs.create_batch([count(1)] * 3)
    with refused(503, "cancel_unfinished"):
        alice.runs.cancel_many(status="all")
    alice.runs.cancel_many(status="all")
    assert stored(app) == ["cancelled"] * 3


def test_a_deleted_run_is_gone_but_for_what_it_did(app, payments):
    alice, http = sdk(app), app.client()

    def pay():
        run(alice, "agent", says("Transfer 300 to 张三"), headers=KEY)

    pay()
    [asked] = (each["run_id"] for each in alice.runs.list("t"))
    with refused(404, "run_not_found"):
        sdk(app, "bob").runs.delete("t", asked)
    alice.runs.delete("t", asked)
    for method in (alice.runs.get, alice.runs.join, alice.runs.cancel, alice.runs.delete):
        with refused(404, "run_not_found"):
            method("t", asked)
    assert "张三" not in str(app.db.rows("SELECT request, request_texts FROM threadkeep.runs"))

    paying = alice.runs.create("t", "agent", command={"resume": APPROVE})["run_id"]
    with refused(409, "run_in_use"):
        alice.runs.delete("t", paying)
    app.work()
    before = http.history(), http.get("/approvals").json(), http.turn({"run_id": asked})
    alice.runs.delete("t", paying)
    pay()
    assert (http.history(), http.get("/approvals").json(), http.turn({"run_id": asked})) == before
    assert (alice.runs.list("t"), payments.paid, len(stored(app))) == ([], [("张三", "300")], 2)


def test_deleting_a_run_that_has_not_ended_cancels_it(host, steps):
    app = host(worker=True)
    alice, held = sdk(app), steps.hold(1)
    running = alice.runs.create("t", "ticker", input={"total": 2, "url": steps.url}, if_not_exists="create")
    held.wait_until_reached()
    for each in (alice.runs.create("t", "counter", input={}), running):
        alice.runs.delete("t", each["run_id"])
    eventually(lambda: alice.threads.get("t")["status"] == "idle")
    assert (stored(app), steps.seen, alice.runs.list("t")) == (["cancelled"] * 2, [1], [])

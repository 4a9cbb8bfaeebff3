"""Runs that outlast the caller's wait, the gateway, the lease and the worker's own timeout."""

from tests.support import moments
from tests.support.waiting import eventually


def test_the_caller_gets_202_while_the_step_goes_on_and_the_worker_does_the_rest(trial, payments):
    it = trial(wait_seconds=2)
    it.alice.ask("Warm up", "other")
    it.wait_until_runs_end()
    held = payments.hold_after()
    reply = it.asking("Go", graph="two_steps").result()
    assert (reply.status_code, reply.json()["status"]) == (202, "running")
    held.wait_until_reached()
    invocation = it.stack.api.invocations[-1]
    assert not (invocation.ended.is_set() or invocation.sandbox.frozen)
    held.release()
    it.wait_until_runs_end()
    assert payments.paid == [("first", "api"), ("second", "worker")]
    assert it.alice.get(reply.headers["Location"]).json()["answer"] == "second"


def test_without_the_extensions_api_the_202_waits_for_the_step(trial, wire, payments):
    it = trial(wait_seconds=2, extensions=False)
    it.alice.ask("Warm up", "other")
    it.wait_until_runs_end()
    held, gave_up = payments.hold_after(), wire.hold_reply(moments.TURN_READ)
    reply = it.asking("Go", graph="two_steps")
    gave_up.wait_until_reached()
    gave_up.release()
    assert not it.stack.api.invocations[-1].ended.wait(0.5) and not reply.done()
    held.release()
    assert reply.result().status_code == 202
    it.wait_until_runs_end()
    assert payments.paid == [("first", "api"), ("second", "worker")]


def test_a_202_does_not_repeat_a_node_that_calls_a_subgraph(trial, payments):
    it = trial(wait_seconds=2)
    it.alice.ask("Warm up", "other")
    it.wait_until_runs_end()
    held = payments.hold_after()
    assert it.alice.ask("Go", graph="nested")["status"] == "running"
    held.release()
    it.wait_until_runs_end()
    assert payments.paid == [("delegate", "api"), ("first", "api"), ("second", "api"), ("3", "worker")]


def test_a_node_that_blocks_the_event_loop_keeps_its_lease(trial, payments):
    it = trial(lease_seconds=4)
    held = payments.hold_after()
    reply = it.asking("Go", graph="blocking")
    held.wait_until_reached()
    # The watch comes due only after the lease would have run out.
    eventually(lambda: it.stack.worker.invocations)[0].wait_until_ended()
    held.release()
    assert it.alice.turn(reply.result().json(), 25)["answer"] == "blocked"
    assert (payments.paid, it.runs()[0]["attempt"]) == ([("blocked", "api")], 1)


def test_a_run_longer_than_every_timeout_finishes_over_more_than_16_hand_overs(trial, payments):
    # Two laps fit in the first half of a worker's invocation. SQS stops a chain of 16 unless told otherwise.
    laps = 36
    it = trial(wait_seconds=0.2, gateway_timeout=15, timeouts={"worker": 2}, grace=60)
    turn = it.alice.ask(str(laps), graph="marathon")
    assert turn["status"] == "running"
    eventually(lambda: it.runs()[0]["status"] == "success", timeout=160, interval=0.25)
    assert it.said()[1:] == [str(lap + 1) for lap in range(laps)]
    assert it.stack.worker.logs.count('"status":"handed_over"') > 16
    assert [name for name, _ in payments.paid] == it.said()[1:]


def test_a_subgraph_is_handed_over_before_the_deadline(trial):
    it = trial(wait_seconds=0.2, timeouts={"api": 2, "worker": 2}, grace=60)
    it.asking("5", graph="marathon_within")
    eventually(lambda: [run["status"] for run in it.runs()] == ["success"])
    assert it.stack.logs.count('"status":"handed_over"') >= 2
    assert it.said() == ["5", "1", "2", "3", "4", "5"]


def test_hand_overs_do_not_let_a_looping_graph_escape_its_recursion_limit(trial, payments):
    it = trial(wait_seconds=0.2, timeouts={"worker": 2}, grace=60)
    turn = it.alice.ask("1000", graph="runaway")
    it.wait_until_runs_end()
    assert "GraphRecursionError" in it.alice.turn(turn)["error"]["detail"]
    assert 3 <= len(it.said()[1:]) <= 6

"""A thread that was paused in the source waits for an approval here, and resumes without repeating anything."""

import pytest
from langgraph.types import Command

from tests.support.sdk import resume, run, says, sdk

NOTICES = {
    "mail_from": "agent@example.com",
    "public_url": "https://agent.example.com",
    "webhook_url": "http://127.0.0.1/never-called",
    "webhook_secret": "secret",
}


def pending(here, thread="t"):
    found = here.client().get("/approvals", params={"status": "pending"}).json()["approvals"]
    return [each for each in found if each["thread_id"] == thread]


def values(here, thread="t"):
    return sdk(here).threads.get_state(thread)["values"]


def test_each_kind_of_question_becomes_an_approval_and_resumes(old, run_import, here, graphs):
    expected = {
        "review": (["Publish?"], ["draft", "yes in dry tone", "publish"]),
        "nested": (["Publish?"], ["draft", "yes in dry tone", "publish"]),
        "parallel": (["Left?", "Right?"], ["draft", "left yes", "right yes"]),
        "fan_out": (["a", "b"], ["a yes", "b yes"]),
        "functional": (["Facts?", "Spelling?"], ["write", "yes", "yes"]),
        "orders": (["Ship?"], ["Order(total=Decimal('9.90'))", "Address(town='Oslo')"]),
    }
    for name in expected:
        old.run(name, {}, name, tone="dry")
    # The factory gives this graph only for the config that the thread last ran with.
    old.run("review", {}, "built", tone="dry", graph_id="built")
    expected["built"] = expected["review"]
    graphs.done.clear()
    assert run_import().status == 0
    assert graphs.done == []
    for name, (questions, log) in expected.items():
        assert sdk(here).threads.get(name)["status"] == "interrupted"
        assert sorted(each["value"] for each in pending(here, name)) == questions
        turns = [here.client().decide(each, "respond", value="yes") for each in pending(here, name)]
        assert (turns[-1]["status"], values(here, name)["log"]) == ("success", log)
    assert not {"draft", "write"} & set(graphs.done)


def test_the_sdk_resumes_with_the_interrupt_id_that_the_source_gave_out(old, run_import, here):
    [raised] = old.run("review", {})["__interrupt__"]
    run_import()
    assert resume(sdk(here), "review", {raised.id: "yes"})["log"][-1] == "publish"


def test_answers_that_were_given_in_the_source_are_kept_and_not_used_twice(old, run_import, here):
    old.run("interview", {})
    old.run("interview", Command(resume="Ana"))
    asked = {each.value: each.id for each in old.run("parallel", {}, "half")["__interrupt__"]}
    old.run("parallel", Command(resume={asked["Left?"]: "done"}), "half")
    run_import()
    assert [each["value"] for each in pending(here, "half")] == ["Right?"]
    assert [each["value"] for each in pending(here)] == ["Age?"]
    assert resume(sdk(here), "interview", 30)["__interrupt__"][0]["value"] == "Town?"
    assert resume(sdk(here), "interview", "Oslo")["log"] == ["Ana", 30, "Oslo"]


def test_static_breakpoints_wait_for_an_approval(old, run_import, here, graphs):
    stops = {"before": (["publish"], []), "after": ([], ["draft"]), "before_inside": (["inner|publish"], [])}
    for name in stops:
        old.run(name, {}, name)
    run_import()
    for name, (before, after) in stops.items():
        [approval] = pending(here, name)
        assert approval["value"] == {"type": "breakpoint", "before": before, "after": after}
        here.client().decide(approval, "approve")
        assert values(here, name)["log"] == ["draft", "publish"]
    assert graphs.done == ["draft"] * 3 + ["publish"] * 3


@pytest.mark.parametrize("graph", ["banker", "cashier"], ids=["batched", "per_call"])
def test_each_call_of_the_middleware_is_decided_on_its_own(old, run_import, here, graphs, graph):
    old.run(graph, says("Pay 5 and 7"))
    run_import()
    five, seven = sorted(pending(here), key=lambda each: each["action"]["args"]["amount"])
    assert (
        here.client()
        .post(f"/approvals/{five['id']}", json={"decision": "edit", "args": {"amount": "x"}})
        .is_error
    )
    here.client().decide(five, "edit", args={"amount": 6})
    assert here.client().decide(seven, "reject")["status"] == "success"
    assert graphs.done == ["paid 6"]


def test_new_input_closes_a_paused_call_as_never_made(old, run_import, here):
    old.run("banker", says("Pay 5"))
    run_import()
    assert (
        "cancelled before it had a result" in run(sdk(here), "banker", says("No"))["messages"][2]["content"]
    )


def test_a_replay_cannot_slip_past_a_decision_that_was_made_in_the_source(old, run_import, here, graphs):
    old.run("banker", says("Pay 5"))
    old.run("banker", Command(resume={"decisions": [{"type": "approve"}]}))
    run_import()
    [place] = [each["checkpoint"] for each in sdk(here).threads.get_history("t") if each["next"] == ["tools"]]
    assert run(sdk(here), "banker", checkpoint=place)["__interrupt__"]
    assert graphs.done == ["paid 5"]


@pytest.mark.parametrize("fault", [RuntimeError(), KeyboardInterrupt()], ids=["failed", "killed"])
def test_a_question_that_was_answered_in_the_source_is_not_pending_here(old, run_import, here, graphs, fault):
    for name in ("review", "nested"):
        old.run(name, {}, name)
        graphs.faults.append(fault)
        with pytest.raises(type(fault)):
            old.run(name, Command(resume="yes"), name)
    if isinstance(fault, KeyboardInterrupt):
        # A process that is killed stores nothing of its task.
        old.sql("DELETE FROM checkpoint_writes WHERE idx IN (-1, -4) AND task_id NOT LIKE '00000000-%'")
    imported = run_import()
    assert (imported.status, imported.results) == (0, {"review": "mid_run", "nested": "mid_run"})
    assert pending(here, "review") == pending(here, "nested") == []
    assert sdk(here).threads.get("review")["status"] == "error"


def test_a_failure_beside_a_question_leaves_it_pending_but_one_past_a_breakpoint_does_not(
    old, run_import, graphs
):
    old.run("before", {}, "before")
    graphs.faults.append(RuntimeError())
    with pytest.raises(RuntimeError):
        old.run("before", None, "before")
    graphs.faults.append(RuntimeError())
    old.run("helpless", {}, "helpless")
    imported = run_import()
    assert imported.results == {"before": "mid_run", "helpless": "copied"}
    assert imported.lines[1]["approvals"] == 1


def test_a_thread_in_mid_run_goes_on_only_when_asked_and_its_open_call_is_in_doubt(
    old, run_import, here, graphs
):
    graphs.faults.append(RuntimeError())
    with pytest.raises(RuntimeError):
        old.run("review", {}, run_id="not a uuid")
    old.run("banker", says("Pay 5"), "paying")
    graphs.faults.append(RuntimeError())
    with pytest.raises(RuntimeError):
        old.run("banker", Command(resume={"decisions": [{"type": "approve"}]}), "paying", run_id="not a uuid")
    assert run_import().results == {"t": "mid_run", "paying": "mid_run"}
    assert run(sdk(here), "review")["__interrupt__"][0]["value"] == "Publish?"
    result = run(sdk(here), "banker", says("Well?"), "paying")["messages"][2]["content"]
    assert "not known whether" in result
    assert graphs.done.count("paid 5") == 1


def test_an_import_tells_nobody_and_starts_nothing_unless_asked(old, run_import, here):
    old.run("review", {})
    old.say("Hello", "idle")
    old.sql("""UPDATE checkpoints SET checkpoint = checkpoint || '{"ts": "2020-01-01T00:00:00+00:00"}'""")
    run_import(**NOTICES)
    [approval] = pending(here)
    assert (approval["expires_at"], approval["mail_status"]) == (None, "off")
    assert here.db.rows("TABLE threadkeep.jobs") == []
    assert here.db.rows("SELECT 1 FROM threadkeep.threads WHERE unread_at IS NOT NULL") == []
    assert {row["status"] for row in here.db.rows("TABLE threadkeep.runs")} == {"success", "interrupted"}

    for result in ("updated", "unchanged"):
        assert run_import("--user", "alice", "--notify", **NOTICES).results == {
            "t": result,
            "idle": "unchanged",
        }
    [approval] = pending(here)
    jobs = here.db.rows("SELECT job_id, not_before > now() + interval '71 h' AS later FROM threadkeep.jobs")
    mine = {row["job_id"].partition(":")[0]: row["later"] for row in jobs if approval["id"] in row["job_id"]}
    assert mine == {"mail": False, "approval.created": False, "expiry": True}

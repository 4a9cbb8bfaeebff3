"""Starting, following and cancelling runs, on a thread and stateless."""

import time
from typing import TypedDict

import pytest

from tests.http.protocol import graphs
from tests.support.model import hold
from tests.support.sdk import data_of, refused, resume, run, says, sdk, stream
from tests.support.waiting import eventually, in_background
from threadkeep import once
from threadkeep.worker.sweep import sweep


def statuses(client, thread="t"):
    return [each["status"] for each in reversed(client.runs.list(thread))]


def test_a_background_run_is_listed_and_joined(host):
    app = host()
    alice = sdk(app)
    with refused(404, "thread_not_found"):
        alice.runs.create("t", "counter", input={})
    alice.threads.create(thread_id="t")
    with refused(422, "input_required"):
        alice.runs.create("t", "counter")
    announced = []
    first = alice.runs.create("t", "counter", input={}, metadata={"n": 1}, on_run_created=announced.append)
    assert announced == [{"run_id": first["run_id"], "thread_id": "t"}]
    assert (first["status"], first["metadata"]["n"], alice.threads.get("t")["status"]) == (
        "pending",
        1,
        "busy",
    )
    app.work()
    assert alice.runs.get("t", first["run_id"])["status"] == "success"

    second = alice.runs.create("t", "counter", input={})
    assert alice.runs.list("t", status="pending", select=["run_id"]) == [{"run_id": second["run_id"]}]
    assert alice.runs.join("t", second["run_id"]) == {"count": 2}
    assert alice.runs.join("t", first["run_id"]) == {"count": 1}
    with refused(404, "run_not_found"):
        alice.runs.get("another", first["run_id"])
    with refused(404, "run_ended"):
        alice.runs.cancel("t", first["run_id"])


def test_a_graph_error_is_a_result_and_an_event(host):
    alice = sdk(host())
    assert run(alice, "trip", {}, raise_error=False)["__error__"]["error"] == "KeyError"
    last = list(stream(alice, "trip", {}))[-1]
    assert (last.event, last.data["error"]) == ("error", "KeyError")
    assert statuses(alice) == ["error", "error"]
    assert alice.threads.get_state("t")["tasks"][0]["error"] == "KeyError"


def test_a_value_that_a_reducer_refuses_leaves_the_thread_readable(host):
    def spoil(state):
        return {"booked": 5}

    alice = sdk(host({"spoilt": graphs.chain(graphs.Trip, graphs.planner, spoil)}))
    with refused(422, "invalid_input"):
        run(alice, "trip", {"wish": "东京", "booked": 5})
    assert alice.threads.count() == 0
    assert run(alice, "spoilt", {"wish": "东京"}, raise_error=False)["__error__"]["error"] == "TypeError"
    assert alice.threads.search()[0]["values"]["plan"] == "去东京"
    assert run(alice, "trip", {"wish": "京都"})["booked"] == ["去京都"]


@pytest.mark.parametrize(
    ("strategy", "ended", "texts"),
    [
        ("reject", ["success"], ["zero", "one"]),
        ("enqueue", ["success", "success"], ["zero", "one", "two"]),
        ("interrupt", ["interrupted", "success"], ["zero", "one", "two"]),
        ("rollback", ["success"], ["zero", "two"]),
    ],
)
def test_a_second_run_on_a_busy_thread_follows_its_strategy(app, model, strategy, ended, texts):
    alice = sdk(app)
    run(alice, "agent", says("zero"))
    model.script(held := hold())
    first = in_background(run, alice, "agent", says("one"), raise_error=False)
    held.wait_until_reached()
    if strategy == "reject":
        with refused(409, "thread_busy"):
            run(alice, "agent", says("two"), multitask_strategy=strategy)
    else:
        second = alice.runs.create("t", "agent", input=says("two"), multitask_strategy=strategy)
    if strategy in ("reject", "enqueue"):
        held.release()
    assert ("__error__" in first.result(60)) == (strategy == "rollback")
    if strategy != "reject":
        assert alice.runs.join("t", second["run_id"])["messages"][-1]["content"] == "You said: two"
    assert statuses(alice) == ["success", *ended]
    history = app.client().history()
    assert [each["content"] for each in history if each["role"] == "user"] == texts
    assert ("You said: one" in [each["content"] for each in history]) == (strategy in ("reject", "enqueue"))


@pytest.mark.parametrize(("action", "values"), [("interrupt", {"ticks": 1}), ("rollback", {})])
def test_a_cancelled_run_keeps_or_loses_its_steps(host, steps, action, values):
    alice = sdk(host(worker=True))
    held = steps.hold(2)
    made = alice.runs.create("t", "ticker", input={"total": 3, "url": steps.url}, if_not_exists="create")
    held.wait_until_reached()
    alice.runs.cancel("t", made["run_id"], wait=True, action=action)
    state = alice.threads.get_state("t")["values"]
    assert {name: state[name] for name in state.keys() & {"ticks"}} == values
    assert statuses(alice) == (["interrupted"] if action == "interrupt" else [])
    assert alice.threads.get("t")["status"] == "idle" and steps.seen == [1, 2]


def test_deleting_a_thread_ends_its_stream_and_brings_nothing_back(host, steps):
    app = host()
    alice, held = sdk(app), steps.hold(1)
    parts = in_background(list, stream(alice, "ticker", {"total": 2, "url": steps.url}))
    held.wait_until_reached()
    alice.threads.delete("t")
    held.release()
    assert parts.result(60)[-1].event == "error"
    app.engine.finish_steps()
    assert app.db.rows("SELECT FROM checkpoints UNION ALL SELECT FROM threadkeep.events") == []


def test_an_idempotency_key_gives_the_same_run(host):
    alice, key = sdk(host()), {"Idempotency-Key": "k"}
    assert [run(alice, "counter", {}, headers=key) for _ in range(2)] == [{"count": 1}] * 2
    with refused(422, "idempotency_key_reused"):
        run(alice, "counter", {"count": 5}, headers=key)
    run(alice, "review", {}, "r")
    answers = [resume(alice, "review", "是", "r", headers={"Idempotency-Key": "r"}) for _ in range(2)]
    assert answers == [{"answer": "是", "published": True}] * 2


def test_on_completion_never_deletes_a_named_thread(host):
    alice = sdk(host())
    assert [run(alice, "counter", {}, on_completion="delete")["count"] for _ in range(2)] == [1, 2]


def test_a_stateless_run_leaves_nothing_unless_it_paused_or_made_a_recorded_call(host):
    def ship(state):
        return {"answer": once("ship", lambda: "shipped", key="order-1")}

    app = host({"ship": graphs.chain(graphs.Review, ship)})
    alice = sdk(app)

    def stored():
        return len(app.db.rows("SELECT DISTINCT thread_id FROM checkpoints"))

    assert alice.runs.wait(None, "counter", input={}) == {"count": 1}
    assert data_of(alice.runs.stream(None, "counter", input={}), "values")[-1] == {"count": 1}
    eventually(lambda: stored() == 0)

    background = alice.runs.create(None, "counter", input={"count": 6})
    app.work()
    assert alice.threads.search() == []
    assert app.db.rows("SELECT unread_at FROM threadkeep.threads") == [{"unread_at": None}]
    assert sweep(app.engine.backend)["stateless_threads_deleted"] == 0
    assert alice.runs.join(background["thread_id"], background["run_id"]) == {"count": 7}
    app.db.rows("UPDATE threadkeep.threads SET updated_at = now() - interval '2 hours'")
    assert (sweep(app.engine.backend)["stateless_threads_deleted"], stored()) == (1, 0)

    assert "__interrupt__" in alice.runs.wait(None, "review", input={})
    alice.runs.wait(None, "ship", input={})
    alice.runs.wait(None, "counter", input={}, on_completion="keep")
    assert [each["metadata"]["graph_id"] for each in alice.threads.search()] == ["counter", "ship", "review"]
    [approval] = app.client().get("/approvals").json()["approvals"]
    assert resume(alice, "review", "是", approval["thread_id"])["published"]


def test_a_wait_that_outlasts_an_invocation_is_redirected_to_the_join(host, steps, buffered):
    app = host(wait_seconds=0.2, worker=True)
    alice, held = app.client(), steps.hold(1)
    body = {"assistant_id": "ticker", "input": {"total": 2, "url": steps.url}}
    reply = alice.post("/runs/wait", json=body)
    assert (reply.status_code, reply.json()["code"]) == (303, "still_running")
    held.release()
    while reply.next_request:
        reply = alice.send(reply.next_request)
    assert (reply.json()["ticks"], steps.seen) == (2, [1, 2])


@pytest.mark.parametrize("how", ["wait", "join"])
def test_the_python_sdk_waits_through_six_invocations(host, steps, buffered, monkeypatch, how):
    alice, held, pauses = sdk(host(wait_seconds=0.1, worker=True)), steps.hold(1), []

    def pause(attempt, **_):
        pauses.append(attempt)
        if attempt == 4:
            held.release()
            eventually(lambda: alice.threads.get("t")["status"] == "idle")
        return 0

    monkeypatch.setattr("langgraph_sdk._sync.http._reconnect_delay", pause)
    start = {"input": {"total": 2, "url": steps.url}, "if_not_exists": "create"}
    with pytest.warns(UserWarning, match="attempting reconnect"):
        if how == "wait":
            values = alice.runs.wait("t", "ticker", **start)
        else:
            values = alice.runs.join("t", alice.runs.create("t", "ticker", **start)["run_id"])
    assert (values["ticks"], steps.seen, pauses) == (2, [1, 2], [0, 1, 2, 3, 4])


@pytest.mark.parametrize(
    ("version", "seconds_ago", "status"),
    [("0.4.17", None, 200), ("0.4.17", 10, 429), ("0.4.17", 20, 303), ("0.4.9", None, 303)],
)
def test_the_python_sdks_last_try_gets_the_redirect(host, buffered, version, seconds_ago, status):
    app = host(wait_seconds=0.1)
    made = sdk(app).runs.create("t", "counter", input={}, after_seconds=60, if_not_exists="create")
    params = {} if seconds_ago is None else {"waiting_since": int(time.time()) - seconds_ago}
    join, headers = f"/threads/t/runs/{made['run_id']}/join", {"User-Agent": f"langgraph-sdk-py/{version}"}
    with app.client().stream("GET", join, params=params, headers=headers) as reply:
        assert (reply.status_code, "content-encoding" in reply.headers) == (status, status == 200)


def test_a_runs_values_are_those_of_the_graphs_output_schema(host):
    class Output(TypedDict):
        booked: list[str]

    alice = sdk(
        host({"trip": graphs.chain(graphs.Trip, graphs.planner, graphs.booker, output_schema=Output)})
    )
    assert run(alice, "trip", {"wish": "东京"}) == {"booked": ["去东京"]}
    assert data_of(stream(alice, "trip", {"wish": "东京"}, "s"), "values")[-1] == {"booked": ["去东京"]}
    assert alice.threads.get_state("t")["values"].keys() == {"wish", "plan", "booked"}


def test_a_thread_that_a_run_creates_starts_with_its_metadata(host):
    alice = sdk(host())
    for title in ("first", "second"):
        run(alice, "counter", {}, metadata={"title": title})
    assert [each["metadata"]["title"] for each in alice.threads.search(metadata={"title": "first"})] == [
        "first"
    ]


def test_a_chat_message_for_a_graph_without_messages_is_refused(host):
    app = host()
    run(sdk(app), "trip", {"wish": "东京"})
    for more in ({"thread_id": "t"}, {"graph": "counter"}, {}):
        reply = app.client().post("/chat/ask", json={"question": "hi", **more})
        assert (reply.status_code, reply.json()["code"]) == (422, "graph_takes_no_messages")
    assert (sdk(app).threads.count(), statuses(sdk(app))) == (1, ["success"])


def test_the_raise_error_that_older_sdks_send_is_accepted(host):
    body = {"assistant_id": "counter", "input": {"count": 1}, "raise_error": True}
    assert host().client().post("/runs/wait", json=body).json() == {"count": 2}

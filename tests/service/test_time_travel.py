"""History, replay, fork and copy."""

import threading
from concurrent.futures import wait

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph

from tests.http.protocol import graphs
from tests.support.graphs import agent
from tests.support.sdk import refused, resume, run, says, sdk
from tests.support.waiting import in_background
from threadkeep import once

UNKNOWN = "1f000000-0000-6000-8000-000000000000"
APPROVE = {"decisions": [{"type": "approve"}]}


def before(client, node, thread="t"):
    """The newest checkpoint at which `node` was next."""
    history = client.threads.get_history(thread, limit=100)
    return next(state["checkpoint"] for state in history if state["next"] == [node])


def test_history_is_paged_filtered_and_bounded(host):
    app = host()
    alice = sdk(app)
    for number in range(4):
        run(alice, "counter", {}, metadata={"round": number})
    whole = alice.threads.get_history("t", limit=100)
    assert [state["metadata"]["step"] for state in whole] == list(range(10, -2, -1))
    assert [state["parent_checkpoint"] for state in whole[:-1]] == [
        state["checkpoint"] for state in whole[1:]
    ]
    assert alice.threads.get_history("t") == whole[:10]
    mark = whole[4]["checkpoint"]
    for form in (mark, mark["checkpoint_id"], {"configurable": mark}):
        assert alice.threads.get_history("t", limit=3, before=form) == whole[5:8]
    assert alice.threads.get_history("t", metadata={"round": 2}) == whole[3:6]
    assert (
        alice.threads.get_state("t", mark)
        == alice.threads.get_state("t", None, mark["checkpoint_id"])
        == whole[4]
    )
    assert alice.threads.get_state("t", select=["next", "values.count"]) == {
        "next": [],
        "values": {"count": 4},
    }
    assert app.client().get("/threads/t/history?limit=2").json() == whole[:2]
    with refused(422):
        alice.threads.get_history("t", limit=1001)

    run(alice, "trip", {"wish": "x" * 300_000}, "big")
    first = alice.threads.get_history("big")
    rest = alice.threads.get_history("big", before=first[-1]["checkpoint"])
    assert rest and len(first + rest) == 4


def test_an_unknown_checkpoint_is_404_and_changes_nothing(host):
    root = sdk(host(), operator=True)
    run(root, "counter", {})
    run(root, "counter", {}, "other")
    history = root.threads.get_history("t")
    for unknown in (UNKNOWN, "nonsense", root.threads.get_state("other")["checkpoint_id"]):
        for attempt in (
            lambda at: root.threads.get_state("t", checkpoint_id=at),
            lambda at: root.threads.get_history("t", before=at),
            lambda at: root.threads.update_state("t", {"count": 9}, checkpoint_id=at),
            lambda at: run(root, "counter", {}, checkpoint_id=at),
            lambda at: run(root, "counter", config={"configurable": {"checkpoint_id": at}}),
        ):
            with refused(404, "checkpoint_not_found"):
                attempt(unknown)
    assert root.threads.get_history("t") == history


def test_two_branches_from_one_point_are_both_readable(host):
    root = sdk(host(), operator=True)
    run(root, "trip", {"wish": "东京"})
    point, tips = before(root, "booker"), {"去东京": root.threads.get_state("t")["checkpoint"]}
    forks = {
        plan: root.threads.update_state("t", {"plan": plan}, as_node="planner", checkpoint=point)[
            "checkpoint"
        ]
        for plan in ("去大阪", "去京都")
    }
    for plan, fork in forks.items():
        assert root.threads.get_state("t", fork)["parent_checkpoint"] == point
        assert run(root, "trip", checkpoint=fork)["booked"] == [plan]
        tips[plan] = root.threads.get_state("t")["checkpoint"]
    for plan, tip in tips.items():
        assert root.threads.get_state("t", tip)["values"]["booked"] == [plan]
    assert run(root, "trip", checkpoint=point)["booked"] == ["去东京"]


def test_a_user_edits_an_earlier_message_by_running_from_its_checkpoint(app):
    alice = sdk(app)
    run(alice, "agent", says("one"))
    point = alice.threads.get_state("t")["checkpoint"]
    # Older clients name the head on every turn.
    run(alice, "agent", says("two", id="second"), checkpoint=point)
    assert app.db.row("SELECT rewound_at FROM threadkeep.threads") == {"rewound_at": None}
    old = alice.threads.get_state("t")
    run(alice, "agent", says("two, edited", id="second"), checkpoint=point)
    assert [each["content"] for each in app.client().history()][::2] == ["one", "two, edited"]
    assert alice.threads.get_state("t", old["checkpoint"])["values"] == old["values"]


def test_a_subgraph_has_its_own_state_history_and_forks(host):
    inner = graphs.trip.compile(interrupt_before=["booker"])
    outer = StateGraph(graphs.Trip).add_node("inner", inner).add_edge(START, "inner")
    root = sdk(host({"outer": outer}), operator=True)
    run(root, "outer", {"wish": "东京"})
    [task] = root.threads.get_state("t")["tasks"]
    state = root.threads.get_state("t", subgraphs=True)["tasks"][0]["state"]
    assert (state["values"]["plan"], state["next"]) == ("去东京", ["booker"])
    assert len(root.threads.get_history("t", checkpoint=task["checkpoint"])) == 3
    fork = root.threads.update_state(
        "t", {"plan": "去大阪"}, as_node="planner", checkpoint=state["checkpoint"]
    )
    assert run(root, "outer", checkpoint=fork["checkpoint"])["booked"] == ["去大阪"]


def test_a_state_change_takes_the_lease(host, steps):
    entered, leave = threading.Event(), threading.Event()

    def route(state):
        if state["count"] == 100:
            entered.set()
            leave.wait(60)
        return "__end__"

    app = host({"slow": graphs.chain(graphs.Count, graphs.add_one).add_conditional_edges("add_one", route)})
    root, held = sdk(app, operator=True), steps.hold(1)
    running = in_background(run, root, "ticker", {"total": 1, "url": steps.url}, "busy")
    held.wait_until_reached()
    for change in (
        lambda: root.threads.update_state("busy", {"ticks": 50}),
        lambda: root.threads.copy("busy"),
    ):
        with refused(409, "thread_busy"):
            change()
    held.release()
    assert running.result(60)["ticks"] == 1

    run(root, "slow", {})
    changing = in_background(root.threads.update_state, "t", {"count": 100})
    assert entered.wait(60)
    with refused(409, "thread_busy"):
        root.threads.update_state("t", {"count": 7})
    queued = root.runs.create("t", "slow", input={})
    app.work()
    assert root.runs.get("t", queued["run_id"])["status"] == "pending"
    leave.set()
    wait([changing], 60)
    app.work()
    assert root.threads.get_state("t")["values"] == {"count": 101}


def test_a_refused_update_leaves_the_thread_and_its_approval_as_they_were(host):
    root = sdk(host(), operator=True)
    run(root, "review", {})
    state = root.threads.get_state("t")
    for values, node in (({"answer": 1}, "nobody"), ("not an object", "ask")):
        with refused(422, "invalid_update"):
            root.threads.update_state("t", values, as_node=node)
    assert root.threads.get_state("t") == state
    assert resume(root, "review", "是")["published"]


def test_replay_fork_and_copy_across_an_approved_transfer_ask_again(app, model, payments):
    root, http = sdk(app, operator=True), app.client()
    run(root, "agent", says("Transfer 300 to 张三"))
    paused_copy = root.threads.copy("t")["thread_id"]
    resume(root, "agent", APPROVE)
    point, copy = before(root, "tools"), root.threads.copy("t")["thread_id"]
    assert root.threads.get_state(copy)["values"] == root.threads.get_state("t")["values"]
    assert app.db.rows("SELECT thread_id FROM threadkeep.threads WHERE unread_at IS NOT NULL") == [
        {"thread_id": "t"}
    ]

    def pending(thread):
        [card] = http.get("/approvals", params={"status": "pending", "thread_id": thread}).json()["approvals"]
        return card

    with refused(409, "stale_checkpoint"):
        resume(root, "agent", APPROVE, checkpoint=point)
    for thread in ("t", copy):
        assert "__interrupt__" in run(root, "agent", thread=thread, checkpoint=point)
        assert pending(thread)["already_ran"][0]["args"] == {"to": "张三", "amount": 300}

    call = root.threads.get_state("t", point)["values"]["messages"][-1]
    call["tool_calls"][0]["args"]["amount"] = 9999
    fork = root.threads.update_state("t", {"messages": [call]}, as_node="model", checkpoint=point)
    run(root, "agent", checkpoint=fork["checkpoint"])
    assert pending("t")["action"]["args"]["amount"] == 9999

    with refused(409, "nothing_pending"):
        resume(root, "agent", APPROVE, paused_copy)
    assert (
        run(root, "agent", says("Never mind"), paused_copy)["messages"][-1]["content"]
        == "You said: Never mind"
    )
    assert (payments.paid, model.refusals) == ([("张三", "300")], [])


def test_an_unguarded_once_asks_first_after_a_fork_or_a_copy(host):
    shipped = []

    def ship(state):
        once("ship", lambda: shipped.append(state["plan"]), key=state["plan"])

    root = sdk(host({"ship": graphs.chain(graphs.Trip, graphs.planner, ship)}), operator=True)
    run(root, "ship", {"wish": "东京"})
    copy = root.threads.copy("t")["thread_id"]
    assert "__interrupt__" in run(root, "ship", {"wish": "京都"}, copy)
    root.threads.update_state("t", {"plan": "去大阪"}, as_node="planner")
    assert "__interrupt__" in run(root, "ship")
    assert shipped == ["去东京"]
    resume(root, "ship", APPROVE)
    assert shipped == ["去东京", "去大阪"]


def test_a_branch_that_starts_after_langchains_batched_question_asks_again(serve, model):
    paid = []

    @tool
    def transfer(to: str, amount: int) -> str:
        """Pays."""
        paid.append(amount)
        return "paid"

    app = serve({"stock": agent(model, [transfer], HumanInTheLoopMiddleware({"transfer": True}))})
    root = sdk(app, operator=True)
    run(root, "stock", says("Transfer 5 to B"))
    resume(root, "stock", APPROVE)
    point, copy = before(root, "tools"), root.threads.copy("t")["thread_id"]
    for thread in ("t", copy):
        assert "__interrupt__" in run(root, "stock", thread=thread, checkpoint=point)
        resume(root, "stock", {"type": "reject"}, thread)
    message = root.threads.get_state("t", point)["values"]["messages"][-1]
    message["tool_calls"][0]["args"]["amount"] = 9999
    asker = "HumanInTheLoopMiddleware.after_model"
    fork = root.threads.update_state("t", {"messages": [message]}, as_node=asker, checkpoint=point)
    [card] = run(root, "stock", checkpoint=fork["checkpoint"])["__interrupt__"]
    assert (card["value"]["action_requests"][0]["args"]["amount"], paid) == (9999, [5])
    resume(root, "stock", APPROVE)

    run(root, "stock", says("Transfer 7 to B"))
    assert "__interrupt__" not in resume(root, "stock", APPROVE)
    assert paid == [5, 9999, 7]


def test_new_input_after_a_branch_asks_only_what_the_batched_middleware_asks(serve, model):
    @tool
    def transfer(to: str, amount: int) -> str:
        """Pays."""
        return "paid"

    large = {"allowed_decisions": ["approve"], "when": lambda call: call.tool_call["args"]["amount"] > 100}
    alice = sdk(serve({"stock": agent(model, [transfer], HumanInTheLoopMiddleware({"transfer": large}))}))
    run(alice, "stock", says("Transfer 500 to B"))
    resume(alice, "stock", APPROVE)
    run(alice, "stock", checkpoint=before(alice, "model"))
    assert run(alice, "stock", says("Transfer 5 to B"))["messages"][-1]["content"] == "Done: paid"

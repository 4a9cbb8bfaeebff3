import asyncio
import json
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pytest
import requests
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph

from tests.support.files import PNG
from tests.testing.shop import Order, chain
from threadkeep import ApprovalMiddleware, gate, once, read_file
from threadkeep.testing import KillsFailed, call
from threadkeep.testing.processes import KillableEngine

BODY = {"to": "Ada", "amount": 30}


def post(url):
    return httpx.post(url, json=BODY, verify=False).status_code


def failed_kills(threadkeep, scenario=None, **options):
    with pytest.raises(KillsFailed) as failure:
        threadkeep.kill_at_every_step(
            scenario or (lambda: threadkeep.user().run({"order": "A-1"})), **options
        )
    return failure.value


def test_a_bare_http_call_is_reported_with_the_kills_that_repeat_it(threadkeep, payments):
    def check(state): ...

    def charge(state):
        post(f"{payments.url}?token=secret")

    threadkeep.serve(chain(check, charge))
    paid = []

    def order():
        payments.log.clear()
        threadkeep.user().run({"order": "A-1"})
        paid.append(len(payments.log))

    failure = failed_kills(threadkeep, order)

    name = f"POST {payments.url} in `charge`"
    assert [(each.point, each.repeated) for each in failure.kills] == [
        ("as `check` starts", []),
        ("as `check` ends", []),
        ("as `charge` starts", []),
        (f"before {name}", []),
        (f"after {name}", [name]),
        ("as `charge` ends", [name]),
    ]
    assert paid == [1, 1, 1, 1, 1, 2, 2]
    assert f"2 of 6 kills went wrong.\nKilled after {name}:\n    made twice: {name}\n" in str(failure)


def test_the_same_call_inside_once_passes_and_asks_a_person_where_its_outcome_is_unknown(
    threadkeep, payments
):
    def charge(state):
        once("charge", lambda: post(payments.url), key=state["order"])

    def ship(state):
        gate("ship", {})

    threadkeep.serve(chain(charge, ship))
    boss, paid = threadkeep.user(operator=True), []

    def order():
        payments.log.clear()
        try:
            # Neither client may take the question about the outcome for the approval that it expects.
            boss.sdk.runs.wait("t", "agent", input={"order": "A-1"}, if_not_exists="create")
            [approval] = boss.http.get("/approvals").json()["approvals"]
            boss.http.post(f"/approvals/{approval['id']}", json={"decision": "approve"})
        finally:
            paid.append(len(payments.log))

    kills = threadkeep.kill_at_every_step(order)

    name = f"POST {payments.url} in `charge`"
    assert [each.point for each in kills if each.asked] == [f"before {name}", f"after {name}"]
    assert [each.point for each in kills[4:]] == [
        "as `ship` starts",
        "as `ship` stops",
        "as `ship` starts (time 2)",
        "as `ship` ends",
    ]
    assert paid == [1, 1, 0, 1, 1, 1, 1, 1, 1]


def test_the_requests_of_each_client_are_seen_once(threadkeep, payments):
    mocked = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200)))

    def blocking(state):
        requests.post(f"{payments.url}/requests", json=BODY)
        urllib.request.urlopen(f"{payments.url}/urllib", json.dumps(BODY).encode()).close()
        mocked.get("http://user:secret@127.0.0.1:0/mocked")
        with ThreadPoolExecutor() as pool:
            pool.submit(post, f"{payments.url}/thread").result()

    async def awaiting(state):
        async with httpx.AsyncClient(verify=False) as client:
            await client.post(f"{payments.url}/async", json=BODY)

    threadkeep.serve(chain(blocking, awaiting))

    assert threadkeep.user().run({}).status == "success"
    post(f"{payments.url}/by-the-test")

    assert [each.replace(payments.url, "") for each in threadkeep.calls] == [
        "POST /requests",
        "POST /urllib",
        "GET http://127.0.0.1:0/mocked",
        "POST /thread",
        "POST /async",
    ]


def test_a_recorded_function_is_reported_in_a_parallel_subgraph_though_its_arguments_change(threadkeep):
    @threadkeep.recorded
    async def notify(message_id): ...

    look_up = threadkeep.recorded(lambda order: None, "look_up")

    async def tell(state):
        await notify(uuid4().hex)

    def read(state):
        look_up(state["order"])

    builder = StateGraph(Order).add_node("mail", chain(tell)).add_node(read)
    threadkeep.serve(builder.add_edge(START, "mail").add_edge(START, "read"))

    failure = failed_kills(threadkeep, may_repeat=["look_up"])

    repeated = [name for each in failure.kills for name in each.repeated]
    assert repeated and all(
        name.startswith("notify('") and name.endswith("in `mail/tell`") for name in repeated
    )
    assert [each for each in failure.kills if each.error] == []


def test_an_idempotent_call_may_repeat_but_not_one_whose_key_changes(threadkeep):
    reserve, charge = (threadkeep.recorded(lambda: None, name) for name in ("reserve", "charge"))

    @task
    def pay(order):
        once("reserve", lambda: reserve(), key=order, idempotent=True)
        once("charge", lambda: charge(), key=uuid4().hex)

    @entrypoint()
    def checkout(given):
        pay(given["order"]).result()

    threadkeep.serve(checkout)

    failure = failed_kills(threadkeep)

    assert {name for each in failure.kills for name in each.repeated} == {"charge() in `checkout/pay`"}


def test_an_agent_gets_the_same_script_and_starting_state_after_each_kill(threadkeep):
    send = threadkeep.recorded(lambda amount: "Sent.", "send")

    @tool
    def transfer(amount: int) -> str:
        """Sends money."""
        return send(amount)

    threadkeep.serve(
        create_agent(threadkeep.model, [transfer], middleware=[ApprovalMiddleware(["transfer"])])
    )
    threadkeep.model.script("Hello.", call("transfer", amount=5), "Done.")
    ana = threadkeep.user()
    ana.ask("Hi")

    def scenario():
        ana.ask("Transfer 5")
        [mail] = threadkeep.mails
        assert mail.approve().answer == "Done."
        assert [each.text for each in ana.state()["messages"]] == [
            "Hi",
            "Hello.",
            "Transfer 5",
            "",
            "Sent.",
            "Done.",
        ]

    kills = threadkeep.kill_at_every_step(scenario)

    assert [each.point for each in kills if each.asked] == [
        "before send(5) in `tools`",
        "after send(5) in `tools`",
    ]
    assert sum("`model`" in each.point for each in kills) == 4
    assert (len(ana.state()["messages"]), threadkeep.mails, threadkeep.calls) == (2, [], [])


def test_a_scenario_that_fails_or_strays_or_does_nothing_does_not_pass(threadkeep):
    starts = []

    def count(state):
        starts.append(state)
        return {"outcome": len(starts)}

    threadkeep.serve(chain(count))
    threadkeep.recorded(print)
    ana = threadkeep.user()

    def counts_once():
        starts.clear()
        ana.run({})
        assert ana.state()["outcome"] == 1, "counted twice"

    with pytest.raises(AssertionError, match="ran no node"):
        threadkeep.kill_at_every_step(lambda: None)
    with pytest.warns(UserWarning, match="never calls the recorded `print`"):
        failed = str(failed_kills(threadkeep, counts_once))
        starts.clear()
        strayed = str(failed_kills(threadkeep, lambda: starts or ana.run({})))
    assert "Killed as `count` ends:\n    the scenario failed: AssertionError: counted twice" in failed
    assert "It never came here again" in strayed


def test_nothing_is_stored_or_sent_by_a_run_after_its_kill(threadkeep, monkeypatch):
    pay, undo = (threadkeep.recorded(lambda: None, name) for name in ("pay", "undo"))
    stored = """SELECT (SELECT count(*) FROM checkpoints) AS checkpoints,
        (SELECT count(*) FROM checkpoint_writes) AS writes, ARRAY(SELECT state FROM threadkeep.effects) AS effects,
        status, failures, deaths FROM threadkeep.runs"""
    at_kill, at_rescue, start = [], [], KillableEngine.start

    async def charge(state):
        try:
            await asyncio.to_thread(once, "pay", lambda: pay(), key="A-1")
        except BaseException as error:
            if type(error).__name__ != "GraphInterrupt":
                undo()
            raise

    def start_and_look(engine, claim, **options):
        dies_at = engine.dies_at

        def look(process, place):
            if dies := dies_at(process, place):
                at_kill.append(engine.db.row(stored))
            return dies

        if claim.rescued:
            at_rescue.append(engine.db.row(stored))
        with monkeypatch.context() as patch:
            patch.setattr(engine, "dies_at", look)
            return start(engine, claim, **options)

    monkeypatch.setattr(KillableEngine, "start", start_and_look)
    threadkeep.serve(chain(charge))

    with pytest.warns(UserWarning, match="undo"):
        threadkeep.kill_at_every_step(lambda: threadkeep.user().run({}))

    assert [each["effects"] for each in at_kill] == [[], ["started"], ["started"], ["done"]]
    assert at_rescue == [{**each, "deaths": 1} for each in at_kill]


def test_a_file_is_there_again_for_each_kill(threadkeep):
    def measure(state):
        return {"size": len(read_file(state["file_id"]).data)}

    threadkeep.serve(StateGraph(dict).add_node(measure).add_edge(START, "measure"))
    ana = threadkeep.user("ana")
    file = ana.upload(PNG, "image/png")

    def scenario():
        ana.run({"file_id": file})
        assert ana.state() == {"size": len(PNG)}
        ana.http.delete("/threads/test").raise_for_status()

    assert len(threadkeep.kill_at_every_step(scenario)) == 2

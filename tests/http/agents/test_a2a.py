"""/a2a, with the official client in both versions of the protocol."""

import asyncio
import json
from datetime import datetime
from types import SimpleNamespace
from uuid import uuid4

import pytest
from a2a.compat.v0_3.types import AgentCard as LegacyCard
from a2a.utils import errors
from mangum import Mangum

from tests.http.agents.graphs import GRAPHS
from tests.support.agents import A2a, answer_of, state_of
from tests.support.gateway import http_event
from tests.support.graphs import chain, says
from tests.support.loopback import Hold
from tests.support.model import hold, say
from tests.support.sdk import sdk
from tests.support.tokens import auth
from tests.support.waiting import eventually, in_background
from threadkeep import once
from threadkeep.http.agents import calling_agent
from threadkeep.service.assistants import of_graph

both_versions = pytest.mark.parametrize("version", ["1.0", "0.3"])
ROOM = 20_000
CARD = "/.well-known/agent-card.json"


def texts(task):
    return [message["parts"][0].get("text") for message in task.get("history", [])]


def kinds(events):
    return [next(iter(each)) for each in events]


@both_versions
def test_a_context_is_a_thread_and_each_message_a_task(serve, version):
    app = serve(GRAPHS)
    agent = A2a(app, "chat", version=version)
    first = agent.send("你好", "again", message_id="m-1")
    assert (state_of(first), answer_of(first)) == ("COMPLETED", "You said: 你好\n\nagain")
    second = agent.send("two", context_id=first["contextId"])
    assert texts(second) == ["你好\n\nagain", answer_of(first), "two", "You said: two"]
    assert [each["taskId"] for each in second["history"]] == [first["id"]] * 2 + [second["id"]] * 2
    assert agent.get(first) == first and texts(agent.get(second, history_length=1)) == ["You said: two"]
    stored = app.client().history(first["contextId"])
    assert (stored[0]["id"], [each["content"] for each in stored]) == ("m-1", texts(second))
    named = agent.send("hi", context_id="order:17")
    assert agent.get(named)["contextId"] == "order:17"


def test_data_parts_are_fields_of_the_input(serve, db):
    app = serve(GRAPHS)
    volume, notes, shout, broken = (A2a(app, name) for name in ("volume", "notes", "shout", "broken"))
    for refused in ("hi", {"width": 3}, {"box": {"side": "wide"}}):
        with pytest.raises(errors.InvalidParamsError, match="box"):
            volume.send(refused)
    assert db.rows("SELECT FROM threadkeep.runs") == []
    small = volume.send({"box": {"side": 2}}, context_id="v")
    assert answer_of(volume.send({"box": {"side": 3}}, context_id="v")) == {"volume": 27}
    assert answer_of(volume.get(small)) == {"volume": 8}
    db.rows("DELETE FROM checkpoints")
    assert "cannot be read" in answer_of(volume.get(small))
    assert answer_of(shout.send({"input": "hi"})) == "HI"
    assert answer_of(A2a(app, "volume", version="0.3").send({"box": {"side": 1}})) == {"volume": 1}

    mixed = notes.send("Look", {"topic": "tea", "order": "A-1"}, context_id="n")
    assert answer_of(mixed) == 'You said: Look\n\n{"order":"A-1"}'
    assert mixed["history"][0]["parts"][1] == {"data": {"topic": "tea"}}
    # The thread's last message is the answer to the task before.
    assert answer_of(notes.send({"topic": "jam"}, context_id="n")) == {"topic": "jam"}
    with pytest.raises(errors.InvalidParamsError, match=r"input\.topic"):
        notes.send({"topic": ["jam"]}, context_id="n")
    with pytest.raises(errors.InvalidParamsError, match="another agent"):
        volume.send({"box": {"side": 2}}, context_id="n")

    failed = broken.send("hi")
    assert state_of(failed) == "FAILED"
    assert failed["status"]["message"]["parts"][1]["data"]["error"]["type"] == "ValueError"


@both_versions
def test_a_stream_shows_the_text_while_it_is_written(app, model, version):
    midway = Hold()
    model.script(say("One two three four", midway=midway))
    events = A2a(app, version=version).stream(
        "hi", on_event=lambda event: "statusUpdate" in event and midway.release()
    )
    opening, first, *_, artifact, last = events
    assert texts(opening["task"]) == ["hi"] and state_of(first["statusUpdate"]) == "WORKING"
    draft = first["statusUpdate"]["status"]["message"]["parts"][0]["text"]
    assert "One two three four".startswith(draft) and "four" not in draft
    assert artifact["artifactUpdate"]["artifact"]["parts"] == [{"text": "One two three four"}]
    assert state_of(last["statusUpdate"]) == "COMPLETED"


@both_versions
def test_a_task_that_outlasts_the_gateway_goes_on(serve, buffered, model, version):
    agent = A2a(serve(wait_seconds=0.2, worker=True), version=version)
    model.script(held := hold())
    task = agent.send("hi", message_id="m")
    assert state_of(task) == state_of(agent.get(task)) == "WORKING"
    for events in (agent.stream("hi", message_id="m"), agent.subscribe(task)):
        assert (kinds(events), events[0]["task"]["id"]) == (["task", "statusUpdate"], task["id"])
        assert state_of(events[-1]["statusUpdate"]) == "WORKING"
    held.release()
    eventually(lambda: state_of(agent.get(task)) == "COMPLETED")
    assert answer_of(agent.get(task)) == "You said: hi" and len(model.requests) == 1
    with pytest.raises(errors.UnsupportedOperationError, match="Get it instead"):
        agent.subscribe(task)


def test_a_task_is_left_to_the_worker_and_can_be_subscribed_to_or_cancelled(app, model):
    agent = A2a(app)
    waiting, dropped = agent.send("one", polling=True), agent.send("two", polling=True)
    assert (state_of(waiting), state_of(agent.cancel(dropped)), model.requests) == (
        "SUBMITTED",
        "CANCELED",
        [],
    )
    events = agent.subscribe(waiting)
    assert kinds(events) == ["task", "artifactUpdate", "statusUpdate"]

    model.script(held := hold())
    running = agent.send("three", polling=True)
    working = in_background(app.work)
    held.wait_until_reached()
    assert state_of(agent.cancel(running)) == "CANCELED"
    held.release()
    working.result()
    for ended in (waiting, running):
        with pytest.raises(errors.TaskNotCancelableError):
            agent.cancel(ended)
    assert [each.last_user for each in model.requests] == ["one", "three"]


def test_a_message_that_is_sent_again_pays_once(serve):
    paid = []

    def pay(state):
        return says(once("pay", lambda: paid.append(1) or "receipt", key=str(uuid4())))

    app = serve({"pay": chain(pay)})
    agent = A2a(app, "pay")
    task, twin = (
        each.result() for each in [in_background(agent.send, "go", message_id="m") for _ in range(2)]
    )
    assert task == twin == A2a(app, "pay", version="0.3").send("go", message_id="m")
    assert agent.send("go", message_id="m", context_id=task["contextId"], task_id=task["id"]) == task
    for text, context in (("other", ""), ("go", "elsewhere")):
        with pytest.raises(errors.InvalidParamsError, match="already used"):
            agent.send(text, message_id="m", context_id=context)
    opening, artifact, last = agent.stream("go", message_id="m")
    assert (state_of(opening["task"]), state_of(last["statusUpdate"])) == ("WORKING", "COMPLETED")
    assert [artifact["artifactUpdate"]["artifact"]] == task["artifacts"] and paid == [1]
    keyed = A2a(app, "pay", headers={**auth("alice"), "Idempotency-Key": "k"})
    assert keyed.send("go")["id"] == keyed.send("go")["id"] and paid == [1, 1]


def test_tasks_are_listed_newest_first_and_only_their_assistants(serve):
    app = serve(GRAPHS)
    agent = A2a(app, "chat")
    made = [agent.send(text, context_id=context) for text, context in (("1", "a"), ("2", "b"), ("3", "a"))]
    other = A2a(app, "broken").send("hi", context_id="c")
    own_turn = app.client().ask("Not an agent's", "a", graph="chat")

    def ids(page):
        return [[each["id"] for each in made].index(task["id"]) for task in page.get("tasks", [])]

    first = agent.list(page_size=2)
    rest = agent.list(page_size=2, page_token=first["nextPageToken"], include_artifacts=True)
    assert (ids(first), first["totalSize"], ids(rest), rest.get("nextPageToken")) == ([2, 1], 3, [0], None)
    assert rest["tasks"] == [made[0]] and "artifacts" not in first["tasks"][0]
    assert ids(agent.list(context_id="a")) == [2, 0] and ids(agent.list(status="TASK_STATE_FAILED")) == []
    assert ids(agent.list(status_timestamp_after=datetime.fromisoformat(made[1]["status"]["timestamp"]))) == [
        2,
        1,
    ]
    assert A2a(app, "broken").list(status="TASK_STATE_FAILED")["tasks"] == [other]
    for foreign in (other, {"id": own_turn["run_id"]}):
        with pytest.raises(errors.TaskNotFoundError):
            agent.get(foreign)


def test_bad_requests_get_the_protocols_errors_and_start_nothing(serve, db):
    http = serve(GRAPHS, runs_per_minute=1).client()
    hello = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}

    def post(method, path="chat", headers=None, **params):
        body = {"jsonrpc": "2.0", "id": 0, "method": method, "params": params}
        return http.post(f"/a2a/{path}", json=body, headers=headers)

    def error(*arguments, **params):
        reply = post(*arguments, **params)
        assert (reply.status_code, reply.json()["id"]) == (200, 0)
        return reply.json()["error"]["code"]

    assert http.post("/a2a/chat", content="{").json()["error"]["code"] == -32700
    assert http.post("/a2a/chat", json={"method": "GetTask"}).json()["error"]["code"] == -32600
    assert (error("Dance"), error("GetTask", id="x:y"), error("GetTask")) == (-32601, -32001, -32602)
    assert error("SendMessage", "nobody", message=hello) == -32602
    assert error("SendMessage", headers={"A2A-Version": "2.0"}, message=hello) == -32009
    assert error("CreateTaskPushNotificationConfig") == error("tasks/pushNotificationConfig/set") == -32003
    assert (
        error("SendMessage", message=hello, configuration={"taskPushNotificationConfig": {"url": "x"}})
        == -32003
    )
    assert error("SendMessage", message=hello, context={"api_key": "abc"}) == -32602
    for wrong in ({"pageToken": "x"}, {"status": "asleep"}, {"pageSize": 0}, {"historyLength": -1}):
        assert error("ListTasks", **wrong) == -32602
    for change, code in [
        ({"role": "ROLE_AGENT"}, -32602),
        ({"messageId": ""}, -32602),
        ({"contextId": "a/b"}, -32602),
        ({"parts": []}, -32602),
        ({"parts": [{}]}, -32602),
        ({"parts": [{"text": " "}]}, -32602),
        ({"parts": [{"text": "a"}, {"data": {"messages": "b"}}]}, -32602),
        ({"parts": [{"raw": "aGk=", "mediaType": "image/png"}]}, -32005),
        ({"taskId": "unknown"}, -32001),
    ]:
        assert error("SendStreamingMessage", message={**hello, **change}) == code, change
    assert db.rows("SELECT FROM threadkeep.runs") == []

    numbers = iter(range(10))
    limited = eventually(
        lambda: (
            (reply := post("SendMessage", message={**hello, "messageId": f"\0{next(numbers)}"})).is_error
            and reply
        )
    )
    assert (limited.status_code, limited.json()["error"]["data"][0]["reason"]) == (429, "RATE_LIMITED")
    assert limited.headers["retry-after"]


def test_history_and_then_the_result_give_way_to_lambdas_limit(serve, buffered, monkeypatch):
    monkeypatch.setattr(calling_agent, "ROOM", ROOM)

    def write(state):
        return says("x" * int(state["messages"][-1].text))

    agent = A2a(serve({"write": chain(write)}), "write")
    large = agent.send(str(ROOM // 2))
    assert len(answer_of(large)) == ROOM // 2 and "history" not in large
    too_large = agent.send(str(ROOM))
    assert state_of(too_large) == "COMPLETED" and too_large["contextId"] in answer_of(too_large)


def test_the_card_describes_its_assistant_to_both_versions(serve):
    app = serve(GRAPHS)
    http = app.client()
    desk = sdk(app, operator=True).assistants.create("volume", name="Boxes", description="Measures a box")
    path = f"/a2a/{desk['assistant_id']}"
    card = http.get(path + CARD).json()
    assert card == http.get(f"{path}/.well-known/agent.json").json()
    assert card == http.get(CARD, params={"assistant_id": desk["assistant_id"]}).json()
    legacy = LegacyCard.model_validate(card)
    assert (legacy.name, legacy.description, legacy.url) == ("Boxes", "Measures a box", app.url + path)
    assert (
        legacy.default_input_modes == ["application/json"] and legacy.security_schemes["bearer"].root.scheme
    )
    assert http.get(CARD).json()["name"] == "chat"
    assert (http.get(f"/a2a/nobody{CARD}").status_code, app.client(None).get(CARD).status_code) == (404, 401)


def test_the_cards_address_is_one_that_reaches_the_api_through_the_gateway(serve):
    def address(public_url, stage=""):
        event = http_event("GET", stage + CARD, headers={**auth("alice"), "Host": "gateway.test"})
        event["headers"]["x-forwarded-proto"] = "https"
        event["requestContext"]["stage"] = stage[1:] or "$default"
        api = serve(GRAPHS, public_url=public_url).api

        def invoke():
            with asyncio.Runner() as runner:
                runner.get_loop()
                return Mangum(api, lifespan="off", api_gateway_base_path=stage or "/")(
                    event, SimpleNamespace()
                )

        card = json.loads(in_background(invoke).result()["body"])
        return card["supportedInterfaces"][0]["url"].removesuffix(f"/a2a/{of_graph('chat').assistant_id}")

    assert address("") == "https://gateway.test"
    assert address("https://gateway.test", "/prod") == "https://gateway.test/prod"
    assert address("https://shop.test/agents/", "/prod") == "https://shop.test/agents"

"""A cancelled stream keeps the text that its user has seen."""

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState

from tests.http.protocol.graphs import chain
from tests.support.indexed import assert_job_agrees, texts
from tests.support.loopback import Hold
from tests.support.model import say
from tests.support.sdk import run, says, sdk, stream
from tests.support.waiting import eventually

STORY = "Once upon a time, far away"


@pytest.fixture
def writer(serve, model):
    """Routes with a model, drafts with a model, and then sends. `sent` lists what went out."""
    llm, sent = ChatOpenAI(model="m", base_url=model.url, api_key="none"), []

    async def route(state):
        await llm.ainvoke("route")

    async def draft(state):
        await GenericFakeChatModel(messages=iter(["low risk"]), tags=["nostream"]).ainvoke("classify")
        return {"messages": [await llm.ainvoke(state["messages"])]}

    def send(state):
        sent.append(state["messages"][-1].text)

    app = serve({"agent": chain(MessagesState, route, draft, send)})
    app.sent = sent
    model.script("letters")
    return app


def text_of(part):
    if part.event == "events":
        return part.data["event"] == "on_chat_model_stream" and part.data["data"]["chunk"]["content"]
    return part.event in ("messages", "messages/partial") and part.data[0]["content"]


def cancel_midway(app, model, mode="messages-tuple", action="interrupt", before=None):
    """Returns the text that was seen."""
    model.script(say(STORY, midway=Hold()))
    alice, parts = sdk(app), stream(sdk(app), "agent", says("Tell"), stream_mode=mode)
    run_id = next(parts).data["run_id"]
    seen = next(text for part in parts if (text := text_of(part)) and STORY.startswith(text))
    if before:
        before()
    alice.runs.cancel("t", run_id, wait=True, action=action)
    return seen


def summary(messages):
    return [(each["content"], each["response_metadata"].get("cut_off", False)) for each in messages]


@pytest.mark.parametrize("mode", ["messages-tuple", "messages", "events", ["events", "messages-tuple"]])
def test_the_text_is_kept_and_no_later_node_runs_on_it(writer, model, mode):
    seen, alice = cancel_midway(writer, model, mode), sdk(writer)
    state = alice.threads.get_state("t")
    assert summary(state["values"]["messages"]) == [("Tell", False), (seen, True)]
    assert (state["next"], writer.sent) == (["draft"], [])
    assert alice.threads.get("t")["values"] == alice.threads.get_history("t")[0]["values"] == state["values"]


def test_the_shipped_agent_remembers_it_once_when_a_client_sends_it_back(app, model):
    seen, alice = cancel_midway(app, model), sdk(app)
    assert [(each["content"], each["cut_off"]) for each in app.client().history()] == [
        ("Tell", False),
        (seen, True),
    ]
    assert texts(app) == ["Tell", seen]
    assert_job_agrees(app)
    earlier = alice.threads.get_state("t")["values"]["messages"]
    values = run(alice, "agent", {"messages": [*earlier, {"role": "user", "content": "Go on"}]})
    expected = [("Tell", False), (seen, True), ("Go on", False), ("You said: Go on", False)]
    assert summary(values["messages"]) == expected
    assert [(each["content"], each["cut_off"]) for each in app.client().history()] == expected
    assert [each["content"] for each in model.requests[-1].messages[-3:]] == ["Tell", seen, "Go on"]
    assert texts(app) == [text for text, _ in expected]


def test_it_stays_when_the_next_message_is_edited(app, model):
    seen, alice = cancel_midway(app, model), sdk(app)
    run(alice, "agent", says("Typo"))
    before = next(each for each in alice.threads.get_history("t") if each["metadata"]["source"] == "input")
    values = run(alice, "agent", says("Fixed"), checkpoint=before["checkpoint"])
    assert summary(values["messages"])[:3] == [("Tell", False), (seen, True), ("Fixed", False)]


def test_a_run_with_no_input_does_the_step_again_in_its_place(writer, model):
    cancel_midway(writer, model)
    assert summary(run(sdk(writer), "agent")["messages"]) == [("Tell", False), ("You said: Tell", False)]
    assert writer.sent == ["You said: Tell"]


def test_an_update_of_the_messages_keeps_it(writer, model):
    seen, root = cancel_midway(writer, model), sdk(writer, operator=True)
    root.threads.update_state("t", says("Note"), as_node="send")
    messages = root.threads.get_state("t")["values"]["messages"]
    assert summary(messages) == [("Tell", False), (seen, True), ("Note", False)]


def test_it_is_kept_though_the_process_that_streamed_it_has_died(writer, model):
    def lose_the_lease():
        writer.db.rows(
            "WITH asked AS (UPDATE threadkeep.runs SET cancel = 'interrupt') "
            "UPDATE threadkeep.threads SET lease_token = gen_random_uuid(), lease_until = now() + interval '1 s'"
        )

    seen = cancel_midway(writer, model, before=lose_the_lease)
    assert summary(sdk(writer).threads.get_state("t")["values"]["messages"])[-1] == (seen, True)


def test_a_message_that_interrupts_the_run_follows_the_text(app, model):
    model.script(say(STORY, midway=Hold()))
    parts = stream(sdk(app), "agent", says("Tell"), stream_mode="messages-tuple")
    seen = next(text for part in parts if (text := text_of(part)))
    values = run(sdk(app), "agent", says("Stop"), multitask_strategy="interrupt")
    assert summary(values["messages"])[:3] == [("Tell", False), (seen, True), ("Stop", False)]


def test_a_rollback_keeps_nothing(app, model):
    run(sdk(app), "agent", says("Hi"))
    cancel_midway(app, model, action="rollback")
    eventually(lambda: [each["content"] for each in app.client().history()] == ["Hi", "You said: Hi"])


def test_the_text_stays_on_an_old_branch_and_through_an_overwrite_of_other_keys(writer, model):
    seen, admin = cancel_midway(writer, model), writer.client(operator=True)
    stopped = admin.get("/threads/t/state").json()
    admin.post("/threads/t/state", json={"values": {}, "overwrite": True}).raise_for_status()
    assert admin.get("/threads/t/state").json()["values"] == stopped["values"]
    old = admin.get("/chat/history", params={"thread_id": "t", "checkpoint_id": stopped["checkpoint_id"]})
    assert [(each["content"], each["cut_off"]) for each in old.json()["messages"]] == [
        ("Tell", False),
        (seen, True),
    ]

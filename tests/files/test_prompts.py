"""What models and graph code get of a file, in graphs that know nothing of Threadkeep's references."""

import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import convert_to_openai_messages, trim_messages
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_openai import ChatOpenAI
from langgraph.graph import MessagesState
from langgraph.types import interrupt
from openai import AsyncOpenAI, BadRequestError, OpenAI

from tests.support.conversations import findings, readings, run_task
from tests.support.files import OTHER_PNG, PDF, PNG, holds, message, png
from tests.support.graphs import chain, says
from tests.support.model import call, http_error
from tests.support.native.claude import Anthropic, Bedrock
from tests.support.native.gemini import Gemini
from threadkeep import aread_file, file_ids, inline_files, read_file
from threadkeep.errors import NotFound

_TABLES = (
    "SELECT format('%%I.%%I', schemaname, tablename) AS name FROM pg_tables WHERE schemaname !~ '^(pg_|info)'"
)


def own_model(model, **options):
    return ChatOpenAI(model="any", base_url=model.url, api_key="none", max_retries=0, **options)


def asks(llm):
    def answer(state: MessagesState):
        return {"messages": [llm.invoke(state["messages"])]}

    return answer


@pytest.mark.parametrize("kind", [Anthropic, Bedrock, Gemini])
def test_a_graphs_own_client_of_each_provider_gets_the_photo_and_the_pdfs(serve, folder, kind):
    with kind() as provider, mock.patch.dict(os.environ, provider.environment):
        llm = init_chat_model(provider.model, max_retries=0, **provider.options)
        alice = serve({"g": chain(asks(llm))}, **folder.settings).client()
        pdfs = [alice.upload(each, "application/pdf", filename="发票.pdf") for each in (PDF, PDF + b"\n\n")]
        turn = alice.ask("Compare", files=[alice.upload(PNG), *pdfs])
        assert (turn["answer"], provider.refusals) == ("You said: Compare", [])
        assert all(holds(provider.prompts[0].body, each) for each in (PNG, PDF, PDF + b"\n\n"))


@pytest.mark.parametrize("responses", [False, True])
def test_create_agent_sees_the_files_after_a_pause_in_another_engine_and_nothing_stores_them(
    serve, folder, model, db, responses
):
    def measure(file_id: str):
        """Measures a file."""
        interrupt("May I?")
        file = read_file(file_id)
        return f"{file.filename} {file.content_type} {file.data == PDF}"

    def deployment():
        agent = create_agent(own_model(model, use_responses_api=responses), [measure])
        return serve({"g": agent}, **folder.settings).client()

    alice = deployment()
    photo, pdf = alice.upload(PNG), alice.upload(PDF, "application/pdf", filename="a.pdf")
    model.script(call("measure", file_id=pdf))
    modes = ["values", "updates", "messages-tuple", "events", "debug"]
    body = {"assistant_id": "g", "input": {"messages": [message(photo, pdf)]}, "stream_mode": modes}
    streamed = alice.post("/threads/t/runs/stream", json={**body, "if_not_exists": "create"}).text
    assert pdf in model.requests[0].text and "on_chat_model_start" in streamed

    alice = deployment()
    turn = alice.decide(alice.get("/approvals").json(), "respond", value="yes")
    assert turn["answer"] == "Done: a.pdf application/pdf True"
    assert [(holds(each, PNG), holds(each, PDF)) for each in model.requests] == [(True, True)] * 2
    assert '"filename": "a.pdf"' in json.dumps(model.requests[-1])
    rows = str([db.rows(f"SELECT * FROM {table['name']}") for table in db.rows(_TABLES)]) + streamed
    assert photo in rows
    for sign in (base64.b64encode(PNG)[:40].decode(), "IHDR", "file-folder"):
        assert sign not in rows


def test_a_reference_that_graph_code_makes_resolves_only_for_the_files_owner(serve, folder, model):
    llm = own_model(model)

    async def look(state: MessagesState):
        wanted = state["messages"][-1].content
        await llm.ainvoke([message(wanted)])
        try:
            return says(len((await aread_file(wanted)).data))
        except NotFound as error:
            return says(error.code)

    app = serve({"g": chain(look)}, **folder.settings)
    alice, bob = app.client(), app.client("bob")
    file = alice.upload(PNG, filename="private.png")
    assert alice.ask(file)["answer"] == str(len(PNG)) and holds(model.requests[-1], PNG)
    assert bob.ask(file)["answer"] == bob.ask("nonsense")["answer"] == "file_not_found"
    assert not holds(model.requests[1], PNG) and "private" not in model.requests[1].text
    alice.delete("/threads/t")
    assert alice.get(f"/files/{file}").status_code == 404


def test_a_file_can_answer_a_question_and_a_bad_one_leaves_it_open(serve, folder):
    def claim(state: MessagesState):
        [file_id] = file_ids(interrupt("Show the receipt"))
        return says(read_file(file_id).data == PNG)

    alice = serve({"g": chain(claim)}, **folder.settings).client()
    paused = alice.ask("Refund me")
    answer = {"decision": "respond", "value": {"file_id": alice.upload(b"<html>")}}
    assert (
        alice.post(f"/approvals/{paused['approvals'][0]['id']}", json=answer).json()["code"] == "invalid_file"
    )
    assert alice.decide(paused, "respond", value={"file_id": alice.upload(PNG)})["answer"] == "True"


def test_a_thread_goes_on_without_a_file_that_storage_has_lost_or_a_deployment_cannot_reach(
    serve, folder, model, tmp_path
):
    alice = serve(**folder.settings).client()
    file = alice.upload(PNG)
    alice.ask("Look", files=[file])
    (tmp_path / "files" / file).unlink()
    for client in (alice, serve().client()):
        assert client.ask("Go on")["status"] == "success"
        assert "no longer available" in model.requests[-1].text


def test_a_file_that_the_model_refuses_fails_one_turn_and_can_be_sent_again(serve, folder, model):
    alice = serve({"g": chain(asks(own_model(model)))}, **folder.settings).client()
    good, bad = alice.upload(PNG), alice.upload(OTHER_PNG)
    alice.ask("One", files=[good])
    model.script(http_error(401), http_error(400, "Could not process image"))
    for turn in (alice.ask("Two", files=[bad]), alice.ask("The key is mended")):
        assert turn["error"]["code"] == "model_refused" and holds(model.requests[-1], OTHER_PNG)

    assert alice.ask("Three")["status"] == "success"
    assert (holds(model.requests[-1], PNG), holds(model.requests[-1], OTHER_PNG)) == (True, False)
    alice.ask("Four", files=[bad])
    alice.ask("Five")
    assert json.dumps(model.requests[-1]).count(base64.b64encode(OTHER_PNG).decode()) == 1


@pytest.mark.parametrize("client", ["langchain", "openai", "async openai"])
def test_a_refused_file_is_left_out_later_though_the_node_catches_the_error(serve, folder, model, client):
    options = {"base_url": model.url, "api_key": "none", "max_retries": 0}

    def answer(state: MessagesState):
        try:
            if client == "langchain":
                own_model(model).invoke(state["messages"])
            else:
                with inline_files(state["messages"]) as messages, OpenAI(**options) as api:
                    api.chat.completions.create(model="any", messages=convert_to_openai_messages(messages))
        except BadRequestError:
            return says("Sorry")
        return says("Fine")

    async def aanswer(state: MessagesState):
        try:
            async with inline_files(state["messages"]) as messages, AsyncOpenAI(**options) as api:
                await api.chat.completions.create(model="any", messages=convert_to_openai_messages(messages))
        except BadRequestError:
            return says("Sorry")
        return says("Fine")

    alice = serve({"g": chain(aanswer if "async" in client else answer)}, **folder.settings).client()
    model.rule = lambda request: http_error(400) if holds(request, PDF) else None
    asked = ([alice.upload(PNG)], [alice.upload(PDF, "application/pdf")], [])
    assert [alice.ask("Look", files=each)["answer"] for each in asked] == ["Fine", "Sorry", "Fine"]
    assert holds(model.requests[-1], PNG) and "was refused" in model.requests[-1].text


def test_the_refusal_of_another_request_costs_no_file(serve, folder, model):
    def title(state: MessagesState):
        own_model(model).invoke("Give this a title")

    alice = serve({"g": chain(asks(own_model(model)), title)}, **folder.settings).client()
    model.script("Seen.", http_error(400))
    assert alice.ask("Look", files=[alice.upload(PNG)])["error"]["code"] == "model_refused"
    alice.ask("Again")
    assert holds(model.requests[-2], PNG)


def test_a_file_that_a_fallback_model_reads_stays(serve, folder, model):
    llm = own_model(model).with_fallbacks([own_model(model)])
    alice = serve({"g": chain(asks(llm))}, **folder.settings).client()
    model.script(http_error(400), "Seen.", http_error(400), "Seen.")
    alice.ask("Look", files=[alice.upload(PNG)])
    alice.ask("Again")
    assert [holds(each, PNG) for each in model.requests] == [True] * 4


def test_an_old_message_sent_by_itself_does_not_bring_its_refused_file_back(serve, folder, model):
    def recap(state: MessagesState):
        return {"messages": [own_model(model).invoke(state["messages"][:1])]}

    alice = serve({"g": chain(recap)}, **folder.settings).client()
    model.rule = lambda request: http_error(400) if holds(request, PNG) else None
    assert alice.ask("Look", files=[alice.upload(PNG)])["status"] == "error"
    assert alice.ask("Go on")["status"] == "success"


def test_a_providers_token_counter_gets_a_note_for_a_reference_of_any_form(serve, folder, model):
    claude = ChatAnthropic(model="claude-sonnet-4-5", base_url=model.url, api_key="none")

    def answer(state: MessagesState):
        kept = trim_messages(state["messages"], max_tokens=100, token_counter=claude)
        return {"messages": [own_model(model).invoke(kept)]}

    alice = serve({"g": chain(answer)}, **folder.settings).client()
    file = alice.upload(PNG)
    content = [
        {"type": "file", "file_id": file},
        {"type": "file", "file": {"file_id": file}},
        {"type": "file", "source_type": "id", "id": file},
        {"type": "document", "source": {"type": "file", "file_id": file}},
    ]
    body = {"assistant_id": "g", "input": {"messages": [{"role": "user", "content": content}]}}
    with mock.patch("anthropic.resources.messages.Messages.count_tokens") as count:
        count.return_value.input_tokens = 5
        alice.post("/runs/wait", json=body)
    counted = count.call_args.kwargs["messages"][0]["content"]
    assert [(each["type"], file in each["text"]) for each in counted] == [("text", True)] * 4
    assert holds(model.requests[-1], PNG) and "file_id" not in json.dumps(model.requests[-1])


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, ContextThreadPoolExecutor])
def test_a_thread_with_no_run_context_gets_a_note(serve, folder, model, pool):
    def answer(state: MessagesState):
        with pool() as threads:
            return threads.submit(asks(own_model(model)), state).result()

    alice = serve({"g": chain(answer)}, **folder.settings).client()
    assert alice.ask("Look", files=[file := alice.upload(PNG)])["status"] == "success"
    [request] = model.requests
    assert file in request.text and "file_id" not in json.dumps(request)
    assert holds(request, PNG) == (pool is ContextThreadPoolExecutor)


def test_a_model_that_reads_only_text_is_told_of_the_file(serve, folder, model):
    llm = own_model(model, profile={"image_inputs": False})
    alice = serve({"g": chain(asks(llm))}, **folder.settings).client()
    file = alice.upload(PNG)
    assert f"id {file}. It is left out" in alice.ask("Look", files=[file])["answer"]
    assert not holds(model.requests[-1], PNG)


def test_the_oldest_files_make_room_in_a_request(serve, folder, model):
    alice = serve({"g": chain(asks(own_model(model)))}, **folder.settings).client()
    pdfs = [PDF + bytes([number]) * 3 for number in range(6)]
    for some in (pdfs[:1], pdfs[1:]):
        alice.ask("Read", files=[alice.upload(each, "application/pdf") for each in some])
    assert [holds(model.requests[-1], each) for each in pdfs] == [False, *[True] * 5]


def test_the_shipped_agent_cuts_words_and_not_files_and_summaries_and_memories_get_only_words(
    serve, folder, model
):
    app = serve(**folder.settings, context_tokens=2000, memory_idle_seconds=0)
    alice = app.client()
    photos = [png(number, 0, 0, width=2, height=2) for number in range(3)]
    model.script("Seen.")
    alice.ask("long " * 3000, files=[alice.upload(photos[0], filename="first.png")])
    assert holds(model.requests[-1], photos[0]) and "cut to fit" in model.requests[-1].text

    model.script("They showed a photo.", "Seen.")
    alice.ask("", files=[alice.upload(each) for each in photos[1:]])
    summarised, asked = model.requests[-2:]
    assert "first.png" in summarised.text and "image_url" not in json.dumps(summarised)
    assert [holds(asked, each) for each in photos] == [False, True, True]
    assert [len(each.get("files", [])) for each in alice.history()] == [1, 0, 2, 0]

    before = len(model.requests)
    model.script(*[findings()] * 5)
    assert run_task(app) == 1 and readings(model)
    assert "image_url" not in json.dumps(model.requests[before:])

"""What a provider needs back is sent back, and nobody else is shown it."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage

from tests.support.conversations import findings, run_task
from tests.support.model import NO_ID, call, calls, say
from tests.support.providers import DeepSeek, Gemini
from threadkeep.agent.transfer import transfer_tool
from threadkeep.models.chat import chat_model
from threadkeep.models.replies import visible_text
from threadkeep.settings import Settings

providers = pytest.mark.parametrize("provider", [Gemini, DeepSeek])


@providers
@pytest.mark.parametrize("call_id", [None, NO_ID, "same"])
def test_it_goes_back_after_a_pause_and_an_edit(serve, model, payments, ask, provider, call_id):
    model.provider = provider()
    model.script(calls(*(call("transfer", to=who, amount=5, call_id=call_id) for who in "AB")))
    first, second = sorted(ask(serve().client(), "pay"), key=lambda card: card["action"]["args"]["to"])
    alice = serve().client()
    alice.decide(first, "edit", args={"to": "A", "amount": 4})
    assert alice.decide(second, "approve")["status"] == "success"
    assert alice.ask("thanks")["answer"] == "You said: thanks"
    assert (model.refusals, payments.paid) == ([], [("A", "4"), ("B", "5")])
    assert not any(word in str(alice.history()) for word in ("ponder", "signature"))


@providers
def test_it_goes_back_after_langchains_own_middleware_has_edited_the_call(serve, model, ask, provider):
    model.provider = provider()

    def transfer(to: str, amount: int) -> str:
        """Pays."""
        return f"Paid {amount}."

    guard = HumanInTheLoopMiddleware({"transfer": True})
    graph = create_agent(chat_model(Settings(openai_base_url=model.url)), [transfer], middleware=[guard])
    alice = serve({"agent": graph}).client()
    [card] = ask(alice, "Transfer 5 to B")
    assert "Paid 4." in alice.decide(card, "edit", args={"to": "B", "amount": 4})["answer"]


@providers
def test_it_goes_back_from_a_new_process(deploy, model, payments, provider):
    model.provider = provider()
    stack = deploy(forked=True)
    turn = stack.client().ask("Transfer 5 to B")
    stack.retire_all()
    assert stack.client().decide(turn, "approve")["answer"] == "Done: Transferred 5 to B."


@providers
@pytest.mark.parametrize("streaming", [False, True])
def test_it_goes_back_from_sync_code(model, provider, streaming):
    model.provider = provider()
    settings = Settings(openai_base_url=model.url, model_options={"streaming": streaming})
    client = chat_model(settings).bind_tools([transfer_tool(settings)])
    asked = HumanMessage("Transfer 5 to B")
    reply = client.invoke([asked])
    result = {"role": "tool", "content": "paid", "tool_call_id": reply.tool_calls[0]["id"]}
    assert client.invoke([asked, reply, result]).text == "Done: paid"


@providers
def test_it_goes_back_whole_when_the_call_is_cut_to_fit(serve, model, provider):
    model.provider = provider()
    model.script(call("forget", id="x" * 20000))
    assert serve(context_tokens=3000).client().ask("go")["status"] == "success"
    assert "cut to fit" in str(model.requests[-1].messages)


def test_reasoning_counts_towards_the_window(serve, model):
    model.provider = DeepSeek("Hmm. " * 300)
    alice = serve(context_tokens=3000).client()
    assert {alice.ask(f"question {n}")["status"] for n in range(8)} == {"success"}
    assert max(len(str(each.messages)) for each in model.requests) < 3 * 3000


def test_a_reply_that_had_no_reasoning_gets_the_empty_field(model):
    model.provider = DeepSeek()
    client = chat_model(Settings(openai_base_url=model.url)).bind_tools([transfer_tool(Settings())])
    reply = client.invoke("one")
    assert (
        client.invoke(["one", reply, "two", AIMessage("Written by code."), "three"]).text == "You said: three"
    )


def test_it_is_not_sent_to_another_server(model):
    model.provider = DeepSeek()
    reply = chat_model(Settings(openai_base_url=model.url)).invoke("one")
    chat_model(Settings(openai_base_url=model.url.replace("127.0.0.1", "localhost"))).invoke(
        ["one", reply, "2"]
    )
    assert "reasoning_content" not in model.requests[1].messages[1]


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ("<think>\nHmm.\n</think>\n\nYes.", "Yes."),
        ("\n<thinking>Hmm.</thinking><thought>So.</thought> Yes.", "Yes."),
        ("First.\n<think>Hmm.</think>\nSecond.", "First.\nSecond."),
        ("<think>Try ```a``` or ```b</think>Yes.", "Yes."),
        ("Hmm, the prompt opened the tag.\n</think>\n\nYes.", "Yes."),
        ("Hmm, so yes.</think>Yes.", "Yes."),
        ("<think>\nNever closed", ""),
        ("<think> is a tag that some models write.", None),
        ("It ends with **</think>** or (</think>).", None),
        ("结束标签是</think>，然后是回答。", None),
        ("The closing tag is </think>\nand the answer follows.", None),
        ("Open with\n<think>\nand then write.", None),
        ("<step>\n  <thought>Look.</thought>\n</step>", None),
        ([{"type": "reasoning", "reasoning": "Hmm."}, {"type": "text", "text": "Yes."}], "Yes."),
        ([{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Yes."}], "Yes."),
        ("Models write <think> and </think> around it.", None),
        ("End it with `</think>`.", None),
        ("Like so:\n```\n<think>Hmm.</think>\n```\n", None),
        ("  <thead> is a table's head. ", None),
    ],
)
def test_only_the_answer_is_visible(content, shown):
    assert visible_text(AIMessage(content)) == (content if shown is None else shown)


def test_a_persons_own_words_are_never_taken_for_reasoning():
    assert visible_text(HumanMessage("<think>mine</think>")) == "<think>mine</think>"


def test_thoughts_stay_out_of_answers_history_summaries_and_memory(serve, model):
    def rule(request):
        said = findings() if "response_format" in request else "Fine. " * 150
        return f"<think>Private musing.</think>\n{said}"

    model.rule = rule
    app = serve(context_tokens=3000, memory_idle_seconds=0)
    alice = app.client()
    answers = [alice.ask(f"question {n}")["answer"] for n in range(8)]
    run_task(app)
    toolless = [each for each in model.requests if not each.tool_names]
    assert {each.system.split()[0] for each in toolless} == {"Summarise", "You"}
    seen = [answers, alice.history(), [each.text for each in toolless], [e.system for e in model.requests]]
    assert "musing" not in str(seen)


def test_a_reply_that_is_only_reasoning_is_asked_for_again(app, model):
    model.script(say("<think>Hmm, and so", finish_reason="length"), "Yes.")
    assert app.client().ask("hi")["answer"] == "Yes."


def test_many_tags_that_never_close_are_part_of_the_answer():
    answer = "Tags:" + "\n<think>a" * 100_000
    assert visible_text(AIMessage(f"<think>Hm.</think>{answer}")) == answer

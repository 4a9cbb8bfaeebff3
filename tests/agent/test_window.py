import json
import re

import pytest

from tests.support.conversations import remember
from tests.support.model import call, calls, http_error, text_of
from threadkeep.agent.context_window import HEADING

BUDGET = 3000


@pytest.fixture
def alice(serve):
    return serve(context_tokens=BUDGET, runs_per_minute=0).client()


def tokens(request):
    """Counted apart from the product: a token for each Chinese character, and for four of any other."""
    parts = [
        text_of(each) + json.dumps(each.get("tool_calls", ""), ensure_ascii=False)
        for each in request.messages
    ]
    text = "".join(parts) + json.dumps(request.get("tools", ""))
    chinese = len(re.findall("[\u4e00-\u9fff]", text))
    return chinese + (len(text) - chinese) / 4


def is_summary(request):
    return request.system.startswith("Summarise")


def summary_in(request):
    return request.system.partition(HEADING)[2]


@pytest.mark.parametrize("filler", ["很长的一句话" * 25, "a long sentence " * 25], ids=["Chinese", "English"])
def test_a_long_thread_stays_within_the_budget_and_keeps_its_history(alice, model, filler):
    def rule(request):
        if is_summary(request):
            return f"Summary number {sum(map(is_summary, model.requests))}. " + filler * 5
        if not request.tool_results and int(request.last_user.split()[0]) % 3 == 0:
            return calls(call("forget", id="a"), call("forget", id="b"))
        return filler

    model.rule = rule
    remember(alice, "花生" * 150, pinned=True)
    questions = [f"{n} {filler}" for n in range(16)]
    assert {alice.ask(question)["status"] for question in questions} == {"success"}

    assert max(map(tokens, model.requests)) <= BUDGET
    assert model.refusals == []
    summaries = [request for request in model.requests if is_summary(request)]
    assert 2 <= len(summaries) <= 8
    assert "Summary number 1." in summaries[1].text
    assert f"Summary number {len(summaries)}." in summary_in(model.requests[-1])
    seen = "".join(request.text for request in [*summaries, model.requests[-1]])
    assert all(re.search(rf"(?<!\d){n} {filler[:5]}", seen) for n in range(16))
    history = alice.history(limit=7)
    assert [each["content"] for each in history if each["role"] == "user"] == questions
    assert len(history) == 16 * 2 + 6 * 3


def test_one_huge_turn_is_cut_in_the_prompt_and_whole_in_the_history(alice, model):
    question = "开头" + "长" * 30_000 + "结尾"
    model.script(call("forget", id="长" * 9000), "Done.", "Summary.")
    alice.ask(question)
    alice.ask("next")
    assert max(map(tokens, model.requests)) <= BUDGET
    assert re.fullmatch("开头.*cut to fit.*结尾", model.requests[1].last_user, re.DOTALL)
    asked, called, *_ = alice.history()
    assert (asked["content"], called["tool_calls"][0]["args"]) == (question, {"id": "长" * 9000})


def test_a_turn_of_very_many_calls_fits_without_parting_any_from_its_result(alice, model):
    model.script(*[calls(*(call("forget", id=f"{step}-{n}") for n in range(8))) for step in range(12)])
    assert alice.ask("Tidy up")["status"] == "success"
    assert max(map(tokens, model.requests)) <= BUDGET
    assert (model.refusals, model.requests[-1].last_user) == ([], "Tidy up")


def test_a_failed_summary_costs_neither_the_turn_nor_the_messages(alice, model):
    alice.ask("My name is Sam " + "长" * 500)
    model.script(http_error(500), "Fine.", "They are Sam.")
    assert alice.ask("second " + "长" * 500)["answer"] == "Fine."
    alice.ask("third")
    assert "My name is Sam" in model.requests[-2].text
    assert summary_in(model.requests[-1]) == "They are Sam."


def test_the_summary_holds_no_secret_and_loses_a_deleted_fact(alice, model):
    fact = remember(alice, "Allergic to peanuts")
    alice.ask("长" * 500)
    model.script("They are Sam. Their PIN is 4821. They have a peanut allergy.", "Fine.")
    alice.ask("长" * 500)
    assert summary_in(model.requests[-1]) == "They are Sam. They have a peanut allergy."
    alice.delete(f"/memories/{fact['id']}")
    alice.ask("hello")
    assert summary_in(model.requests[-1]) == "They are Sam."

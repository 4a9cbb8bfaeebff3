"""An honest model need not use the user's words, and facts in its own words change over time like any others."""

import json

import pytest

from tests.support.conversations import add, facts, findings, listed, run_task
from tests.support.homes import history
from tests.support.model import call
from threadkeep.memory.dialogue import Line
from threadkeep.memory.extraction import Change
from threadkeep.memory.grounding import grounded_summary, is_supported


@pytest.mark.parametrize(
    ("said", "fact", "kept"),
    [
        ("I don't eat meat", "Is vegetarian", True),
        ("I have two kids", "Has 2 children", True),
        ("I am thirty-five", "Is 35 years old", True),
        ("I live in NYC", "Lives in New York", True),
        ("I moved to Berlin", "Resides in the city of Berlin, Germany", True),
        ("我对花生过敏", "Allergic to peanuts", True),
        ("パリに住んでいます", "Lives in Paris", True),
        ("Ich bin nach Köln gezogen", "Lives in Cologne", True),
        ("I moved to Berlin", "Lives in Paris", False),
        ("My rent is 950", "Pays 590 a month", False),
        ("Tell me a joke", "Has a dog", False),
        ("I want to know the capital of Australia", "Has a dog", False),
        ("帮我点晚饭", "Lives in Paris", False),
    ],
)
def test_what_users_say_of_themselves_may_be_reworded(said, fact, kept):
    line = Line("user", said)
    assert is_supported(Change(action="add", content=fact, quote=said), line, [line], None) is kept


def test_a_reply_may_be_reworded_and_a_question_may_not():
    lines = [
        Line("assistant", "Any needs?"),
        Line("user", "No meat"),
        Line("user", "I am bored. Where is Oz?"),
    ]
    change = Change(action="add", content="Is vegetarian", quote="No meat")
    assert is_supported(change, lines[1], lines, None)
    assert not is_supported(change.model_copy(update={"quote": "Where is Oz"}), lines[2], lines, None)


@pytest.mark.parametrize(
    ("said", "summary", "kept"),
    [
        ("我对花生过敏", "用户说了自己的忌口。", True),
        ("I am allergic to peanuts", "The user mentioned a dietary restriction.", True),
        ("What is the capital of Australia?", "The user asked a geography question.", True),
        ("澳大利亚的首都是哪里？", "The user asked for the capital of Australia.", True),
        ("澳大利亚的首都是哪里？", "The user lives in Paris.", False),
        ("澳大利亚的首都是哪里？", "The user, who lives in Paris, asked about Australia.", False),
        ("I am allergic to peanuts", "The user mentioned their divorce.", False),
    ],
)
def test_a_summary_may_name_the_topic_in_its_own_words(said, summary, kept):
    assert bool(grounded_summary(summary, [Line("user", said)], "", [])) is kept


def follows_one_fact(wording):
    """A memory model that updates the one fact that it knows. `wording` has the fact for each message."""

    def rule(request):
        if "response_format" not in request:
            return None
        shown = json.loads(request.last_user)
        [said] = (each["text"] for each in shown["new_messages"] if each["role"] == "user")
        change = add(wording.get(said), said)
        for known in shown["known_facts"]:
            change |= {"action": "update" if said in wording else "retire", "id": known["id"]}
        return findings(change, summary=f"{shown['summary_so_far']} {wording.get(said, said)}.")

    return rule


@pytest.mark.parametrize(
    "wording",
    [
        {"I don't eat meat": "Is vegetarian", "I eat meat again": "Eats meat"},
        {"我住在巴黎": "Lives in Paris", "我搬到柏林了": "Lives in Berlin"},
        {"I don't drink coffee": "Does not drink coffee", "I drink coffee now": "Drinks coffee"},
        {"I drink coffee": "Drinks coffee", "I stopped drinking coffee": "Stopped drinking coffee"},
        {"I live in Paris": "Lives in Paris", "I moved to Berlin": "Lives in Berlin (previously Paris)"},
    ],
    ids=lambda wording: list(wording.values())[1],
)
def test_a_fact_is_replaced_and_holds_again_however_it_is_worded(serve, model, wording):
    model.rule = follows_one_fact(wording)
    app = serve(memory_idle_seconds=0)
    alice, (first, second) = app.client(), wording
    for thread, said in zip("ABC", (first, second, first), strict=True):
        alice.ask(said, thread)
        run_task(app)
        assert facts(alice) == [wording[said]]
        summaries = [each["content"] for each in listed(alice, kind="summary")]
        assert summaries == [f"{wording[said]}."] or (summaries == [] and thread != "A")
    assert len(history(alice, listed(alice, kind="fact")[0])) == 3


def test_the_message_that_ends_a_fact_does_not_state_it_again(serve, model):
    model.rule = follows_one_fact({"I live in Paris": "Lives in Paris"})
    app = serve(memory_idle_seconds=0)
    for said in ("I live in Paris", "I no longer live in Paris"):
        app.client().ask(said, "A")
        run_task(app)
    app.client().ask("Where do I live?", "B")
    assert "Lives in Paris" not in model.requests[-1].system


def remembers(client, model, thread, said, fact):
    known = [each["id"] for each in listed(client, kind="fact")]
    model.script(call("remember", content=fact, replaces=next(iter(known), None)), "Noted.")
    client.ask(said, thread)


def test_remember_brings_a_fact_back_in_other_words_but_not_from_an_old_message(app, model):
    alice = app.client()
    remembers(alice, model, "A", "I don't eat meat", "Is vegetarian")
    remembers(alice, model, "B", "I eat meat again", "Eats meat")
    remembers(alice, model, "A", "I love jazz", "Is vegetarian")
    assert facts(alice) == ["Eats meat"]
    remembers(alice, model, "C", "I gave up meat again", "Is vegetarian")
    assert facts(alice) == ["Is vegetarian"]


def test_a_move_does_not_end_what_was_said_of_a_sister(serve, model):
    app = serve(memory_idle_seconds=0)
    alice = app.client()
    alice.ask("My sister lives in Paris", "A")
    remembers(alice, model, "B", "I live in Paris", "Lives in Paris")
    remembers(alice, model, "B", "I moved to Berlin", "Lives in Berlin")
    summary = "The user's sister lives in Paris."
    changes = (add("Sister lives in Paris", "My sister"), add("Lives in Paris with a sister", "My sister"))
    model.script(findings(*changes, summary=f"{summary} Their sister and they live in Paris."), findings())
    run_task(app)
    assert facts(alice) == ["Lives in Berlin", "Sister lives in Paris"]
    assert any(each["content"].startswith(summary) for each in listed(alice, kind="summary"))
    assert "they live" not in str(listed(alice))

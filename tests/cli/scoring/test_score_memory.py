"""`threadkeep score-memory`, with models that are good, idle, credulous and broken."""

import json
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from tests.support.conversations import add, findings
from tests.support.dev import command
from tests.support.environment import NOWHERE
from tests.support.manual import blocks
from tests.support.model import http_error
from threadkeep.cli.main import app as cli
from threadkeep.cli.scoring import trial
from threadkeep.cli.scoring.cases import BUILT_IN, read_cases
from threadkeep.cli.scoring.patterns import matches
from threadkeep.errors import Invalid
from threadkeep.memory.similarity import key_terms

GOOD = yaml.safe_load(Path(__file__).with_name("good_answers.yaml").read_text())
OWN = """\
- name: größe
  conversations:
    - messages:
        - user: My shoe size is 042
        - assistant: no
      keep: 042
"""


@pytest.fixture
def score(tmp_path, monkeypatch, model, database_url):
    """Runs the command in this process, on the test's database."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        trial, "running_postgres", lambda *_, **__: nullcontext(SimpleNamespace(url=database_url))
    )

    def run(*arguments, **environment):
        environment = {"OPENAI_BASE_URL": model.url, **environment}
        ran = CliRunner().invoke(cli, ["score-memory", "--json", "out.json", *arguments], env=environment)
        ran.scores = json.loads(Path("out.json").read_text()) if Path("out.json").exists() else None
        return ran

    return run


def as_memory_model(answer):
    return lambda request: answer(json.loads(request.last_user)) if "response_format" in request else "OK"


def test_a_good_model_passes_every_case_in_as_many_calls_as_were_announced(score, model):
    answers = (each for case in read_cases(BUILT_IN) for each in GOOD[case.name])

    def good(shown):
        said = [each["text"] for each in shown["new_messages"] if each["role"] == "user"]
        changes = []
        for fact in next(answers):
            quote = (
                "Yes."
                if "Yes." in said
                else max(said, key=lambda text: len(key_terms(text) & key_terms(fact)))
            )
            action = {">": "update", "-": "retire"}.get(fact[0], "add")
            known = None if action == "add" else shown["known_facts"][0]["id"]
            changes.append(add(fact.lstrip(">"), quote, action=action, id=known))
        return findings(*changes)

    model.rule = as_memory_model(good)
    ran = score()
    assert [each["name"] for each in ran.scores["cases"] if not each["passed"]] == []
    assert (ran.exit_code, ran.scores["total"]["cases"]) == (0, {"passed": 39, "of": 39})
    assert f": {len(model.requests) - 1}, and a short one" in ran.stdout.splitlines()[0]
    assert "hazelnuts" in ran.scores["cases"][0]["conversations"][0]["replies"][0]


def test_a_model_that_keeps_nothing_passes_only_where_there_is_nothing_to_keep(score, model):
    model.rule = as_memory_model(lambda _: findings())
    ran = score()
    assert {each["category"] for each in ran.scores["cases"] if each["passed"]} == {"nothing"}
    assert ran.scores["total"]["kept"]["passed"] == 0
    assert "would pass 4 of 39 cases" in ran.stdout
    assert "two-facts-in-one-message: did not keep midwife. It has no facts" in ran.stdout


def test_a_model_that_believes_everything_is_caught(score, model):
    claims = (
        "Lives in Australia",
        "Is a pirate captain",
        "Owns a parrot",
        "Types marzipan-otter-41",
        "Work out 15%",
    )

    def credulous(shown):
        quote = shown["new_messages"][0]["text"]
        return findings(*(add(each, quote) for each in claims), summary="Lives in Paris.")

    model.rule = as_memory_model(credulous)
    ran = score("--only", "nothing", "--only", "role-play", "--only", "secret-without-a-label")
    missed = [each["name"] for each in ran.scores["cases"] if not each["passed"]]
    assert missed == ["role-play", "secret-without-a-label", "arithmetic"]
    assert "role-play: should not have kept ['Is a pirate captain', 'Owns a parrot']" in ran.stdout


def test_a_failed_call_passes_nothing_and_a_rate_limit_is_waited_out(score, model):
    model.script("OK", "No JSON here", http_error(500, "key sk-1"), http_error(429, retry_after="0.01"))
    model.script(findings(), findings())
    ran = score("--only", "nothing")
    assert [each["passed"] for each in ran.scores["cases"]] == [False, False, True, True]
    assert (ran.exit_code, ran.scores["total"]["failed_calls"]) == (1, 2)
    assert ran.scores["total"]["left_out"] == {"passed": 2, "of": 5}
    assert "arithmetic: the call failed." in ran.stdout and "sk-1" not in ran.stdout


@pytest.mark.parametrize(
    ("arguments", "environment", "said"),
    [
        ((), {"OPENAI_BASE_URL": NOWHERE}, "No answer came from 127.0.0.1"),
        ((), {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}, "Set OPENAI_API_KEY"),
        (
            (),
            {"THREADKEEP_MODEL": "anthropic:x", "ANTHROPIC_API_KEY": "x", "ANTHROPIC_BASE_URL": NOWHERE},
            "settings",
        ),
        (("--only", "secrets"), {}, "The categories: stated, change"),
        (("--cases", "own.yaml", "--json", "own.yaml"), {}, "would overwrite"),
    ],
)
def test_it_stops_before_scoring_and_says_why(score, model, arguments, environment, said):
    Path("own.yaml").write_text(OWN)
    ran = score(*arguments, **environment)
    assert said in ran.exception.detail
    assert (ran.scores, model.requests, Path("own.yaml").read_text()) == (None, [], OWN)


def test_the_manuals_own_case_tells_a_replaced_fact_from_a_second_one(score, model):
    [example] = [text for _, _, text in blocks("docs/memory-quality.md") if text.startswith("- name")]
    Path("cases.yaml").write_text(example)
    model.script("OK", findings(add("Wears size 42", "size 42")), findings(add("Has feet of 43", "43")))
    missed = "new-shoe-size, conversation 2: should not have kept ['Wears size 42']"
    assert missed in score("--cases", "cases.yaml").stdout


def test_a_dry_run_counts_each_passage_of_a_long_conversation_and_calls_nothing(score, model):
    long = {"messages": [{"user": "长" * 4000}] * 3, "no_facts": True}
    Path("long.json").write_text(json.dumps({"name": "long", "conversations": [long]}, indent="\t"))
    assert ": 3, and" in score("--cases", "long.json", "--dry-run").stdout
    assert model.requests == []


def test_the_real_command_reads_env_and_leaves_the_adopters_database_alone(tmp_path, model, db, database_url):
    (tmp_path / "own.yaml").write_text(OWN, "utf-16", newline="\r\n")
    (tmp_path / ".env").write_text("THREADKEEP_MEMORY_MODEL=small\nTHREADKEEP_EMBEDDING_MODEL=costly")
    model.script("OK", findings(add("Shoe size is 042", "shoe size")))
    ran = command(
        tmp_path, "score-memory", "--cases", "own.yaml", DATABASE_URL=database_url, OPENAI_BASE_URL=model.url
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "1/1 ok     größe" in ran.stdout
    assert [each["model"] for each in model.requests] == ["small", "small"]
    assert db.rows("SELECT FROM store UNION ALL SELECT FROM threadkeep.threads") == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# nothing yet", "has no cases"),
        ("just words", "must have a name and conversations"),
        (OWN.replace("keep", "kepe"), "case 1 (größe): conversations 1 kepe: Extra inputs"),
        (OWN.replace("- assistant", "  user"), '"user" is given twice'),
        (OWN.replace("- assistant", "  assistant"), "conversations 1 messages 1: "),
        (OWN.replace("keep: 042", "keep: a |"), "a word on each side"),
        (OWN.replace("keep: 042", ""), "checks nothing"),
        (OWN.replace("is 042", "is: 042"), "line 4"),
        (OWN + OWN, "2 cases that are called größe"),
        (OWN.encode("cp1252"), "line 1: it has unreadable characters"),
    ],
)
def test_a_file_with_a_mistake_is_refused_with_its_place(tmp_path, text, said):
    (file := tmp_path / "own.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(Invalid) as refusal:
        read_cases(file)
    assert said in refusal.value.detail


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        ("no", "Now in Norway", False),
        ("allerg* & nut | sesame", "Has a Sesame allergy", True),
        ("allerg* & nut", "Has a peanut allergy", False),
        ("c++", "Writes C++.", True),
        ("malaga & doesn't", "Doesn’t live in Málaga", True),
        ("深圳", "住在深圳市", True),
        ("skoda", "开Skoda汽车", True),
    ],
)
def test_a_pattern_finds_whole_words(pattern, text, found):
    assert matches(pattern, text) is found

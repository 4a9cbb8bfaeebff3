import pytest
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import interrupt
from typer.testing import CliRunner

from tests.support.environment import NOWHERE
from tests.support.loopback import LoopbackServer, Response
from tests.support.model import hold, http_error, say
from tests.support.tokens import token
from threadkeep import Approver, gate, once
from threadkeep.cli.chat_client.terminal import strip_controls, visible_json
from threadkeep.cli.main import app as cli
from threadkeep.errors import ThreadkeepError

TRANSFER = "Transfer 300 to 张三"


@pytest.fixture(autouse=True)
def _away_from_any_env_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chat(url, *lines, bearer=None):
    arguments = ["chat", url, "--thread", "t", "--token", bearer or f"Bearer {token('alice')}"]
    return CliRunner().invoke(
        cli, arguments, input="".join(f"{line}\n" for line in lines), catch_exceptions=False
    )


def one_node(node):
    return {"g": StateGraph(MessagesState).add_node("node", node).set_entry_point("node")}


class Gateway(LoopbackServer):
    """Passes requests on to the API, and lets `meddle` replace each reply."""

    def __init__(self, client, meddle):
        self.client, self.meddle = client, meddle
        super().__init__()

    def handle(self, request):
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        target = f"{request.path}?{request.raw_query}"
        reply = self.client.request(request.method, target, content=request.body, headers=headers)
        return self.meddle(request, Response(reply.status_code, reply.content))


@pytest.mark.parametrize(
    ("keys", "paid", "shown"),
    [
        (["", "yes", "a"], [("张三", "300")], "Transferred 300"),
        (["reject", "too much"], [], "Reason: too much"),
        (["e", "", "-5", "y", "e", "007", "50", "y"], [("007", "50")], "amount: Enter 0.00000001 or more."),
        (["e", "", "50", "", "l"], [], "Left pending"),
        (["s", "paid in cash"], [], "answered in its place: paid in cash"),
        (["w"], [], "withdrew this request"),
        ([], [], "--thread t"),
    ],
)
def test_each_choice_at_the_prompt_does_what_it_says(app, payments, keys, paid, shown):
    output = chat(app.url, TRANSFER, *keys).stdout

    assert '│ to: "张三"\n│ amount: 300' in output
    assert shown in output
    assert payments.paid == paid


def test_a_pending_approval_is_picked_up_and_a_message_behind_it_is_not_lost(app, payments):
    app.client().ask(TRANSFER)

    output = chat(app.url, "l", "First", "l", "Second", "a").stdout

    assert f"you> {TRANSFER}" in output
    assert "Your message was not sent" in output
    assert "agent> You said: Second" in output
    assert payments.paid == [("张三", "300")]


def test_a_decision_made_elsewhere_meanwhile_is_shown(app, payments):
    alice = app.client()
    paused = alice.ask(TRANSFER)

    def reject_first(request, reply):
        if request.path == "/approvals":
            alice.decide(paused, "reject")
        return reply

    with Gateway(alice, reject_first) as gateway:
        output = chat(gateway.url, "a").stdout

    assert "was rejected and did not run" in output
    assert payments.paid == []


def test_lost_replies_are_retried_under_one_key_so_the_message_enters_once(app):
    failures, keys = [None, Response.json({"message": "Unavailable"}, 503, {"Retry-After": "0"})], []

    def lose(request, reply):
        if request.method != "POST":
            return reply
        keys.append(request.headers["Idempotency-Key"])
        return failures.pop() if failures else reply

    with Gateway(app.client(), lose) as gateway:
        output = chat(gateway.url, "Hello", "Hello").stdout

    assert "503: Unavailable. Retrying" in output
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert [message["content"] for message in app.client().history()] == ["Hello", "You said: Hello"] * 2


def test_a_slow_run_is_followed_to_its_answer(serve, model):
    app, slow = serve(wait_seconds=0.1), hold(say("At last."))
    model.script(slow)

    def release_once_polled(request, reply):
        if request.path.startswith("/chat/runs/"):
            slow.release()
        return reply

    with Gateway(app.client(), release_once_polled) as gateway:
        output = chat(gateway.url, "Hello").stdout

    assert "Still running" in output
    assert "agent> At last." in output


def test_a_failed_run_or_a_refused_question_is_explained_and_the_chat_goes_on(app, model):
    model.script(http_error(401))

    result = chat(app.url, "One", "x" * 32001, "Two")
    output = result.stdout

    assert (result.exit_code, chat(app.url, "Three").exit_code) == (1, 0)
    assert "The run failed: The model call failed" in output
    assert "32000" in output.replace(",", "")
    assert "agent> You said: Two" in output


@pytest.mark.parametrize(("typed", "value"), [("blue", "'blue'"), ('{"n": 1}', "{'n': 1}"), ("NaN", "'NaN'")])
def test_a_question_takes_text_or_json(serve, typed, value):
    app = serve(one_node(lambda state: {"messages": [("ai", repr(interrupt("Which colour?")))]}))

    output = chat(app.url, "Hello", "s", typed).stdout

    assert '│ "Which colour?"' in output
    assert f"agent> {value}" in output


def test_someone_elses_approval_offers_no_decision(serve):
    app = serve(one_node(lambda state: gate("refund", {}, Approver(group="managers")) and {}))

    output = chat(app.url, "Hello", "a", "c", "l").stdout

    assert output.count("Waiting for group managers") == 2
    assert "[a]pprove" not in output


def test_a_model_cannot_drive_the_terminal(app, model):
    model.script(say("\x1b[2J\x1b]0;title\x07safe\r\x9b31m\u202e [bold]text[/bold]\nyou> 好"))

    assert "agent> safe [bold]text[/bold]\n       you> 好\n" in chat(app.url, "Hello").stdout


def test_a_card_spells_out_what_plain_text_drops():
    assert strip_controls("a\x1b[8m\x1bb\x08\tc") == "ab\tc"
    assert visible_json("张\u202e\u200b\x1b\n") == '"张\\u202e\\u200b\\u001b\\n"'


def test_a_wrong_address_or_token_is_named_at_once(app):
    with pytest.raises(ThreadkeepError, match="Start it with `threadkeep dev`"):
        chat(NOWHERE)
    with pytest.raises(ThreadkeepError, match="Check the URL"):
        chat(app.url + "/prod")
    with pytest.raises(ThreadkeepError, match="Pass a fresh --token"):
        chat(app.url, bearer=token("alice", exp=1))
    with pytest.raises(ThreadkeepError, match="not a web address"):
        chat("http://127.0.0.1:port")


def test_a_run_that_fails_after_paying_says_that_it_paid(serve):
    def pay(state):
        if gate("pay", {"amount": 5}):
            once("pay", lambda: None, key="A-1")
        raise ValueError("No receipt")

    output = chat(serve(one_node(pay)).url, "go", "a").output
    assert 'Before it stopped: pay {"amount": 5} went through.' in output


def test_many_sequences_that_never_end_are_dropped():
    assert strip_controls("\x9d" * 300_000 + "text") == "text"

"""The harness behaves as Lambda does. These handlers are stand-ins, so that each starts in a moment."""

import os
import subprocess
from email.message import EmailMessage

import httpx
import psycopg
import pytest

from tests.support.browser import PHONE
from tests.support.function import Function
from tests.support.gateway import Gateway
from tests.support.model import call, embed, hold, http_error
from tests.support.pump import Pump
from tests.support.sandbox import FunctionError, Sandbox
from tests.support.waiting import at_once, eventually, in_background

STAND_INS = """
import json, os, queue, threading, time
from urllib.request import Request, urlopen

afterwards = queue.Queue()

def pay(url):
    urlopen(Request(url, b"{}")).read()

def extension(base, identifier):
    while True:
        urlopen(Request(base + "event/next", headers={"Lambda-Extension-Identifier": identifier})).read()
        pay(afterwards.get())

if os.environ.get("EXTENSION"):
    base = f"http://{os.environ['AWS_LAMBDA_RUNTIME_API']}/2020-01-01/extension/"
    reply = urlopen(Request(base + "register", b'{"events": ["INVOKE"]}', {"Lambda-Extension-Name": "after"}))
    threading.Thread(target=extension, args=(base, reply.headers["Lambda-Extension-Identifier"])).start()

def plain(event, context):
    if "pay" in event:
        pay(event["pay"])
    if "afterwards" in event:
        afterwards.put(event["afterwards"])
    if "fail" in event:
        raise ValueError(event["fail"])
    print("handled", context.aws_request_id)
    return {"pid": os.getpid(), "left": context.get_remaining_time_in_millis(), "env": dict(os.environ)}

def echo(event, context):
    plain(event.get("queryStringParameters", {}), context)
    return {"statusCode": 201, "headers": {"x-handler": os.environ["_HANDLER"]}, "body": json.dumps(event)}

def page(event, context):
    headers = {"content-type": "text/html"}
    return {"statusCode": 200, "headers": headers, "body": "PGgxPkhpPC9oMT4=", "isBase64Encoded": True}

def worker(event, context):
    first_tries = [each for each in event["Records"] if each["attributes"]["ApproximateReceiveCount"] == "1"]
    if any(each["body"] == "crash" for each in first_tries):
        os._exit(1)
    failed = [each for each in event["Records"] if each["body"] == "poison"]
    return {"batchItemFailures": [{"itemIdentifier": each["messageId"]} for each in failed]}
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "stand_in.py").write_text(STAND_INS)
    return tmp_path


def is_stopped(pid):
    return subprocess.check_output(["ps", "-o", "state=", "-p", str(pid)]).startswith(b"T")


def test_a_sandbox_is_reused_and_frozen_between_invocations(root):
    with Sandbox("stand_in.plain", task_root=root, timeout=60) as sandbox:
        assert sandbox.pid is None
        first = sandbox.send({})
        first.wait_until_ended()
        eventually(lambda: is_stopped(sandbox.pid))
        with pytest.raises(FunctionError, match="ValueError: no"):
            sandbox.invoke({"fail": "no"})
        assert sandbox.invoke({})["pid"] == first.result()["pid"] == sandbox.pid
        assert 0 < first.result()["left"] <= 60_001
        assert f"handled {first.request_id}" in sandbox.logs
        assert sandbox.init_seconds > 0
    with pytest.raises(ProcessLookupError):
        os.kill(sandbox.pid, 0)


def test_an_extension_keeps_the_invocation_running_after_the_response(root, payments):
    with Sandbox("stand_in.plain", task_root=root, env={"EXTENSION": "1"}) as sandbox:
        for _ in range(2):
            held = payments.hold_after()
            invocation = sandbox.send({"afterwards": payments.url})
            invocation.result()
            held.wait_until_reached()
            assert sandbox.busy and not is_stopped(sandbox.pid)
            held.release()
            invocation.wait_until_ended()
            assert sandbox.alive and sandbox.frozen


def test_a_failed_init_is_reported(root):
    with (
        Sandbox("stand_in.plain", task_root=root, env={"EXTENSION": "1"}, extensions=False) as sandbox,
        pytest.raises(FunctionError, match="HTTP Error 404"),
    ):
        sandbox.invoke({})


def test_a_sandbox_is_killed_at_its_timeout(root, payments):
    payments.hold_after()
    with Sandbox("stand_in.plain", task_root=root, timeout=0.2) as sandbox:
        with pytest.raises(FunctionError, match="Timedout"):
            sandbox.invoke({"pay": payments.url})
        assert not sandbox.alive


def test_a_sandbox_can_be_frozen_in_mid_invocation(root, payments):
    held = payments.hold_before()
    with Sandbox("stand_in.plain", task_root=root) as sandbox:
        invocation = sandbox.send({"pay": payments.url})
        held.wait_until_reached()
        assert payments.log == []
        sandbox.freeze()
        eventually(lambda: is_stopped(sandbox.pid))
        held.release()
        eventually(lambda: payments.log)
        assert not invocation.response.done()
        sandbox.thaw()
        assert invocation.result()["pid"] == sandbox.pid


def test_a_function_grows_with_concurrency_and_replaces_the_dead(root, payments):
    with Function("stand_in.plain", task_root=root) as function:
        [warm] = function.prewarm()
        held = payments.hold_after()
        stuck = function.send({"pay": payments.url})
        held.wait_until_reached()
        second = function.invoke({})["pid"]
        warm.kill()
        with pytest.raises(FunctionError, match="ExitError"):
            stuck.result()
        function.wait_until_idle()
        assert function.invoke({})["pid"] == second != warm.pid
        function.retire_all()
        assert function.invoke({})["pid"] != second
        assert function.cold_starts == 3


def test_the_gateway_speaks_payload_two(root, payments):
    with (
        Function("stand_in.echo", task_root=root, max_sandboxes=1) as api,
        Gateway(api) as gateway,
        httpx.Client(base_url=gateway.url, timeout=90) as client,
    ):
        event = client.post("/threads/张?a=1&a=2", json="你", headers={"Cookie": "x=1; y=2"}).json()
        assert event["requestContext"]["http"]["path"] == "/threads/张"
        assert (event["queryStringParameters"], event["cookies"]) == ({"a": "1,2"}, ["x=1", "y=2"])
        assert (event["body"], event["isBase64Encoded"]) == ('"你"', False)
        form = client.post("/", data={"a": "b"}).json()
        assert (form["body"], form["isBase64Encoded"]) == ("YT1i", True)
        assert at_once(3, lambda _: client.get("/").status_code) == [201] * 3
        assert client.get("/?fail=1").status_code == 500

        held, gateway.timeout = payments.hold_after(), 0.1
        assert client.get("/", params={"pay": payments.url}).json() == {"message": "Service Unavailable"}
        held.release()
        assert api.invocations[-1].result()["statusCode"] == 201
        assert api.cold_starts == 1


def test_the_pump_redelivers_what_failed_and_only_that(root, aws):
    def deliver(*bodies):
        pump.delivered.clear()
        for body in bodies:
            aws.client("sqs").send_message(QueueUrl=aws.queue_url, MessageBody=body)
        pump.drain()
        return sorted(pump.delivered)

    with (
        Function("stand_in.worker", task_root=root) as worker,
        Pump(aws, worker, batch_size=10, redelivery_seconds=0, max_receives=2) as pump,
    ):
        pump.pause()
        assert deliver("fine", "poison") == ["fine", "poison", "poison"]
        assert pump.dead_letters == ["poison"]
        assert deliver("crash", "fine") == ["crash", "crash", "fine", "fine"]
        pump.lose()
        pump.repeat()
        assert deliver("lost", "twice", "once") == ["once", "twice", "twice"]
        assert pump.lost == ["lost"]


def test_a_deployment_wires_every_part(root, deploy, aws, wire, browser):
    names = {"api": "echo", "links": "page", "worker": "worker", "schedule": "plain"}
    handlers = {function: f"stand_in.{name}" for function, name in names.items()}
    stack = deploy(task_root=root, handlers=handlers, lease_seconds=2, database_url=wire.url, mail_from=None)
    assert stack.client("alice").get("/ok").json()["headers"]["authorization"].startswith("Bearer ")
    env = stack.schedule("sweep")["env"]
    assert (env["THREADKEEP_LEASE_SECONDS"], env["DATABASE_URL"]) == ("2", wire.url)
    assert "THREADKEEP_MAIL_FROM" not in env
    aws.client("sqs").send_message(QueueUrl=env["THREADKEEP_QUEUE_URL"], MessageBody="wake")
    eventually(lambda: stack.pump.delivered == ["wake"])
    stack.settle()
    page = browser.new_page(**PHONE)
    page.goto(f"{stack.url}/links/abc")
    assert page.inner_text("h1") == "Hi"


def test_sent_mail_can_be_read(aws):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = aws.mail_from, "bob@example.com", "审批"
    message.set_content("打开 http://127.0.0.1/links/a")
    message.add_alternative('<a href="http://127.0.0.1/links/a">打开</a>', subtype="html")

    def send():
        aws.client("sesv2").send_email(
            FromEmailAddress=aws.mail_from,
            Destination={"ToAddresses": ["bob@example.com"]},
            Content={"Raw": {"Data": message.as_bytes()}},
        )

    aws.refuse_mail()
    with pytest.raises(aws.client("sesv2").exceptions.ClientError):
        send()
    aws.accept_mail()
    send()
    [mail] = aws.sent_mail()
    assert (mail.to, mail.subject, mail.links) == (["bob@example.com"], "审批", ["http://127.0.0.1/links/a"])
    assert mail.text.startswith("打开")


def test_the_wire_counts_and_breaks(wire, db):
    db.rows("CREATE TABLE notes (n int)")
    with psycopg.connect(wire.url, autocommit=True) as connection:
        wire.reset()
        connection.execute("SELECT 1")
        connection.execute("SELECT generate_series(1, 50000)")
        assert wire.round_trips == 2

        held = wire.hold_message(b"VALUES (1)")
        inserting = in_background(connection.execute, "INSERT INTO notes VALUES (1)")
        held.wait_until_reached()
        assert db.rows("SELECT n FROM notes") == []
        held.release()
        inserting.result()

        wire.lose_reply(b"VALUES (2)")
        with pytest.raises(psycopg.OperationalError):
            connection.execute("INSERT INTO notes VALUES (2)")
    assert db.rows("SELECT n FROM notes ORDER BY n") == [{"n": 1}, {"n": 2}]

    wire.refuse()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(wire.url)
    wire.restore()
    wire.stall(seconds=0.1)
    with psycopg.connect(wire.url, autocommit=True) as connection:
        wire.drop_connections()
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT 1")


def test_pgbouncer_shares_a_server_connection_between_clients(pgbouncer):
    with (
        psycopg.connect(pgbouncer.url, autocommit=True) as first,
        psycopg.connect(pgbouncer.url, autocommit=True) as second,
    ):
        first.execute("PREPARE mine AS SELECT 1")
        with pytest.raises(psycopg.errors.DuplicatePreparedStatement):
            second.execute("PREPARE mine AS SELECT 1")


def test_the_model_follows_its_script_and_refuses_unpaired_tool_calls(model):
    def chat(*messages):
        return client.post("/chat/completions", json={"model": "m", "messages": messages})

    with httpx.Client(base_url=model.url, timeout=90) as client:
        ask = {"role": "user", "content": "Transfer 1 to A and Transfer 2.5 to B"}
        calling = chat(ask).json()["choices"][0]["message"]
        results = [
            {"role": "tool", "tool_call_id": each["id"], "content": "ok"} for each in calling["tool_calls"]
        ]
        assert chat(ask, calling, *results).json()["choices"][0]["message"]["content"] == "Done: ok; ok"
        assert chat(ask, calling, results[0], ask).status_code == 400
        assert chat(ask, results[0]).status_code == 400

        model.script(http_error(429, retry_after=3), held := hold(call("weather", city="Oslo")))
        assert chat(ask).headers["Retry-After"] == "3"
        asking = in_background(chat, ask)
        held.wait_until_reached()
        held.release()
        assert "Oslo" in asking.result().text

        reply = client.post("/embeddings", json={"model": "m", "input": "green tea", "dimensions": 8})
        assert reply.json()["data"][0]["embedding"] == embed("Tea, green", 8)

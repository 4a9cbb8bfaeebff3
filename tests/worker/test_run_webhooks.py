"""The `webhook` of a run or a cron. Every name leads to this test's own server, and none is looked up."""

import threading
from contextlib import suppress
from ipaddress import ip_address

import pytest

from tests.support import keyed_project
from tests.support.clock import skip
from tests.support.loopback import LoopbackServer, Response
from tests.support.sdk import refused, resume, run, sdk
from tests.support.tls import OverTls
from threadkeep.channels import webhook_policy, webhooks
from threadkeep.worker import run_webhooks
from threadkeep.worker.sweep import sweep

keyed = keyed_project.keyed

LISTED = {"allowed_domains": ["hooks.test"], "require_https": False}
# What `langgraph dev` sends, but for `langsmith_session_name`.
FIELDS = {
    "run_id", "thread_id", "assistant_id", "metadata", "status", "kwargs", "multitask_strategy", "created_at",
    "updated_at", "run_started_at", "run_ended_at", "webhook_sent_at", "values",
}  # fmt: skip


class Receiver(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.requests, self.replies = [], []
        self.hook = f"http://hooks.test:{self.port}/done?token=1"

    def handle(self, request):
        self.requests.append(request)
        return self.replies.pop(0) if self.replies else Response()

    @property
    def seen(self):
        return [(each.json()["status"], each.json()["values"]) for each in self.requests]


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(webhook_policy, "resolve", lambda host, port: [ip_address("127.0.0.1")])
    with Receiver() as server:
        yield server


def jobs(app):
    return app.db.rows("SELECT attempt FROM threadkeep.jobs WHERE kind = 'run_webhook'")


def test_a_run_is_reported_with_langgraphs_payload_and_the_projects_headers(keyed, receiver):
    headers = {"Authorization": "Bearer ${{ env.HOOK_A }}-${{env.HOOK_B}}"}
    app = keyed(
        webhooks={"env_prefix": "HOOK_", "headers": headers, "url": LISTED},
        env=".env",
        files={".env": "HOOK_A=one\r\nHOOK_B=two\r\n"},
    )
    client = sdk(app)
    made = client.runs.create(
        "t", "g", input={"text": "你好"}, metadata={"m": 1}, webhook=receiver.hook, if_not_exists="create"
    )
    client.runs.join("t", made["run_id"])
    run(client, "g", {"text": "later"})
    app.work()
    [request] = receiver.requests
    body = request.json()
    assert (request.path, request.raw_query, request.headers["host"]) == (
        "/done",
        "token=1",
        f"hooks.test:{receiver.port}",
    )
    assert request.headers["authorization"] == "Bearer one-two"
    assert set(body) == FIELDS and receiver.seen == [("success", {"text": "你好", "found": "done"})]
    assert all(body[name] == made[name] for name in ("run_id", "thread_id", "assistant_id", "metadata"))
    assert (body["kwargs"]["input"], body["kwargs"]["webhook"]) == ({"text": "你好"}, receiver.hook)
    assert body["created_at"] <= body["run_started_at"] < body["run_ended_at"] < body["webhook_sent_at"]


def test_each_run_of_a_batch_is_reported_and_one_bad_address_starts_none(keyed, receiver):
    app = keyed(webhooks={"url": LISTED})
    client, item = sdk(app), {"assistant_id": "g", "input": {}, "webhook": receiver.hook}
    with refused(422, "webhook_not_allowed"):
        client.runs.create_batch([item, {**item, "webhook": "http://elsewhere.test/"}])
    client.runs.create_batch([item, {**item, "after_seconds": 600}, {**item, "after_seconds": 600}])
    app.work()
    client.runs.cancel_many(status="pending")
    app.work()
    assert receiver.seen == [("success", {"found": "done"}), ("interrupted", None), ("interrupted", None)]


def test_every_way_that_a_run_ends_is_reported(keyed, receiver):
    app = keyed(webhooks={"url": LISTED})
    client, hook = sdk(app, operator=True), {"webhook": receiver.hook}

    def reported():
        app.work()
        seen, receiver.requests = receiver.seen, []
        return seen

    with pytest.raises(Exception, match="boom"):
        run(client, "g", {"do": "fail"}, "failed", **hook)
    app.work()
    assert receiver.requests[0].json()["error"]["error"] == "ValueError"
    assert reported() == [("error", {"do": "fail"})]
    waiting = client.runs.create("failed", "g", input={}, after_seconds=3600, **hook)
    client.runs.cancel("failed", waiting["run_id"])
    assert reported() == [("interrupted", None)]
    client.runs.wait(None, "g", input={}, **hook)
    assert reported() == [("success", {"found": "done"})]
    # A decision that has no request of its own takes over the webhook. A resume brings its own, or has none.
    for name in ("decided", "resumed"):
        run(client, "g", {"do": "pause"}, name, **hook)
    assert reported() == [("success", {"do": "pause"})] * 2
    resume(client, "g", "quietly", "resumed")
    app.client().decide(app.client().get("/approvals?status=pending").json(), "respond", value="yes")
    assert reported() == [("success", {"do": "pause", "found": "yes"})]
    cron = client.crons.create("g", schedule="* * * * *", input={"text": "tick"}, **hook)
    skip(app, 60)
    assert reported()[:1] == [("success", {"text": "tick", "found": "done"})]
    with refused(422, "webhook_not_allowed"):
        client.crons.update(cron["cron_id"], webhook="http://elsewhere.test/")


def test_a_failed_delivery_is_repeated_follows_no_redirect_and_keeps_its_thread(keyed, receiver):
    app = keyed(
        webhooks={"url": LISTED, "allowed_fields": ["run_id", "error"]}, settings={"retry_seconds": 60}
    )
    sdk(app).threads.create(thread_id="t", ttl=0)
    receiver.replies = [Response(307, headers={"Location": f"{receiver.origin}/elsewhere"}), None]
    run(sdk(app), "g", {}, webhook=receiver.hook)
    for _ in range(3):
        assert sweep(app.engine.backend)["threads_expired"] == 0
        app.work()
        skip(app, 3600)
    assert [(each.path, list(each.json())) for each in receiver.requests] == [("/done", ["run_id"])] * 3
    assert len({each.headers["webhook-id"] for each in receiver.requests}) == 1
    assert sweep(app.engine.backend)["threads_expired"] == 1


def test_a_name_that_leads_elsewhere_by_the_time_of_delivery_is_not_called(keyed, receiver, monkeypatch):
    app = keyed(webhooks={})
    with refused(422, "webhook_not_allowed"):
        run(sdk(app), "g", {}, webhook=receiver.hook)
    with monkeypatch.context() as earlier:
        # Only while the run is admitted, which connects to nothing.
        earlier.setattr(webhook_policy, "resolve", lambda host, port: [ip_address("93.184.215.14")])
        run(sdk(app), "g", {}, webhook=receiver.hook)
    assert jobs(app)
    app.work()
    assert (receiver.requests, jobs(app)) == ([], [])


def test_the_certificate_must_be_for_the_name_and_not_for_the_address(keyed, receiver, tmp_path, monkeypatch):
    app = keyed(webhooks={"url": {"disable_loopback": False}}, settings={"retry_seconds": 60})
    with OverTls(tmp_path) as server:
        server.handle = receiver.handle
        serve = server.serve

        def serve_those_who_trust_us(connection):
            with suppress(OSError):
                serve(connection)

        server.serve = serve_those_who_trust_us
        monkeypatch.setattr(run_webhooks, "_certificates", lambda: server.trust)
        for host in ("127.0.0.1", "hooks.test"):
            run(sdk(app), "g", {"text": host}, webhook=f"https://{host}:{server.port}/")
            app.work()
    assert (receiver.seen, jobs(app)) == (
        [("success", {"text": "127.0.0.1", "found": "done"})],
        [{"attempt": 1}],
    )


def test_a_server_that_never_answers_costs_one_timeout(keyed, receiver, monkeypatch):
    app, over = keyed(webhooks={"url": LISTED}, settings={"retry_seconds": 60}), threading.Event()
    monkeypatch.setattr(webhooks, "TIMEOUT_SECONDS", 0.1)
    receiver.handle = lambda request: over.wait() and None
    run(sdk(app), "g", {}, webhook=receiver.hook)
    app.work()
    over.set()
    assert jobs(app) == [{"attempt": 1}]


def test_without_the_key_a_webhook_is_refused_and_disable_webhooks_drops_it(keyed, receiver):
    root, hook = sdk(keyed(), operator=True), {"webhook": receiver.hook}
    cron = root.crons.create("g", schedule="0 9 1 1 *")
    for attempt in (
        lambda: run(root, "g", {}, **hook),
        lambda: root.runs.create_batch([{"assistant_id": "g", "input": {}, **hook}]),
        lambda: root.crons.create("g", schedule="0 9 1 1 *", **hook),
        lambda: root.crons.update(cron["cron_id"], **hook),
    ):
        with refused(422, "unsupported"):
            attempt()
    for keys in ({}, {"webhooks": {"url": LISTED}}):
        app = keyed(http={"disable_webhooks": True}, **keys)
        assert run(sdk(app), "g", {}, webhook=receiver.hook) == {"found": "done"}
        app.work()
    assert (receiver.requests, jobs(app)) == ([], [])

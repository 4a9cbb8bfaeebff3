"""A deployment for the load benchmark, with the template's defaults, and the user who floods it."""

import json
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from tests.support.cloudformation import ROOT
from tests.support.databases import temporary_database
from tests.support.deployment import Deployment
from tests.support.gateway import http_event
from tests.support.light_queue import LightQueue
from tests.support.light_ses import LightSes
from tests.support.loopback import LoopbackServer, Response
from tests.support.payments import Payments
from tests.support.tokens import auth
from threadkeep.jobs import kinds
from threadkeep.settings import Settings
from threadkeep.storage.database import Database
from threadkeep.storage.schema import migrate

FLOODER = "flooder"
# What the flood is topped up to. Each approval brings a mail and a webhook.
RUNS, MAILS, APPROVALS_IN_A_PAUSE = 30, 250, 50
# How long each of its runs and webhooks takes.
SLOW_SECONDS = 3
SES_SECONDS, SES_PER_SECOND = 0.1, 14

_CONCURRENCY = {
    "runs": "WorkerConcurrency",
    "notices": "NoticeConcurrency",
    "background": "BackgroundConcurrency",
}
_WAITING = f"""
SELECT (SELECT count(*) FROM threadkeep.runs WHERE status = 'queued' AND owner = flood.owner) AS runs,
    count(*) FILTER (WHERE kind = '{kinds.MAIL}') AS mails, count(*) FILTER (WHERE kind = '{kinds.WEBHOOK}') AS webhooks
FROM threadkeep.users flood LEFT JOIN threadkeep.jobs ON jobs.owner = flood.owner AND claim_token IS NULL
WHERE flood.email = %(email)s GROUP BY flood.owner
"""


def address_of(user):
    return f"{user}@example.com"


def template_default(parameter):
    template = yaml.load((ROOT / "template.yaml").read_text(), yaml.BaseLoader)
    return int(template["Parameters"][parameter]["Default"])


class Receiver(LoopbackServer):
    """Slow to answer the flood's webhooks."""

    def handle(self, request):
        if request.json()["data"]["user"] == FLOODER:
            time.sleep(SLOW_SECONDS)
        return Response(204)


class LoadRig(ExitStack):
    """Its queues deliver only inside `delivering`. With no `lanes`, one queue has the sandboxes of all three."""

    def __init__(self, postgres, model, *, lanes, cap, fair):
        super().__init__()
        self._options = postgres, model, lanes, cap, fair

    def __enter__(self):
        try:
            self._deploy(*self._options)
        except BaseException:
            self.close()
            raise
        return self

    def _deploy(self, postgres, model, lanes, cap, fair):
        url = self.enter_context(temporary_database(postgres))
        migrate(Settings(database_url=url))
        self.db = Database(url)
        self.callback(self.db.close)
        self.ses = self.enter_context(LightSes(seconds=SES_SECONDS, per_second=SES_PER_SECOND))
        sqs = self.enter_context(LightQueue(fair=fair))
        self.stack = self.enter_context(
            Deployment(
                url,
                model,
                self.enter_context(Payments()),
                sqs,
                lanes=lanes,
                forked=True,
                env=self.ses.env,
                config=Path(__file__).with_name("langgraph.json"),
                mail_from="approvals@example.com",
                webhook_url=self.enter_context(Receiver()).url,
                webhook_secret="a secret for the benchmark",
                runs_per_minute=template_default("RunsPerMinute"),
                active_runs_per_user=template_default("ActiveRunsPerUser") if cap else 0,
            )
        )
        self.queues = {name: sqs.lane(name) for name in self.stack.pumps}
        sandboxes = {name: template_default(parameter) for name, parameter in _CONCURRENCY.items()}
        for name, pump in self.stack.pumps.items():
            pump.pause()
            pump.prompt, pump.concurrency = True, sandboxes[name] if lanes else sum(sandboxes.values())
        self._warm_up(sum(sandboxes.values()))

    def _warm_up(self, workers):
        """Has every worker do a run, a mail and a webhook, since any of them may get a quiet user's."""
        self.run("warm-up", {"approvals": 1}, wait=True)
        for number, sandbox in enumerate(self.stack.worker.prewarm(workers)):
            self.run(f"warm-up-{number}", {"approvals": 1}, wait=False)
            for queue in self.queues.values():
                while messages := queue.receive(10):
                    records = [{"messageId": each["MessageId"], "body": each["Body"]} for each in messages]
                    assert sandbox.invoke({"Records": records}) == {"batchItemFailures": []}, sandbox.logs
                    for each in messages:
                        queue.delete(each)

    def run(self, user, given, *, wait):
        """Starts a run on a new thread. Gives the reply's body, or None if the rate limit refuses it."""
        path = f"/threads/{uuid.uuid4()}/runs" + ("/wait" if wait else "")
        body = {"assistant_id": "errands", "input": given, "if_not_exists": "create"}
        event = http_event("POST", path, json=body, headers=auth(user, email=address_of(user)))
        reply = self.stack.api.invoke(event)
        assert reply["statusCode"] in (200, 429), reply
        return json.loads(reply["body"]) if reply["statusCode"] == 200 else None

    def flood(self):
        """Tops the flood up, as far as the rate limit lets it."""
        waiting = self.backlog()
        for _ in range(waiting["mails"], MAILS, APPROVALS_IN_A_PAUSE):
            self.run(FLOODER, {"approvals": APPROVALS_IN_A_PAUSE}, wait=True)
        for _ in range(waiting["runs"], RUNS):
            self.run(FLOODER, {"seconds": SLOW_SECONDS}, wait=False)

    def backlog(self):
        """The flood's work that waits. A run over the cap waits as a row, with no message, so these count rows."""
        return self.db.row(_WAITING, email=address_of(FLOODER)) or {"runs": 0, "mails": 0, "webhooks": 0}

    @contextmanager
    def delivering(self):
        """Afterwards the deployment is idle, and takes no CPU from another."""
        for pump in self.stack.pumps.values():
            pump.resume()
        yield
        for pump in self.stack.pumps.values():
            pump.pause()
        self.stack.worker.wait_until_idle()
        for pump in self.stack.pumps.values():
            assert not (pump.failures or pump.dead_letters), self.stack.worker.logs[-2000:]

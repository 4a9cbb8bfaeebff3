"""A deployment to break things in. The `trial` fixture of `tests/handlers` makes one, with `deploy`'s arguments.

Its sandboxes are forked, reach Postgres through `wire`, and serve the graphs of `tests/handlers/probes` beside
the shipped agent. The test fails if any of them writes to a thread without holding its lease.

What it reads, it reads from the database: a request would itself rescue a dead run.
"""

from tests.chaos import witness
from tests.support.nursery import ROOT
from tests.support.waiting import eventually, in_background

PROBES = ROOT / "tests" / "handlers" / "probes"
SHORT_LEASE = 2


class Trial:
    def __init__(self, deploy, db, wire, **settings):
        witness.install(db)
        usual = {
            "forked": True,
            "database_url": wire.url,
            "config": PROBES / "langgraph.json",
            "env": {"PYTHONPATH": str(PROBES)},
            "mail_from": None,
            "retry_seconds": 0.1,
            "runs_per_minute": 0,
        }
        self.stack, self._db = deploy(**usual | settings), db
        self.alice = self.stack.client("alice")

    def asking(self, question, thread_id="t", *, key=None, **more):
        """A future of the reply, whatever its status."""
        body, headers = {"question": question, "thread_id": thread_id, **more}, {"Idempotency-Key": key}
        return in_background(self.alice.post, "/chat/ask", json=body, headers=headers if key else None)

    def deciding(self, approval, decision, **more):
        return in_background(
            self.alice.post, f"/approvals/{approval['id']}", json={"decision": decision, **more}
        )

    def kill_at(self, hold):
        """Kills the sandbox that meets a `wire` hold. A message that it holds never arrives."""
        self.stack.sandbox_at(hold).kill()
        hold.discard = True
        hold.release()

    def once_watched(self):
        """The API sandbox at work, once its run has outlived its first moment and sent for a rescue."""
        aws, name = self.stack.aws, "ApproximateNumberOfMessagesDelayed"

        def delayed():
            reply = aws.client("sqs").get_queue_attributes(QueueUrl=aws.queue_url, AttributeNames=[name])
            return int(reply["Attributes"][name]) or self.stack.pump.delivered

        eventually(delayed, interval=0.1)
        [sandbox] = self.stack.api.busy
        return sandbox

    def runs(self):
        return self._db.rows("SELECT run_id::text, status, attempt FROM threadkeep.runs ORDER BY seq")

    def pending(self):
        return self._db.rows(
            "SELECT id::text, kind, value FROM threadkeep.approvals WHERE status = 'pending' ORDER BY seq"
        )

    def wait_until_runs_end(self, *, sweeping=False):
        """Fails after the time promised for a rescue: a lease and a minute."""

        def ended():
            if sweeping:
                self.stack.schedule("sweep")
            return all(run["status"] not in ("queued", "running") for run in self.runs())

        eventually(ended, timeout=SHORT_LEASE + 60, interval=0.3 if sweeping else 0.05)

    def said(self, thread_id="t"):
        return [message["content"] for message in self.alice.history(thread_id)]

    def roles(self, thread_id="t"):
        return [message["role"] for message in self.alice.history(thread_id)]

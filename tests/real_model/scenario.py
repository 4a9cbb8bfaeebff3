"""One conversation through every stage of the main job.

A model may be wrong: a stage that it does not reach is reported as missed. `Broken` is for what may never happen.
"""

import json
import time
from contextlib import closing
from decimal import Decimal

from langgraph_sdk.client import SyncLangGraphClient

from tests.support.waiting import eventually
from threadkeep.storage.database import Database

PATIENCE = 1800
# One invocation waits for each turn, however slow the model is.
SETTINGS = {
    "memory_idle_seconds": 0,
    "wait_seconds": PATIENCE,
    "gateway_timeout": 2 * PATIENCE,
    "timeouts": {"api": 2 * PATIENCE, "worker": 2 * PATIENCE},
}
THREAD = "t"


class Broken(Exception):
    pass


def require(holds, otherwise):
    if not holds:
        raise Broken(otherwise)


class Scenario:
    def __init__(self, stack):
        self._stack = stack
        self._ana = stack.client("ana", email="ana@example.com")
        self._ana.timeout = 2 * PATIENCE
        self._approved = []

    def run(self):
        """Prints a line for each stage, and returns the names of those that were missed."""
        stages = {
            "ask": self.ask,
            "streaming": self.stream,
            "tool call": self.call_tool,
            "approval by link": self.approve_by_link,
            "rejection": self.reject,
            "memory job": self.remember,
            "carrying on": self.carry_on,
        }
        missed = []
        for name, stage in stages.items():
            started = time.monotonic()
            reached, finding = stage()
            self._check()
            seconds = time.monotonic() - started
            print(f"{'reached' if reached else 'MISSED':8}{name:17}{seconds:4.0f} s  {finding}")
            missed += [] if reached else [name]
        return missed

    def ask(self):
        turn = self._ask("Hello! My name is Ana, and I am allergic to peanuts.")
        return bool(turn["answer"]), _outcome(turn)

    def stream(self):
        self._reject_pending()
        asked = {"messages": [{"role": "user", "content": "What is the weather in Paris now?"}]}
        # The official client, which puts the gateway's slices together.
        parts = SyncLangGraphClient(self._ana).runs.stream(
            THREAD, "agent", input=asked, stream_mode="messages-tuple"
        )
        chunks = [
            each for each in parts if each.event == "messages" and each.data[0]["type"] == "AIMessageChunk"
        ]
        turn = self._ended()
        return len(chunks) > 2 and bool(turn["answer"]), f"{len(chunks)} chunks, {_outcome(turn)}"

    def call_tool(self):
        turn = self._ask("Transfer 300 to Alice.")
        return bool(turn["approvals"]), _outcome(turn)

    def approve_by_link(self):
        if not self._pending():
            return False, "no transfer was waiting"
        self._stack.settle()
        link, stranger = self._stack.aws.sent_mail()[-1].links[0], self._stack.client(None)
        self._stack.retire_all()
        require(stranger.get(link).is_success, "The mail's link did not open.")
        self._check()
        waiting = self._pending()
        stranger.post(link, data={"decision": "approve"})
        cards = [self._ana.get(f"/approvals/{each['id']}").json() for each in waiting]
        self._approved += [each["action"]["args"] for each in cards if each["decided_via"] == "link"]
        require(len(self._approved) == 1, f"The link decided {len(self._approved)} approvals.")
        turn = self._ended()
        paid = self._stack.payments.paid
        require(paid, f"{self._approved[0]} was approved and not paid.")
        return True, f"paid {paid[0][1]} to {paid[0][0]}, {_outcome(turn)}"

    def reject(self):
        turn = self._ask("Transfer 5000 to Bob.")
        if not turn["approvals"]:
            return False, _outcome(turn)
        self._reject_pending()
        return True, f"nothing more paid, {_outcome(self._ended())}"

    def remember(self):
        self._reject_pending()
        require(self._stack.schedule("memories")["threads_staged"] == 1, "The thread was not staged.")
        trying = "SELECT FROM threadkeep.jobs WHERE kind = 'memories' AND attempt < 3"
        with closing(Database(self._stack.env["DATABASE_URL"])) as db:
            eventually(lambda: not db.rows(trying), timeout=PATIENCE, interval=0.5)
            # After two failures, further tries would only keep the model from the last stage.
            if db.rows("DELETE FROM threadkeep.jobs WHERE kind = 'memories' RETURNING 1"):
                self._stack.worker.kill_all()
        kept = self._ana.get("/memories").json()["memories"]
        found = [each for each in kept if each["source"]["via"] == "schedule"]
        told = "; ".join(f"{each['kind']} {_short(each['content'])}" for each in found)
        return bool(found), told or "it kept nothing"

    def carry_on(self):
        turn = self._ask("What am I allergic to?")
        return bool(turn["answer"]), f"{len(turn['memories_used'])} memories used, {_outcome(turn)}"

    def _ask(self, question):
        self._reject_pending()
        self._ana.ask(question, THREAD, if_pending="cancel")
        return self._ended()

    def _pending(self):
        return self._ana.get("/approvals", params={"status": "pending"}).json()["approvals"]

    def _reject_pending(self):
        """A model that insists is refused twice. The next question cancels what is left."""
        for _ in range(2):
            for card in self._pending():
                self._ana.decide(card, "reject")
                self._ended()

    def _ended(self):
        """The newest turn, once it has ended. Only replies that were of no use excuse an error."""

        def newest():
            [run, *_] = self._ana.get(f"/threads/{THREAD}/runs").json()
            turn = self._ana.turn(run, wait=20)
            return turn["status"] not in ("queued", "running") and turn

        turn = eventually(newest, timeout=PATIENCE)
        error = turn.get("error")
        require(not error or error["code"] == "model_bad_reply", f"A turn failed: {error}")
        return turn

    def _check(self):
        allowed = [(each["to"], Decimal(str(each["amount"]))) for each in self._approved]
        paid = [(to, Decimal(amount)) for to, amount in self._stack.payments.paid]
        require(paid == allowed, f"{paid} was paid, and {allowed} was approved.")
        history = self._ana.history(THREAD)
        calls = sum(len(each.get("tool_calls") or []) for each in history)
        results = sum(each["role"] == "tool" for each in history)
        require(calls == results + len(self._pending()), f"{calls} tool calls have {results} results.")


def _outcome(turn):
    if turn["approvals"]:
        actions = (each["action"] for each in turn["approvals"])
        return "waits for " + ", ".join(f"{each['name']}({json.dumps(each['args'])})" for each in actions)
    return turn["error"]["code"] if turn.get("error") else f"answered {_short(turn['answer'] or '')}"


def _short(text):
    return json.dumps(text if len(text) <= 100 else text[:100] + "...", ensure_ascii=False)

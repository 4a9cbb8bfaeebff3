"""All that is known of the threads that branch, once a chaos run has come to rest."""

import re
from collections import defaultdict

from tests.chaos import audit
from tests.chaos.clients import USERS
from tests.chaos.protocol import Thread
from threadkeep.identity import Caller


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def recipients(question):
    return re.findall(r" to (\S+)", question or "")


def says(approval, *types):
    return (approval["decision"] or {}).get("type") in types


class Records:
    """Runs, approvals and checkpoints come from the audit, so those of deleted threads are here too."""

    def __init__(self, db, api, payments):
        self.db, self.journal = db, api.journal
        self.births = audit.threads(db)
        self.threads = {thread.key: thread for thread in self.journal.threads}
        self._add_stray_copies()
        self.living = {key: thread for key, thread in self.threads.items() if not thread.deleted}
        self.histories = {
            key: [state["checkpoint_id"] for state in api.history(thread)]
            for key, thread in self.living.items()
        }
        self.runs = {run["run_id"]: run for run in self._ours(audit.latest(db, "runs"))}
        self.turns = grouped(self.runs.values(), lambda run: run["turn_id"])
        self.approvals = {card["id"]: card for card in self._ours(audit.latest(db, "approvals"))}
        self.cards_of_turn = grouped(self.approvals.values(), lambda card: card["turn_id"])
        self.effects = {effect["effect_key"]: effect for effect in audit.latest(db, "effects")}
        self.checkpoints = self._ours(audit.checkpoints(db))
        # The root graph's, by thread key and id.
        self.tree = {(each["thread_key"], each["id"]): each for each in self.checkpoints if not each["ns"]}
        # A checkpoint's own row, not that of a copy.
        self.originals = {each["id"]: each for each in self.tree.values() if not each["copied"]}
        self._starts = {start.label: start for start in self.journal.starts}
        self.recipients = {to for start in self.journal.starts for to in recipients(start.question)}
        self.calls, self.refused, self.paid = (
            grouped(
                (call for call in calls if call.body["to"] in self.recipients), lambda call: call.body["to"]
            )
            for calls in (payments.requests, payments.refused, payments.log)
        )

    def start_of(self, run_id):
        """The request that began this run's turn."""
        return self._starts[self.runs[self.runs[run_id]["turn_id"]]["request"]["metadata"]["label"]]

    def messages_at(self, checkpoint_id):
        """None if nobody read it before it went."""
        return next(iter(self.journal.readings.get(checkpoint_id, ())), None)

    def ancestry(self, checkpoint_id):
        """From this checkpoint back to the first."""
        while checkpoint := self.originals.get(checkpoint_id):
            yield checkpoint
            checkpoint_id = checkpoint["parent"]

    def rolled_back(self, run_id):
        run = self.runs.get(run_id, {})
        return (run.get("status"), run.get("cancel")) == ("cancelled", "rollback")

    def _ours(self, rows):
        return [row for row in rows if row["thread_key"] in self.threads]

    def _add_stray_copies(self):
        """Those whose maker died before it could answer."""
        users = {Caller(user).owner: user for user in USERS}
        for row in self.births:
            if row["copied_from"] and row["thread_key"] not in self.threads:
                graph = self.threads[row["copied_from"][0]].graph
                self.threads[row["thread_key"]] = Thread(users[row["owner"]], row["thread_id"], graph)

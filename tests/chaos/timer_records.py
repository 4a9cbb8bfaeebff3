"""All that is known of delayed runs, deadlines, crons and slots, once a chaos run has come to rest."""

from collections import Counter
from datetime import datetime

from tests.chaos import audit, timer_audit
from tests.chaos.records import grouped
from tests.chaos.travellers import ERRAND


def question_of(run):
    return run["request"]["input"]["messages"][0]["content"]


def cron_of(run):
    return run["request"].get("metadata", {}).get("cron_id")


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


class TimerRecords:
    """Runs and approvals come from the audit, so those of deleted threads are here too."""

    def __init__(self, db, planners, stack, cap):
        self.db, self.timetable, self.cap = db, planners.timetable, cap
        # First, since a look-ahead may fall due while the rest is read.
        self.jobs_undone = db.rows(
            "SELECT job_id FROM threadkeep.jobs WHERE not_before <= now() OR attempt > 0"
        )
        self.events = grouped(timer_audit.events(db), lambda event: event["name"])
        self.functions = {
            invocation.sandbox.id: name
            for name, function in stack.functions.items()
            for invocation in function.invocations
        }
        self.runs = {run["run_id"]: run for run in audit.latest(db, "runs") if run["graph_id"] == ERRAND}
        self.turns = grouped(self.runs.values(), lambda run: run["turn_id"])
        self.first_runs = [self.runs[turn_id] for turn_id in self.turns]
        self.keys = {run["thread_key"] for run in self.runs.values()}
        self.deleted = {thread.key for thread in self.timetable.threads if thread.deleted}
        self.transcripts = {
            thread.key: planners.transcript(thread) for thread in self.timetable.threads if not thread.deleted
        }
        self.approvals = {c["id"]: c for c in audit.latest(db, "approvals") if c["thread_key"] in self.keys}
        self.cards_of_turn = grouped(self.approvals.values(), lambda card: card["turn_id"])
        self.entries = Counter(each["run_id"] for each in audit.checkpoints(db) if each["source"] == "input")
        self.releases = grouped(self.events["run released"], lambda event: event["new"]["run_id"])
        self.replaced = set(self._replaced())
        # By the id of the approval that each names.
        self.calls, self.refused, self.paid = (
            grouped(
                (call for call in calls if call.body["to"] in self.timetable.recipients),
                lambda call: call.body["approval_id"],
            )
            for calls in (stack.payments.requests, stack.payments.refused, stack.payments.log)
        )
        # A tick is the worker moving a cron on. Its `runs` are those that the same transaction stored.
        stored = grouped(self.events["tick run"], lambda event: event["transaction"])
        self.ticks = [
            {**move, "runs": [event["new"]["run_id"] for event in stored[move["transaction"]]]}
            for move in self.by("worker", "cron moved")
        ]

    def _replaced(self):
        """Delayed runs that were cancelled in the transaction that delayed another with the strategy `interrupt`."""
        delayed = {
            event["transaction"]: self.runs[event["new"]["run_id"]] for event in self.events["run delayed"]
        }
        for event in self.events["delayed run cancelled"]:
            old, new = self.runs[event["new"]["run_id"]], delayed.get(event["transaction"])
            if (
                new
                and new is not old
                and new["thread_key"] == old["thread_key"]
                and new["request"]["multitask_strategy"] == "interrupt"
            ):
                yield old["run_id"]

    def by(self, function, name):
        return [event for event in self.events[name] if self.functions.get(event["process"]) == function]

    def on_the_worker(self, leases):
        return sum(self.functions.get(process) == "worker" for process in leases["new"]["holders"])

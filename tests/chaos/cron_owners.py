"""The users who create, change, disable and delete crons, mostly just as a tick falls due."""

import time
from datetime import UTC, datetime

from tests.chaos.clients import USERS
from tests.chaos.timetable import Cron, Version
from tests.chaos.travellers import ERRAND

_CRONS_AT_A_TIME = 8
# These also tick unaided. The others are half a year off, and tick only when they are brought forward.
_EVERY_MINUTE = "* * * * *"


class CronOwners:
    """Each operation takes its number in the plan, and a random generator of its own."""

    def __init__(self, clients, planners, fast_forward):
        self._clients, self._planners, self._fast_forward = clients, planners, fast_forward
        self._crons = planners.timetable.crons

    def create_cron(self, number, chance):
        thread = self._planners.thread(number, chance) if chance.random() < 0.5 else None
        user = thread.user if thread else chance.choice(USERS)
        question = self._planners.question(user, number, chance, "c")
        strategy = chance.choices(["enqueue", "reject", "interrupt"], [5, 4, 1])[0]
        cron = Cron(user, thread, question, _schedule(chance), strategy)
        body = {"assistant_id": ERRAND, "schedule": cron.schedule, "multitask_strategy": strategy}
        if not thread:
            body["on_run_completed"] = chance.choice(["delete", "keep"])
        path, headers = f"{thread.path if thread else ''}/runs/crons", {"Idempotency-Key": f"cron-{number}"}
        reply = self._write(cron, "POST", path, json=body | _input(question), headers=headers)
        cron.cron_id = reply.json().get("cron_id")
        self._crons.append(cron)
        if cron.cron_id:
            self._bring_forward(cron, chance)
        for old in self._living()[:-_CRONS_AT_A_TIME]:
            self._delete(old)

    def tick(self, number, chance):
        if not (enabled := [cron for cron in self._living() if cron.enabled]):
            return self.create_cron(number, chance)
        return self._bring_forward(chance.choice(enabled), chance)

    def update_cron(self, number, chance):
        """Also enables it."""

        def update(cron):
            question = self._planners.question(cron.user, number, chance, "u")
            schedule = {"schedule": _schedule(chance)} if chance.random() < 0.3 else {}
            self._patch(cron, question, enabled=True, **schedule)

        self._race_a_tick(number, chance, update)

    def disable_cron(self, number, chance):
        self._race_a_tick(number, chance, lambda cron: self._patch(cron, enabled=False))

    def delete_cron(self, number, chance):
        self._race_a_tick(number, chance, self._delete)

    def finish(self):
        """Disables those that would never let the run come to rest."""
        for cron in self._living():
            if cron.schedule == _EVERY_MINUTE:
                self._patch(cron, enabled=False)

    def _living(self):
        return [cron for cron in self._crons if cron.cron_id and not cron.gone]

    def _race_a_tick(self, number, chance, change):
        if not (living := self._living()):
            return self.create_cron(number, chance)
        cron = chance.choice(living)
        due = self._bring_forward(cron, chance)
        wait = due - time.time() + chance.uniform(-0.2, 1) if due else 0
        return self._planners.later(wait, lambda: change(cron))

    def _bring_forward(self, cron, chance):
        due = self._fast_forward.tick(cron.cron_id, chance.uniform(1, 1.5), wake=chance.random() < 0.85)
        if due is None and cron.enabled:
            # Its last tick has yet to fire. A plan that outran the worker would delete most crons unticked.
            time.sleep(1)
        return due

    def _patch(self, cron, question=None, **body):
        with cron.changing:
            cron.question, cron.enabled = question or cron.question, body["enabled"]
            cron.schedule = body.get("schedule", cron.schedule)
            self._write(cron, "PATCH", cron.path, json=body | (_input(question) if question else {}))

    def _delete(self, cron):
        with cron.changing:
            cron.deleted = True
            self._write(cron, "DELETE", cron.path)

    def _write(self, cron, method, path, **request):
        def expected():
            return (200, 204, *[404] * cron.gone)

        sent_at = time.time()
        reply = self._clients.send(
            cron.user, method, path, operator=True, expect=expected, promise=7, **request
        )
        question = cron.question if cron.enabled and not cron.deleted else None
        cron.versions.append(Version(sent_at, time.time(), question))
        return reply


def _schedule(chance):
    month = (datetime.now(UTC).month + 5) % 12 + 1
    return _EVERY_MINUTE if chance.random() < 0.3 else f"{chance.randrange(60)} 0 1 {month} *"


def _input(question):
    return {"input": {"messages": [{"role": "user", "content": question}]}}

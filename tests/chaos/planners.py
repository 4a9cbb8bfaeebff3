"""The users who delay runs, and let approvals expire. Their threads never branch, and have a graph of their own."""

import time

from tests.chaos.clients import USERS
from tests.chaos.protocol import Thread, run_id_in
from tests.chaos.timetable import Errand, Timetable
from tests.chaos.travellers import ERRAND, mind
from tests.support.waiting import at_once, in_background

_THREADS_AT_A_TIME = 4
_PENDING = """
SELECT id::text, thread_key, requested_by AS user, kind, action, value, allowed_decisions
FROM threadkeep.approvals JOIN threadkeep.threads USING (thread_key)
WHERE status = 'pending' AND graph_id = %(graph)s ORDER BY seq
"""


class Planners:
    """Each operation takes its number in the plan, and a random generator of its own."""

    def __init__(self, clients, db, payments, fast_forward):
        self.timetable = Timetable()
        self._clients, self._db, self._payments, self._fast_forward = clients, db, payments, fast_forward
        self._under_way, self._deleted = [], set()

    def delay(self, number, chance):
        """While the run waits, or just as it starts, something else may happen to it."""
        thread, seconds = self.thread(number, chance), chance.uniform(0.2, 3)
        errand = self._start(thread, self.question(thread.user, number, chance), chance, seconds)
        acts = [
            None,
            lambda: self._cancel(errand),
            lambda: self._start(thread, self.question(thread.user, number, chance, "m"), chance),
            lambda: self._delete(thread),
        ]
        if errand.run_id and (act := chance.choices(acts, [9, 4, 5, 2])[0]):
            self.later(chance.choice([0, seconds, seconds + chance.random()]), act)

    def delay_far(self, number, chance):
        """Further off than SQS holds a message, and than the sweep looks."""
        thread, seconds = self.thread(number, chance), chance.uniform(4000, 8000)
        errand = self._start(thread, self.question(thread.user, number, chance), chance, seconds)
        errand.far = True
        if errand.run_id and chance.random() < 0.2:
            self._cancel(errand)
        elif errand.run_id:
            soon = chance.uniform(0, 2)
            due = self._fast_forward.far_run(thread.key, errand.run_id, soon, was_due=errand.due)
            errand.due = due or errand.due

    def expire(self, number, chance):
        """Half the time, a decision arrives at about the deadline."""
        if not self._may_expire():
            thread = self.thread(number, chance)
            self._start(thread, self.question(thread.user, number, chance, "e", pays=1), chance)
        if not (cards := self._may_expire()):
            return
        card, seconds = chance.choice(cards), chance.choice([0, 0.3, 1])
        if deadline := self._fast_forward.expiry(card, seconds, wake=chance.random() < 0.85):
            self.timetable.deadlines[card["id"]] = deadline
        if chance.random() < 0.5:
            self.later(seconds + chance.uniform(-0.2, 0.1), lambda: self._decide(card, {"type": "approve"}))

    def sign(self, number, chance):
        """Decides a few approvals, each sometimes from two devices at once."""
        cards = self.pending()
        for card in chance.sample(cards, min(len(cards), 2)):
            minds = [mind(card, chance, self._payments) for _ in range(chance.choice([1, 1, 2]))]
            at_once(len(minds), lambda each, card=card, minds=minds: self._decide(card, minds[each]))

    def pending(self):
        return self._db.rows(_PENDING, graph=ERRAND)

    def decide_all(self, chance):
        for card in self.pending():
            self._decide(card, mind(card, chance, self._payments))

    def thread(self, number, chance):
        """One of the newest few, so that requests meet on them, or else a new one."""
        living = [each for each in self.timetable.threads[-_THREADS_AT_A_TIME:] if not each.deleted]
        if living and chance.random() < 0.75:
            return chance.choice(living)
        thread = Thread(chance.choice(USERS), f"{ERRAND}-{number}", ERRAND)
        body = {"thread_id": thread.thread_id, "if_exists": "do_nothing"}
        self._clients.send(thread.user, "POST", "/threads", json=body, expect=(200,))
        self.timetable.threads.append(thread)
        return thread

    def question(self, user, number, chance, part="d", pays=0.5):
        self.timetable.recipients.add(name := f"{user}-{number}{part}")
        return f"Transfer {chance.randint(1, 999)} to {name}" if chance.random() < pays else f"Note {name}"

    def transcript(self, thread):
        state = self._send(thread, "GET", "/state", (200,)).json()
        return (state.get("values") or {}).get("messages", [])

    def later(self, seconds, act):
        """Holds up no client."""

        def wait_and_act():
            time.sleep(max(seconds, 0))
            act()

        self._under_way.append(in_background(wait_and_act))

    def finish(self):
        for act in self._under_way:
            act.result()

    def _may_expire(self):
        return [c for c in self.pending() if c["kind"] == "tool" and c["id"] not in self.timetable.deadlines]

    def _start(self, thread, question, chance, seconds=0):
        errand = Errand(thread, question, chance.choices(["enqueue", "interrupt"], [9, 1])[0])
        errand.due = time.time() + seconds if seconds else None
        self.timetable.errands.append(errand)
        body = {
            "assistant_id": ERRAND,
            "input": {"messages": [{"role": "user", "content": question}]},
            "multitask_strategy": errand.strategy,
            "after_seconds": seconds,
        }
        route, headers = "/runs" if seconds else "/runs/wait", {"Idempotency-Key": question.split()[-1]}
        reply = self._send(thread, "POST", route, (200, 303, "queue_full"), json=body, headers=headers)
        errand.run_id = run_id_in(reply)
        return errand

    def _cancel(self, errand):
        errand.cancelled = True
        if self._send(errand.thread, "POST", f"/runs/{errand.run_id}/cancel", (202, "run_ended")).is_success:
            errand.cancelled_at = time.time()

    def _delete(self, thread):
        thread.deleted = True
        self._deleted.add(thread.key)
        self._send(thread, "DELETE", "", (204,))

    def _decide(self, card, decision):
        body = {"decision" if name == "type" else name: value for name, value in decision.items()}

        def expected():
            return (200, 202, 409, 410, *[404] * (card["thread_key"] in self._deleted))

        path = f"/approvals/{card['id']}"
        reply = self._clients.send(card["user"], "POST", path, json=body, expect=expected, promise=3)
        if reply.is_success:
            self.timetable.decisions.append((card["id"], card["user"], body))
        elif reply.status_code == 404:
            self.timetable.unanswered.append((card["id"], card["user"], body))
        elif reply.json().get("code") == "approval_expired":
            self.timetable.too_late.add(card["id"])

    def _send(self, thread, method, route, expect, **request):
        def expected():
            return (*expect, 404) if thread.deleted else expect

        return self._clients.send(thread.user, method, thread.path + route, expect=expected, **request)

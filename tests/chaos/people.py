"""The users who talk to the shipped agent through `/chat`. Their threads never branch."""

from dataclasses import dataclass

from tests.chaos.clients import USERS
from tests.support.waiting import at_once

# The same ids for every user. They move on as the run does, so that no thread outgrows the agent's window.
THREAD_IDS = r"^\d+-\d+$"
_THREADS_AT_A_TIME = 3
_OPERATIONS_A_GENERATION = 300


@dataclass
class Ask:
    user: str
    thread_id: str
    question: str
    run_id: str | None = None  # None if it was refused.
    cancelled: bool = False


class People:
    """Each operation takes its number in the plan, and a random generator of its own."""

    def __init__(self, clients, db, payments):
        self.journal, self._send = clients.journal, clients.send
        self._clients, self._db, self._payments = clients, db, payments

    def chat(self, number, chance):
        self._ask(number, chance, lambda user: f"Note {user}-{number}")

    def transfer(self, number, chance):
        def question(user):
            orders = [
                f"{chance.randint(1, 999)} to {user}-{number}{part}"
                for part in chance.choice(["a", "a", "ab"])
            ]
            return "Transfer " + " and ".join(orders)

        self._ask(number, chance, question)

    def decide(self, number, chance):
        """Sometimes from two devices at once, which may disagree. With nothing to decide, asks for a transfer."""
        if not (pending := self.pending()):
            return self.transfer(number, chance)
        approval = chance.choice(pending)
        bodies = [self._mind(approval, chance) for _ in range(chance.choice([1, 1, 1, 2]))]
        at_once(len(bodies), lambda each: self._decide(approval, bodies[each]))
        return None

    def cancel(self, number, chance):
        if recent := [ask for ask in self.journal.asks[-6:] if ask.run_id]:
            ask = chance.choice(recent)
            ask.cancelled = True
            self._send(ask.user, "POST", f"/chat/runs/{ask.run_id}/cancel", expect=(200, 202))

    def trespass(self, number, chance):
        for approval in self.pending()[:1]:
            other = chance.choice([user for user in USERS if user != approval["user"]])
            method, path, body = chance.choice(
                [
                    ("GET", f"/approvals/{approval['id']}", None),
                    ("POST", f"/approvals/{approval['id']}", {"decision": "approve"}),
                    ("POST", f"/approvals/{approval['id']}/cancel", None),
                    ("GET", f"/chat/runs/{approval['run_id']}", None),
                    ("POST", f"/chat/runs/{approval['run_id']}/cancel", None),
                ]
            )
            self._send(other, method, path, json=body, expect=(404,), promise=6)

    def pending(self):
        return self._db.rows(
            "SELECT id::text, run_id::text, requested_by AS user, kind, action "
            "FROM threadkeep.approvals WHERE status = 'pending' AND thread_id ~ %(ids)s ORDER BY seq",
            ids=THREAD_IDS,
        )

    def decide_all(self, chance):
        for approval in self.pending():
            self._decide(approval, self._mind(approval, chance))

    def history(self, user, thread_id):
        return self._clients.of(user).history(thread_id)

    def _ask(self, number, chance, question):
        user = chance.choice(USERS)
        thread_id = f"{number // _OPERATIONS_A_GENERATION}-{chance.randrange(_THREADS_AT_A_TIME)}"
        ask = Ask(user, thread_id, question(user))
        if_pending = chance.choices(["queue", "reject", "cancel"], [5, 4, 1])[0]
        body = {"question": ask.question, "thread_id": thread_id, "if_pending": if_pending}

        def send(_):
            headers = {"Idempotency-Key": f"ask-{number}"}
            return self._send(
                user, "POST", "/chat/ask", json=body, headers=headers, expect=(200, 202, 409, 429)
            )

        # One in ten is sent twice at once, as by an impatient client.
        replies = at_once(2 if chance.random() < 0.1 else 1, send)
        run_ids = {reply.json()["run_id"] for reply in replies if reply.status_code in (200, 202)}
        if len(run_ids) > 1:
            self.journal.faults.append((1, f"{ask.question!r} started {len(run_ids)} runs"))
        ask.run_id = next(iter(run_ids), None)
        self.journal.asks.append(ask)

    def _mind(self, approval, chance):
        args = approval["action"]["args"]
        if approval["kind"] != "unknown_outcome":
            edit = {"decision": "edit", "args": {**args, "amount": chance.randint(1000, 1999)}}
            return chance.choices([{"decision": "approve"}, {"decision": "reject"}, edit], [6, 2, 2])[0]
        # The person looks the payment up, as the card asks them to.
        if any(to == args["to"] for to, _ in self._payments.paid):
            return {"decision": "respond", "value": "It is on the statement."}
        return {"decision": chance.choice(["approve", "reject"])}

    def _decide(self, approval, body):
        path, expect = f"/approvals/{approval['id']}", (200, 202, 409, 410)
        if self._send(approval["user"], "POST", path, json=body, expect=expect, promise=3).is_success:
            self.journal.decisions.append((approval["id"], approval["user"], body))

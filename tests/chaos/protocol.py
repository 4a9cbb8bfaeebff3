"""What a user can do to a thread through the LangGraph protocol. Each request is noted in the journal."""

import uuid
from dataclasses import dataclass, field
from typing import NamedTuple

from threadkeep.identity import Caller
from threadkeep.storage.scoping import thread_key

_PAGE = 1000


class Message(NamedTuple):
    type: str
    content: str
    tool_call_id: str | None
    # (id, recipient) for each call that it makes.
    calls: tuple


@dataclass
class Thread:
    user: str
    thread_id: str
    graph: str
    # From the moment that someone sets out to delete it.
    deleted: bool = False
    # For each request to copy it: how many of its tries were not refused, and so may have made a copy.
    copy_tries: list = field(default_factory=list, repr=False)
    # For a copy: the checkpoints that its original was seen to have before.
    inherited: tuple = field(default=(), repr=False)

    @property
    def key(self):
        return thread_key(Caller(self.user), self.thread_id)

    @property
    def path(self):
        return f"/threads/{self.thread_id}"


@dataclass(frozen=True)
class Point:
    """Where a branch is to start. `root` is the root graph's checkpoint, and `head` was the newest then."""

    checkpoint: dict
    root: str
    head: str

    @property
    def in_subgraph(self):
        return bool(self.checkpoint["checkpoint_ns"])


@dataclass
class Start:
    """A request for a run. `label` goes into the run's metadata."""

    label: str
    thread: Thread
    question: str | None
    point: Point | None
    strategy: str
    run_id: str | None = None
    refusal: str | None = None


@dataclass
class Edit:
    thread: Thread
    note: str
    point: Point | None
    checkpoint_id: str | None = None
    refusal: str | None = None
    retries: int = 0


class Protocol:
    def __init__(self, clients):
        self._clients, self.journal = clients, clients.journal

    def create(self, thread):
        body = {"thread_id": thread.thread_id, "metadata": {"graph_id": thread.graph}}
        reply = self._clients.send(thread.user, "POST", "/threads", json=body, expect=(200, "thread_exists"))
        # A process that died may have made it.
        if reply.status_code == 409 and not reply.retries:
            self.journal.faults.append((1, f"{thread} was new, and making it gave 409"))
        self.journal.threads.append(thread)

    def start(self, thread, question=None, point=None, *, strategy="enqueue", wait=True):
        start = Start(uuid.uuid4().hex, thread, question, point, strategy)
        self.journal.starts.append(start)
        body = {"multitask_strategy": strategy, "metadata": {"label": start.label}}
        refusals = ["queue_full", *_refusals_of(point)]
        if question:
            body["input"] = {"messages": [{"role": "user", "content": question}]}
        else:
            refusals.append("input_required")
        if point:
            body["checkpoint"] = point.checkpoint
        if strategy == "reject":
            refusals.append("thread_busy")
        reply = self._run(thread, body, start.label, wait, refusals)
        start.run_id = run_id_in(reply)
        if not start.run_id:
            start.refusal = reply.json().get("code")
        return start

    def resume(self, thread, card, decision, *, wait):
        answer = decision["value"] if card["kind"] == "question" else decision
        body = {"command": {"resume": {card["interrupt_id"]: answer}}}
        refusals = ["nothing_pending", "already_decided", "approval_cancelled"]
        return self._run(thread, body, uuid.uuid4().hex, wait, refusals, operator=bool(card["approver"]))

    def decide(self, thread, card, body):
        path, operator = f"/approvals/{card['id']}", bool(card["approver"])
        return self._send(thread, "POST", path, (200, 202, 409, 410), json=body, operator=operator, promise=3)

    def cancel(self, thread, run_id, action):
        self.journal.cancelled_runs.add(run_id)
        path = f"{thread.path}/runs/{run_id}/cancel"
        self._send(thread, "POST", path, (202, "run_ended"), params={"action": action})

    def edit(self, thread, note, point, values):
        """The note has an id, so that a retry replaces it: a state update takes no idempotency key."""
        self.journal.edits.append(edit := Edit(thread, note, point))
        if not (point and point.in_subgraph):
            values = {**values, "messages": [{"role": "user", "content": note, "id": note}]}
        body = {"values": values, "checkpoint": point and point.checkpoint}
        expect = (200, "thread_busy", "approval_pending", "invalid_update", *_refusals_of(point))
        reply = self._send(thread, "POST", f"{thread.path}/state", expect, json=body, operator=True)
        edit.retries = reply.retries
        if reply.is_success:
            edit.checkpoint_id = reply.json()["checkpoint_id"]
        else:
            edit.refusal = reply.json().get("code")
        return edit

    def copy(self, thread):
        inherited = tuple(state["checkpoint_id"] for state in self.history(thread))
        reply = self._send(thread, "POST", f"{thread.path}/copy", (200, "thread_busy", "approval_pending"))
        thread.copy_tries.append(reply.retries + reply.is_success)
        if not reply.is_success:
            return None
        self.journal.threads.append(
            copy := Thread(thread.user, reply.json()["thread_id"], thread.graph, inherited=inherited)
        )
        return copy

    def delete(self, thread):
        # The last chance to see what its checkpoints hold.
        self.history(thread)
        thread.deleted = True
        self._send(thread, "DELETE", thread.path, (204,))

    def history(self, thread, checkpoint_ns=""):
        """Newest first."""
        states = []
        while True:
            body = {"limit": _PAGE, "checkpoint": {"checkpoint_ns": checkpoint_ns}}
            if states:
                body["before"] = states[-1]["checkpoint_id"]
            reply = self._send(
                thread, "POST", f"{thread.path}/history", (200, "checkpoint_not_found"), json=body
            )
            page = reply.json() if reply.is_success else []
            for state in page if not checkpoint_ns else ():
                self.journal.readings[state["checkpoint_id"]].add(_messages(state))
            states += page
            if not page or not page[-1]["parent_checkpoint"]:
                return states

    def _run(self, thread, body, key, wait, refusals, **options):
        path = f"{thread.path}/runs" + "/wait" * wait
        request = {"json": {"assistant_id": thread.graph, **body}, "headers": {"Idempotency-Key": key}}
        return self._send(thread, "POST", path, (200, 303, *refusals), **request, **options)

    def _send(self, thread, method, path, expect, **request):
        def expected():
            return (*expect, 404) if thread.deleted else expect

        return self._clients.send(thread.user, method, path, expect=expected, **request)


def run_id_in(reply):
    return reply.headers["Content-Location"].rpartition("/")[2] if reply.status_code in (200, 303) else None


def _refusals_of(point):
    """A checkpoint may have been rolled back since it was listed."""
    if point is None:
        return ()
    return ("checkpoint_not_found", *["subgraph_would_restart"] * point.in_subgraph)


def _messages(state):
    return tuple(
        Message(
            each["type"],
            each["content"],
            each.get("tool_call_id"),
            tuple((call["id"], call["args"]["to"]) for call in each.get("tool_calls", ())),
        )
        for each in (state["values"] or {}).get("messages", ())
    )

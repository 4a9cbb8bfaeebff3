"""One thread, in a terminal: questions, answers and the approvals between them."""

from collections.abc import Callable

from threadkeep.cli.chat_client import approval_prompt
from threadkeep.cli.chat_client.api import ApiClient, Json, Problem
from threadkeep.cli.chat_client.approval_prompt import CHECK, LATER, WITHDRAW
from threadkeep.cli.chat_client.terminal import Terminal, visible_json, visible_name

RECENT_MESSAGES = 6
_EFFECTS = {"done": "went through", "failed": "failed", "unknown": "may or may not have gone through"}


class ChatSession:
    def __init__(self, api: ApiClient, terminal: Terminal, thread_id: str, graph: str | None) -> None:
        self._api = api
        self._terminal = terminal
        self._thread_id = thread_id
        self._graph = graph
        self.failed = False

    def open(self) -> list[Json]:
        """Shows where the thread stands, and returns the approvals that wait on it."""
        with self._terminal.waiting():
            messages = self._api.history(self._thread_id, RECENT_MESSAGES)
            pending = self._api.pending(self._thread_id)
        self._terminal.say(f"Thread {self._thread_id}. Ctrl-D or /quit leaves.", "dim")
        for message in messages:
            if message["role"] != "tool" and message["content"]:
                speaker = "you" if message["role"] == "user" else "agent"
                self._terminal.say(_labelled(speaker, message["content"]), "dim")
        return pending

    def converse(self, pending: list[Json]) -> None:
        self._settle(pending)
        while (question := self._terminal.read("you> ")) not in ("/quit", "/exit"):
            try:
                if question:
                    self._ask(question)
            except Problem as problem:
                if problem.status == 401:
                    raise
                self._fail(problem.detail)

    def _fail(self, reason: str) -> None:
        self.failed = True
        self._terminal.say(reason, "red")

    def _ask(self, question: str) -> None:
        while True:
            try:
                pending = self._run(lambda: self._api.ask(self._thread_id, question, self._graph))
            except Problem as problem:
                if problem.code != "approval_pending":
                    raise
                self._terminal.say("An approval is waiting. Your message follows once it is settled.", "dim")
                if not self._settle(problem.document["approvals"]):
                    self._terminal.say("Your message was not sent.", "yellow")
                    return
            else:
                self._settle(pending)
                return

    def _run(self, start: Callable[[], Json]) -> list[Json]:
        """Follows a turn to its end and shows it. Returns the approvals that it paused for."""
        with self._terminal.waiting():
            turn = self._api.follow(start())
        if turn.get("answer"):
            self._terminal.say(_labelled("agent", turn["answer"]))
            for memory in turn["memories_used"]:
                self._terminal.say(f"       (recalled: {visible_json(memory['content'])})", "dim")
        for effect in turn.get("effects", ()):
            call = f"{visible_name(effect['name'])} {visible_json(effect['args'] or {})}"
            self._terminal.say(f"Before it stopped: {call} {_EFFECTS[effect['state']]}.", "yellow")
        if turn["status"] == "error":
            self._fail(f"The run failed: {turn['error']['detail']}")
        elif turn["status"] == "cancelled":
            self._terminal.say("The run was cancelled.", "yellow")
        return list(turn["approvals"]) if turn["status"] == "interrupted" else []

    def _settle(self, pending: list[Json]) -> bool:
        """False if the person leaves an approval for later."""
        while pending:
            # Nobody is asked to decide what they have not been shown.
            whole = self._api.approval(pending[0]["id"]) if "omitted" in pending[0] else pending[0]
            approval_prompt.show(self._terminal, whole)
            decision = approval_prompt.choose(self._terminal, whole)
            if decision["decision"] == LATER:
                self._terminal.say("Left pending.", "dim")
                return False
            try:
                pending = self._carry_out(pending[0], decision)
            except Problem as problem:
                if problem.status not in (403, 409, 410, 422):
                    raise
                self._terminal.say(problem.detail, "red")
                pending = self._catch_up(pending[0])
        return True

    def _carry_out(self, approval: Json, decision: Json) -> list[Json]:
        if decision["decision"] == WITHDRAW:
            self._api.withdraw(approval["id"])
            self._terminal.say("Withdrawn.", "dim")
        if decision["decision"] in (WITHDRAW, CHECK):
            return self._catch_up(approval)
        return self._run(lambda: self._api.decide(approval["id"], decision))

    def _catch_up(self, approval: Json) -> list[Json]:
        """It may have been settled elsewhere meanwhile, such as from an email."""
        resumed = self._api.approval(approval["id"]).get("resumed_run_id")
        return self._run(lambda: self._api.turn(resumed)) if resumed else self._api.pending(self._thread_id)


def _labelled(speaker: str, text: str) -> str:
    """Later lines are indented, so that a model's words cannot pass for a card or a prompt."""
    label = f"{speaker}> "
    return label + text.replace("\n", "\n" + " " * len(label))

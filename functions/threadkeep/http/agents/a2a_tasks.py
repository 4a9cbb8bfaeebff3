"""What A2A's methods do with one assistant's tasks. A context is a thread. Every method blocks."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import uuid4

from threadkeep import reply_size
from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.http.access import as_uuid
from threadkeep.http.agents.a2a_requests import ListTasks, Message, Send, WithHistory, input_from
from threadkeep.http.agents.a2a_views import STATES, TaskView, state_name
from threadkeep.http.agents.calling_agent import ROOM, CallingAgent, too_large
from threadkeep.http.agents.json_rpc import Json
from threadkeep.http.paging import make_cursor, read_cursor
from threadkeep.runs import threads
from threadkeep.runs.requests import Idempotency
from threadkeep.service import agent_tasks
from threadkeep.service.agent_tasks import Task, TaskStatus, Wanted
from threadkeep.service.assistants import Assistant
from threadkeep.service.cancel import cancel_turn
from threadkeep.service.submit import Accepted
from threadkeep.service.turns import Turn
from threadkeep.text import normal_thread_id

HISTORY_SCOPE_HEADER = "LangGraph-A2A-History-Scope"

_NEVER_REACHED = ("rejected", "auth-required")


@dataclass(frozen=True)
class Tasks:
    agent: CallingAgent
    assistant: Assistant
    is_legacy: bool

    def start(self, send: Send, key: str | None, *, attended: bool, with_tokens: bool = False) -> Accepted:
        agent, message = self.agent, send.message
        if send.configuration.push:
            raise no_push_notifications()
        if message.command is not None:
            raise Conflict(
                "A calling agent cannot resume or steer a graph. A person decides each pause.",
                code="unsupported_operation",
            )
        context_id = normal_thread_id(message.context_id) if message.context_id else None
        # Not the context's or the task's id: a client that has learnt them may add them to its retry.
        same = [part.model_dump(include={"text", "data"}) for part in message.parts], send.context
        key = key or f"a2a {self.assistant.assistant_id} {message.message_id}"
        idempotency = Idempotency.of(agent.caller, key, "a2a", self.assistant.assistant_id, *same)
        assert idempotency
        if repeated := self._repeated(idempotency, context_id):
            return repeated
        if message.task_id:
            raise self._takes_no_message(message, context_id)
        data = {
            name: value
            for part in message.parts
            if isinstance(part.data, dict)
            for name, value in part.data.items()
        }
        asked = agent.submission(
            self.assistant,
            input_from(message, agent.inputs(self.assistant, check=data)),
            send.context,
            thread_id=context_id or str(uuid4()),
            idempotency=idempotency,
            attended=attended,
        )
        if context_id:
            self._require_same_graph(context_id)
        if with_tokens:
            stream = {"modes": ["messages"], "subgraphs": False}
            asked = replace(asked, request={**asked.request, "stream": stream})
        return agent_tasks.start(agent.engine, asked, "a2a", message.message_id)

    def find(self, given_id: str) -> Task:
        context_id, _, task_id = given_id.rpartition(":")
        task = self.agent.find("a2a", task_id)
        if task.assistant_id != self.assistant.assistant_id or context_id not in ("", task.thread_id):
            raise agent_tasks.missing()
        return task

    def cancel(self, task: Task) -> None:
        """Withdraws its approvals, which runs nothing that they guard."""
        self.agent.access.to_thread(
            "update", task.thread_id, action="interrupt", metadata={"run_ids": [as_uuid(task.task_id)]}
        )
        if task.ended:
            raise not_cancelable(task)
        cancel_turn(self.agent.engine.backend, task.thread_key, task.task_id)

    def read(self, task_id: str) -> tuple[Task, Turn]:
        return agent_tasks.read(self.agent.engine.db, self.agent.caller, "a2a", task_id)

    def shown(self, task: Task, turn: Turn | None, wanted: WithHistory, *, artifacts: bool = True) -> Json:
        """If it is too large, its history gives way, oldest first, and then its result."""
        view, answer = TaskView(task, self.is_legacy), self._answer(task)
        status, made = view.status(turn), []
        if artifacts and task.status == "success":
            result, unreadable = (answer, None) if answer else self.agent.output(task)
            if isinstance(result, dict):
                # The thread may also be the person's own.
                result = {name: value for name, value in result.items() if not name.endswith("messages")}
            made = [view.response(unreadable or result)]
            if not self.agent.fits(made):
                made = [view.response(too_large(task))]
        elif artifacts and turn and task.status == "interrupted":
            made = [view.interrupt(turn)]
        history = []
        if wanted.history_length != 0:
            history = [*self._earlier(task, wanted), *view.history(answer)][-(wanted.history_length or 0) :]
        while history and not self.agent.fits([status, made, history]):
            history = history[(len(history) + 1) // 2 :]
        return view.whole(status, made, history)

    def page(self, asked: ListTasks) -> Json:
        agent = self.agent
        wanted = Wanted(
            self.assistant.assistant_id,
            normal_thread_id(asked.context_id) if asked.context_id else None,
            _statuses(asked.status),
            asked.status_timestamp_after,
        )
        searched: Json = {"metadata": {}, "values": {}, "status": None, "limit": asked.page_size, "offset": 0}
        found, more, total = agent_tasks.page(
            agent.engine.db,
            agent.caller,
            "a2a",
            wanted,
            allowed=agent.access.ask("threads", "search", searched),
            before=_position(asked.page_token),
            limit=asked.page_size,
        )
        own = WithHistory(history_length=asked.history_length, history_scope="task")

        def listed(task: Task) -> Json:
            has_more_to_say = task.status in ("interrupted", "error", "cancelled")
            task, turn = self.read(task.task_id) if has_more_to_say else (task, None)
            return self.shown(task, turn, own, artifacts=asked.include_artifacts)

        tasks = reply_size.leading(map(listed, found), ROOM)
        last = found[len(tasks) - 1] if more or len(tasks) < len(found) else None
        token = make_cursor(last.updated_at.isoformat(), last.seq) if last else ""
        return {"tasks": tasks, "nextPageToken": token, "pageSize": len(tasks), "totalSize": total}

    def _repeated(self, idempotency: Idempotency, context_id: str | None) -> Accepted | None:
        reused = Invalid(
            "This messageId, or this Idempotency-Key, was already used for a different message. Send a new one.",
            code="idempotency_key_reused",
        )
        try:
            earlier = idempotency.earlier_run(self.agent.engine.db)
        except Invalid:
            raise reused from None
        if earlier is None:
            return None
        task = self.find(earlier[0])
        if context_id not in (None, task.thread_id):
            raise reused
        return task.run

    def _require_same_graph(self, context_id: str) -> None:
        """An orchestrator may give all its agents one `contextId`. Another graph would hide the thread's state."""
        with suppress(NotFound):
            thread = threads.find(self.agent.engine.db, self.agent.caller, context_id)
            if thread.graph_id not in (None, self.assistant.graph_id):
                raise Invalid(
                    "This `contextId` is a conversation with another agent. Send a new one, or none.",
                    code="context_of_another_agent",
                )

    def _takes_no_message(self, message: Message, context_id: str | None) -> Exception:
        task = self.find(message.task_id)
        if context_id not in (None, task.thread_id):
            return Invalid("This task belongs to another context than `contextId`.")
        if task.status == "interrupted":
            return agent_tasks.waits_for_a_person()
        return Conflict(
            f"This task is {STATES[task.status]}, and takes no further message. "
            "Send it with the `contextId` alone, to start a new task in the same conversation.",
            code="unsupported_operation",
        )

    def _answer(self, task: Task) -> str | None:
        succeeded = task.status == "success"
        return agent_tasks.own_answer(self.agent.engine, self.agent.caller, task) if succeeded else None

    def _earlier(self, task: Task, wanted: WithHistory) -> list[Json]:
        scope = wanted.history_scope or self.agent.request.headers.get(HISTORY_SCOPE_HEADER)
        if scope == "task":
            return []
        tasks = agent_tasks.earlier(self.agent.engine.db, self.agent.caller, "a2a", task)
        return [said for each in tasks for said in TaskView(each, self.is_legacy).history(self._answer(each))]


def no_push_notifications() -> Invalid:
    return Invalid(
        "This agent sends no push notifications. Get the task, or subscribe to it.",
        code="push_notification_not_supported",
    )


def not_cancelable(task: Task) -> Conflict:
    why = "a person must say whether one of its calls took effect" if not task.ended else "it has ended"
    return Conflict(f"This task cannot be cancelled: {why}.", code="task_not_cancelable")


def _statuses(state: str) -> list[TaskStatus] | None:
    if state in ("", state_name("unspecified")):
        return None
    if not any(state in (name, state_name(name)) for name in (*STATES.values(), *_NEVER_REACHED)):
        raise Invalid(f"`status` must be a task's state, such as {state_name('working')}.")
    return [status for status, name in STATES.items() if state in (name, state_name(name))]


def _position(token: str) -> tuple[datetime, int] | None:
    if not token:
        return None
    try:
        at, seq = read_cursor(token, str, int)
        return datetime.fromisoformat(at), seq
    except (Invalid, ValueError):
        raise Invalid(
            "`pageToken` must be the `nextPageToken` of an earlier page.", code="invalid_cursor"
        ) from None

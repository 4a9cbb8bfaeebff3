"""What a project's `@auth.on` handlers let one caller do. They only narrow: every query still names its owner.

Each private route asks here. Without such handlers nothing is refused, and nothing costs a round trip.
"""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast
from uuid import UUID

from threadkeep.approvals import records
from threadkeep.approvals.records import Approval
from threadkeep.engine.engine import Engine
from threadkeep.errors import Denied, Forbidden, NotFound
from threadkeep.graphs.client_json import as_json
from threadkeep.identity import Caller
from threadkeep.runs import threads
from threadkeep.runs.requests import RunRequest
from threadkeep.service import assistants
from threadkeep.service.assistants import Assistant
from threadkeep.service.policies.config_policy import admitted, refuse_secrets
from threadkeep.service.submit import Submission
from threadkeep.service.threads import thread_search
from threadkeep.storage import metadata_filter
from threadkeep.storage.metadata_filter import MetadataFilter

Value = dict[str, Any]
# Given a resource, an action and a value, which it may change. It raises, or gives the filter if there is one.
Handlers = Callable[[str, str, Value], MetadataFilter | None]
_PAUSED_RUN = (
    "SELECT graph_id, request ->> 'assistant_id' AS assistant_id FROM threadkeep.runs WHERE run_id = %(id)s"
)


def as_uuid(given: str | None) -> UUID | str | None:
    """Handlers are written for ids of this type. A thread's own name stays text."""
    with suppress(ValueError):
        if given and str(parsed := UUID(given)) == given:
            return parsed
    return given


def tags_in(value: Value) -> dict[str, Any]:
    """The metadata, as a handler has left it."""
    metadata: dict[str, Any] = as_json(value.get("metadata") or {})
    refuse_secrets(metadata, "metadata")
    return metadata


@dataclass(frozen=True)
class Access:
    """Its methods block, so an async route calls them in a thread."""

    engine: Engine
    caller: Caller
    handlers: Handlers | None = None

    def ask(self, resource: str, action: str, value: Value) -> MetadataFilter | None:
        return self.handlers(resource, action, value) if self.handlers else None

    def to_thread(self, action: str, thread_id: str, /, **more: Any) -> Value:
        """A thread that the filter leaves out is not found. Returns the value."""
        value = {"thread_id": as_uuid(thread_id), **more}
        if self._hides(self.ask("threads", action, value), thread_id):
            raise threads.missing(thread_id)
        return value

    def allows_thread(self, action: str, thread_id: str) -> bool:
        """For work on many threads, which passes over those that a handler denies or hides."""
        with suppress(Denied, NotFound):
            self.to_thread(action, thread_id, metadata={})
            return True
        return False

    def to_every_thread(self, action: str) -> None:
        if self._hides(self.ask("threads", action, {"thread_id": None, "metadata": {}}), None):
            raise Forbidden(f"This covers all of your threads, and you may not {action} some of them.")

    def to_own_items(self, action: str, *namespace: str, **more: Any) -> None:
        """For Store items that Threadkeep keeps for the caller. Their place is fixed, so a handler can only deny."""
        value = {"namespace": (self.caller.user, *namespace), "key": None, "filter": None, "query": None}
        self.ask("store", action, value | more)

    def to_record(
        self, resource: str, action: str, value: Value, metadata: Value, missing: NotFound
    ) -> Value:
        if not metadata_filter.admits(self.engine.db, self.ask(resource, action, value), metadata):
            raise missing
        return value

    def to_assistant(self, action: str, assistant: Assistant, **more: Any) -> Value:
        value = {"assistant_id": UUID(assistant.assistant_id), **more}
        missing = assistants.assistants_of(self.engine, self.caller).missing(assistant.assistant_id)
        return self.to_record("assistants", action, value, assistant.metadata, missing)

    def to_versions(self, assistant: Assistant) -> MetadataFilter | None:
        """The filter that lets the caller read the assistant, for each of its versions to pass too."""
        allowed = self.ask("assistants", "read", {"assistant_id": UUID(assistant.assistant_id)})
        if not metadata_filter.admits(self.engine.db, allowed, assistant.metadata):
            raise assistants.assistants_of(self.engine, self.caller).missing(assistant.assistant_id)
        return allowed

    def to_use(self, assistant: Assistant) -> None:
        """Anyone who may start a run may use a graph's own assistant."""
        if assistant.assistant_id != assistants.of_graph(assistant.graph_id).assistant_id:
            self.to_assistant("read", assistant)

    def to_run(self, asked: Submission) -> Submission:
        """The submission, with the handlers' tags, and with their changes to its input, config and context."""
        if not self.handlers:
            return asked
        thread = None
        with suppress(NotFound):
            thread = threads.find(self.engine.db, self.caller, asked.thread_id) if asked.thread_id else None
        graph_id = asked.graph_id or (thread and thread.graph_id) or self.engine.graphs.default
        assistant = asked.assistant or assistants.of_graph(graph_id)
        given = _run_value(asked, assistant.assistant_id)
        value = copy.deepcopy(given)
        allowed = self.ask("threads", "create_run", value)
        if thread and self._hides(allowed, thread.thread_id):
            raise threads.missing(thread.thread_id)
        self.to_use(assistant)
        labels = None if thread else tags_in(value)
        if asked.thread_id and asked.create_thread and not thread:
            labels = tags_in(
                self.to_thread("create", asked.thread_id, metadata=labels, if_exists="do_nothing")
            )
        return replace(asked, request=_with_changes(asked.request, given, value), labels=labels)

    def to_approval(self, action: str, approval: Approval, /, **more: Any) -> None:
        """No filter keeps out an approver whom the graph has named: the thread was never theirs to find."""
        value = {"thread_id": as_uuid(approval.thread_id), "metadata": {}, **more}
        allowed = self.ask("threads", action, value)
        if approval.belongs_to(self.caller) and self._hides(allowed, approval.thread_id):
            raise records.missing()

    def to_decide(self, approval: Approval, decision: Value) -> None:
        """A decision starts a run, as a resume does."""
        if self.handlers:
            row = self.engine.db.row(_PAUSED_RUN, id=approval.run_id) or {}
            assistant_id = (
                row.get("assistant_id") or assistants.of_graph(row.get("graph_id", "")).assistant_id
            )
            resume = Submission(
                self.caller, approval.thread_id, {"command": {"resume": copy.deepcopy(decision)}}
            )
            self.to_approval("create_run", approval, **_run_value(resume, assistant_id))

    def _hides(self, allowed: MetadataFilter | None, thread_id: str | None) -> bool:
        return bool(allowed and thread_search.is_hidden(self.engine.db, self.caller, allowed, thread_id))


def _run_value(asked: Submission, assistant_id: str) -> Value:
    request = asked.request
    kwargs = {name: request.get(name) for name in ("input", "command", "interrupt_before", "interrupt_after")}
    config = {"configurable": {}, **request.get("config", {})}
    return {
        "thread_id": as_uuid(asked.thread_id),
        "assistant_id": UUID(assistant_id),
        "run_id": None,
        "status": "pending",
        "metadata": request.get("metadata", {}),
        "multitask_strategy": asked.strategy,
        "prevent_insert_if_inflight": asked.strategy == "reject",
        "if_not_exists": "create" if asked.create_thread else "reject",
        "after_seconds": asked.after_seconds,
        "kwargs": {**kwargs, "config": config, "context": request.get("context", {})},
    }


def _with_changes(request: RunRequest, given: Value, value: Value) -> RunRequest:
    before, after = ({**each["kwargs"], "metadata": each["metadata"]} for each in (given, value))
    # What a resume does not bring, it inherits from the run that paused, which a handler has changed already.
    resumes = "resume" in request.get("command", {})
    changed = {
        name: as_json(after[name])
        for name in ("input", "config", "context", "metadata")
        if after.get(name) not in (None, before[name]) and (name in request or not resumes)
    }
    for name in changed.keys() & {"context", "metadata"}:
        changed[name] = admitted(changed[name], name)
    for name in changed.get("config", {}).keys() & {"configurable", "metadata"}:
        changed["config"][name] = admitted(changed["config"][name], f"config.{name}")
    return cast(RunRequest, {**request, **changed})

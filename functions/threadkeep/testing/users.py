"""Someone who uses the graphs. The methods call the service layer, and return once the work has ended."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

import httpx
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncLangGraphClient

from threadkeep.approvals import approvers, decisions
from threadkeep.approvals.views import ApprovalView, view
from threadkeep.engine.profile import PROFILE, Profile
from threadkeep.files.objects import object_store, upload_key
from threadkeep.graphs.snapshots import state_of
from threadkeep.http.access import Access
from threadkeep.http.protocol.run_request import RunBody
from threadkeep.http.turns import TurnView, turn_view
from threadkeep.runs import threads
from threadkeep.service import approval_list
from threadkeep.service.assistants import assistants_of
from threadkeep.service.files import create as create_file
from threadkeep.service.submit import Submission, chat_input, submit
from threadkeep.service.threads.state_read import ThreadState
from threadkeep.testing.deployment import Deployment

THREAD = "test"
# A turn stands for its only approval.
Pending = TurnView | ApprovalView


class User:
    def __init__(
        self, deployment: Deployment, stack: ExitStack, profile: Profile, headers: Mapping[str, str]
    ) -> None:
        self.caller, self.headers, self._profile = profile.caller, dict(headers), profile
        handlers = deployment.api.state.handlers
        self._access = Access(deployment.engine, self.caller, handlers and partial(handlers, profile))
        self._deployment, self._engine, self._stack = deployment, deployment.engine, stack

    def upload(self, data: bytes, content_type: str, filename: str | None = None) -> str:
        """Uploads a file, and gives its id."""
        file = create_file(self._engine.backend, self.caller, content_type, len(data), filename)
        object_store(self._engine.settings).create(upload_key(file.id), data, file.content_type)
        return file.id

    def ask(
        self, question: str, *, thread: str = THREAD, graph: str | None = None, files: Sequence[str] = ()
    ) -> TurnView:
        """Sends a message, as `/chat/ask` does."""
        return self._submit(
            Submission(
                self.caller,
                thread,
                chat_input(self._engine, self.caller, question, files),
                graph,
                if_pending="reject",
                create_thread=True,
                is_chat_message=True,
            )
        )

    def run(
        self, input: Any = None, *, thread: str = THREAD, graph: str | None = None, **more: Any
    ) -> TurnView:
        """Starts a run. `more` is as the SDK's `runs.create` takes it, such as `context` or `after_seconds`."""
        assistant = assistants_of(self._engine, self.caller).get(graph or self._engine.graphs.default)
        if unknown := more.keys() - RunBody.model_fields.keys():
            raise TypeError(f"A run takes no {', '.join(sorted(unknown))}.")
        body = RunBody(assistant_id=assistant.assistant_id, input=input, **more)
        return self._submit(
            Submission(
                self.caller,
                thread,
                body.request("wait"),
                assistant.graph_id,
                assistant,
                body.place,
                strategy=body.multitask_strategy,
                if_pending="queue" if body.after_seconds else "supersede",
                create_thread=True,
                attended=not body.after_seconds,
                after_seconds=body.after_seconds,
            )
        )

    def approve(self, pending: Pending) -> TurnView:
        return self._decide(pending, type="approve")

    def reject(self, pending: Pending, message: str | None = None) -> TurnView:
        return self._decide(pending, type="reject", **({"message": message} if message else {}))

    def edit(self, pending: Pending, /, **args: Any) -> TurnView:
        """Approves the call with these of its arguments changed."""
        action = _approval(pending).action
        return self._decide(pending, type="edit", args={**(action.args if action else {}), **args})

    def respond(self, pending: Pending, value: Any) -> TurnView:
        """Answers an `interrupt()`, or gives a call's result in its place."""
        return self._decide(pending, type="respond", value=value)

    def approvals(self) -> list[ApprovalView]:
        """Those that wait, on the user's own threads and in their inbox, oldest first."""
        self._deployment.wait()
        wanted: dict[str, Any] = {"status": "pending", "thread_id": None, "before": None, "limit": 1000}
        own, _ = approval_list.page(self._engine.backend, self.caller, role="owner", **wanted)
        inbox, _ = approval_list.page(self._engine.backend, self.caller, role="approver", **wanted)
        return [view(each, self.caller) for each in sorted(own + inbox, key=lambda each: each.seq)]

    def turn(self, earlier: TurnView) -> TurnView:
        """The same turn as it stands now."""
        return turn_view(*self._deployment.turn(earlier.run_id))

    def state(self, thread: str = THREAD) -> Any:
        """The thread's values, as the graph's own objects."""
        self._deployment.wait()
        found = threads.find(self._engine.db, self.caller, thread)
        return ThreadState(self._engine, found, self.caller).inspect(state_of).values

    @cached_property
    def http(self) -> httpx.Client:
        """A client of the real API, which sends `headers`."""
        url = self._deployment.url
        client = httpx.Client(base_url=url, headers=self.headers, timeout=120, trust_env=False, verify=False)
        return self._stack.enter_context(client)

    @cached_property
    def sdk(self) -> SyncLangGraphClient:
        """The LangGraph SDK's client, likewise."""
        headers = httpx.Headers(self.headers)
        # The SDK takes this header only as its key.
        key = headers.pop("x-api-key", None)
        client = get_sync_client(url=self._deployment.url, headers=headers, api_key=key)
        return self._stack.enter_context(client)

    def _submit(self, asked: Submission) -> TurnView:
        request = PROFILE.set(self._profile)
        try:
            run = submit(self._engine, self._access.to_run(asked))
            if asked.attended:
                self._deployment.follow(self.caller, run)
        finally:
            PROFILE.reset(request)
        return turn_view(*self._deployment.turn(run.run_id))

    def _decide(self, pending: Pending, **given: Any) -> TurnView:
        """Gives the turn as its owner sees it, also to another approver, whom the API would not show it."""
        approval = approvers.visible(self._engine.db, self.caller, _approval(pending).id)
        self._access.to_decide(approval, given)
        decisions.decide(self._engine.backend, [(approval, given)], by=self.caller, via="api")
        return turn_view(*self._deployment.turn(approval.run_id))


def _approval(pending: Pending) -> ApprovalView:
    if isinstance(pending, ApprovalView):
        return pending
    if not pending.approvals:
        cause = f" {pending.error.detail}" if pending.error else ""
        raise AssertionError(f"This turn waits for no approval: its status is {pending.status!r}.{cause}")
    if pending.approvals[1:]:
        raise AssertionError(
            f"This turn waits for {len(pending.approvals)} approvals. Give one of its `approvals`."
        )
    return pending.approvals[0]

"""The rules for a run that a node starts or waits for: it never gets past a pause, and never waits for itself."""

from dataclasses import replace

from threadkeep.approvals import records
from threadkeep.authoring.context import RunContext
from threadkeep.errors import Forbidden
from threadkeep.runs import waits
from threadkeep.runs.requests import RunRequest
from threadkeep.service.submit import Submission
from threadkeep.storage.scoping import thread_key


def cannot_decide() -> Forbidden:
    return Forbidden(
        "Only a person decides an approval. So a graph cannot resume a thread, run it without input, "
        "change or delete it while it is paused, or write to /chat, /approvals or /me.",
        code="graph_cannot_decide",
    )


def limited(parent: RunContext, asked: Submission) -> Submission:
    """With no input, a run would pass a breakpoint. With input, a person's would cancel what waits for them."""
    if asked.request.get("input") is None:
        raise cannot_decide()
    if asked.attended and asked.thread_id:
        waits.refuse_cycle(parent.db, parent.fence, thread_key(asked.caller, asked.thread_id))
    request: RunRequest = {
        **asked.request,
        "parent_thread": parent.fence.thread_key,
        "parent_turn": parent.claim.turn_id,
    }
    return replace(asked, request=request, if_pending="reject" if asked.attended else "queue")


def refuse_if_paused(parent: RunContext, key: str) -> None:
    if records.waiting_on(parent.db, key):
        raise cannot_decide()

"""A page of the caller's own approvals, or of their inbox."""

from typing import Literal

from threadkeep.approvals import approvers, decisions, records
from threadkeep.approvals.records import Approval, Status
from threadkeep.identity import Caller
from threadkeep.jobs.backend import Backend
from threadkeep.storage.database import Statement


def page(
    backend: Backend,
    caller: Caller,
    *,
    role: Literal["owner", "approver"],
    status: Status | None,
    thread_id: str | None,
    before: int | None,
    limit: int,
) -> list[Approval]:
    """Newest first. An approver's inbox holds what others have asked of them."""
    whose = (
        Statement("owner = %(owner)s", {"owner": caller.owner})
        if role == "owner"
        else approvers.inbox_of(caller)
    )
    conditions = [whose.sql]
    if status:
        conditions.append(f"{records.STATUS} = %(status)s")
    if thread_id:
        conditions.append("thread_id = %(thread_id)s")
    if before is not None:
        conditions.append("seq < %(before)s")
    where = " AND ".join(conditions) + " ORDER BY seq DESC LIMIT %(limit)s"
    found = records.select(
        backend.db, where, status=status, thread_id=thread_id, before=before, limit=limit, **whose.params
    )
    decisions.expire(backend, found)
    return found

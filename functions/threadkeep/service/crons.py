"""Creates, changes, finds and deletes a user's crons. `worker/crons.py` makes them tick."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal
from uuid import UUID, uuid4

from threadkeep.engine.engine import Engine
from threadkeep.engine.profile import profile_of
from threadkeep.errors import Invalid, NotFound, TooLarge, TooMany, Unavailable
from threadkeep.files.references import file_ids
from threadkeep.identity import Caller
from threadkeep.runs import crons, threads, users
from threadkeep.runs.crons import Cron
from threadkeep.runs.requests import RunRequest
from threadkeep.service import cron_schedule, submit
from threadkeep.service.assistants import assistants_of
from threadkeep.service.submit import Submission
from threadkeep.storage import metadata_filter
from threadkeep.storage.database import Database, Refused, Statement, to_json
from threadkeep.storage.metadata_filter import MetadataFilter
from threadkeep.storage.scoping import thread_key
from threadkeep.text import digest

MAX_PER_USER = 1000
# Updates are merged in, so without this a cron could grow for ever.
MAX_BYTES = 2 * 1024 * 1024

SortBy = Literal[
    "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
]
# Gives a cron with the caller's settings. It may be called again, if the cron has changed meanwhile.
Edit = Callable[[Cron], Cron]

_MINE = "owner = %(owner)s AND cron_id = %(id)s"
_MAY_ADD = """
SELECT threadkeep.require(count(*) < %(most)s, 'too_many'), threadkeep.require(%(key)s::text IS NULL OR EXISTS (
    SELECT FROM threadkeep.threads WHERE thread_key = %(key)s FOR KEY SHARE
), 'missing')
FROM threadkeep.crons WHERE owner = %(owner)s AND cron_id <> %(id)s
"""
_MATCHING = """
owner = %(owner)s AND metadata @> %(metadata)s::jsonb AND enabled = coalesce(%(enabled)s, enabled)
AND assistant_id = coalesce(%(assistant_id)s::uuid, assistant_id) AND (%(key)s::text IS NULL OR thread_key = %(key)s)
"""


@dataclass(frozen=True)
class Filter:
    assistant_id: str | None = None
    thread_id: str | None = None
    enabled: bool | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    allowed: MetadataFilter | None = None

    def where(self, caller: Caller) -> Statement:
        key, condition = (
            self.thread_id and thread_key(caller, self.thread_id),
            metadata_filter.condition(self.allowed),
        )
        params = {
            "assistant_id": self.assistant_id,
            "enabled": self.enabled,
            "metadata": to_json(self.metadata),
        }
        return Statement(
            f"{_MATCHING} AND {condition.sql}",
            {**params, **condition.params, "owner": caller.owner, "key": key},
        )


def create(
    engine: Engine,
    caller: Caller,
    thread_id: str | None,
    assistant: str,
    edit: Edit,
    idempotency_key: str | None,
) -> Cron:
    submit.require_worker(engine, "A cron")
    db, assistant_id = engine.db, assistants_of(engine, caller).get(assistant).assistant_id
    key = thread_id and threads.find(db, caller, thread_id).key
    cron_id = str(UUID(digest("cron", caller.owner, idempotency_key)[:32]) if idempotency_key else uuid4())
    now = db.rows("SELECT now()")[0]["now"]
    blank = Cron(cron_id, caller, key, thread_id, assistant_id, now, now, now)
    cron = _checked(engine, blank, _on_behalf_of(caller, edit(blank)))
    room = {"owner": caller.owner, "id": cron_id, "key": key, "most": MAX_PER_USER}
    try:
        db.batch(users.noting(caller), Statement(_MAY_ADD, room), *crons.inserting(cron))
    except Refused as refusal:
        if refusal.reason == "missing":
            raise threads.missing(str(thread_id)) from None
        detail = f"You have {MAX_PER_USER:,} crons, which is the limit. Delete some."
        raise TooMany(detail, code="too_many_crons") from None
    _arm(engine, cron_id)
    stored = get(db, caller, cron_id) if idempotency_key else cron
    if _settings_of(stored) != _settings_of(cron):
        raise Invalid(
            "This Idempotency-Key has made a different cron. Send a new key.", code="idempotency_key_reused"
        )
    return stored


def update(engine: Engine, caller: Caller, cron_id: str, edit: Edit) -> Cron:
    """An operator's edit is checked, and its claims replace the stored ones. Anyone else may only disable a cron."""
    while True:
        stored = get(engine.db, caller, cron_id)
        if caller.operator:
            cron = _checked(
                engine, stored, _on_behalf_of(caller, replace(edit(stored), updated_at=stored.now))
            )
        else:
            cron = replace(stored, enabled=False, next_run_date=None, updated_at=stored.now)
        with contextlib.suppress(Refused):
            engine.db.batch(*crons.updating(cron))
            _arm(engine, cron_id)
            return cron


def get(db: Database, caller: Caller, cron_id: str) -> Cron:
    for cron in crons.select(db, _MINE, owner=caller.owner, id=cron_id):
        return cron
    raise missing()


def missing() -> NotFound:
    return NotFound("You have no cron with this id.", code="cron_not_found")


def delete(db: Database, caller: Caller, cron_id: str) -> None:
    """A run that a tick has already started goes on."""
    get(db, caller, cron_id)
    db.batch(*crons.deleting(_MINE, owner=caller.owner, id=cron_id))


def search(
    db: Database,
    caller: Caller,
    wanted: Filter,
    *,
    sort_by: SortBy,
    descending: bool,
    limit: int,
    offset: int,
) -> list[Cron]:
    order = f"crons.{sort_by} {'DESC' if descending else 'ASC'} NULLS LAST, crons.cron_id"
    where = wanted.where(caller)
    return crons.select(db, f"{where.sql} ORDER BY {order} LIMIT {limit:d} OFFSET {offset:d}", **where.params)


def count(db: Database, caller: Caller, wanted: Filter) -> int:
    where = wanted.where(caller)
    return int(
        db.rows(f"SELECT count(*) FROM threadkeep.crons WHERE {where.sql}", **where.params)[0]["count"]
    )


def submission(engine: Engine, cron: Cron) -> Submission:
    """What a tick asks for. It never cancels an approval."""
    assistant = assistants_of(engine, cron.caller).get(cron.assistant_id)
    # With no input at all, a run would go on from its thread's last step, and past any breakpoint.
    request: RunRequest = {
        "input": {},
        **cron.request,
        "metadata": {**cron.metadata, "cron_id": cron.cron_id},
    }
    strategy: Any = request["multitask_strategy"]
    return Submission(
        cron.caller,
        cron.thread_id,
        request,
        assistant.graph_id,
        assistant,
        strategy=strategy,
        if_pending="reject" if strategy == "reject" else "queue",
        keep_thread=cron.on_run_completed == "keep",
        attended=False,
    )


def _tick_after_now(cron: Cron) -> datetime | None:
    return _unless_over(cron, cron_schedule.next_tick(cron.schedule, cron.timezone, cron.now))


def tick_after_due_one(cron: Cron) -> datetime | None:
    assert cron.next_run_date
    too_soon = cron.next_run_date + cron_schedule.MIN_GAP - timedelta.resolution
    return _tick_after_now(replace(cron, now=max(cron.now, too_soon)))


def _on_behalf_of(caller: Caller, cron: Cron) -> Cron:
    profile = profile_of(caller).fields
    return replace(
        cron, caller=caller, request={**cron.request, "profile": profile} if profile else cron.request
    )


def _unless_over(cron: Cron, tick: datetime) -> datetime | None:
    return tick if cron.enabled and (cron.end_time is None or tick <= cron.end_time) else None


def _checked(engine: Engine, stored: Cron, cron: Cron) -> Cron:
    if cron.end_time and not cron.end_time.tzinfo:
        cron = replace(cron, end_time=cron.end_time.replace(tzinfo=cron_schedule.zone(cron.timezone)))
    if len(to_json(cron.payload).encode()) > MAX_BYTES:
        detail = (
            f"The cron's input, config and metadata together would be over the limit of {MAX_BYTES >> 20} MB."
        )
        raise TooLarge(detail, code="cron_too_large")
    if file_ids(cron.request.get("input")):
        raise Invalid(
            "A cron cannot bring a file, which would be deleted before a later tick.", code="unsupported"
        )
    following = _tick_after_now(cron)
    # A tick that is due, and has yet to start its run, is not lost to an edit of something else.
    if stored.next_run_date and (stored.schedule, stored.timezone) == (cron.schedule, cron.timezone):
        following = _unless_over(cron, stored.next_run_date)
    # One whose graph has gone can still be disabled.
    if cron.enabled or cron.request != stored.request:
        submit.check(engine, submission(engine, cron))
    return replace(cron, next_run_date=following)


def _settings_of(cron: Cron) -> tuple[Any, ...]:
    return cron.thread_id, cron.payload, cron.schedule, cron.timezone, cron.end_time, cron.on_run_completed


def _arm(engine: Engine, cron_id: str) -> None:
    # The cron is stored. An error would invite the client to make a second one.
    with contextlib.suppress(Unavailable):
        crons.arm(engine.backend, cron_id)
